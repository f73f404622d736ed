"""Rounds of retraining as plotly figures."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from failrank.results import ClassChange, SimulationResult, StoredVersion, Version
from failrank.ui.retrain import version_names
from failrank.ui.shell.charts import FAINT, GREY, RIGHT, WRONG, add_banded_line, short_name

Measure = Literal["accuracy", "loss"]

MEASURES: tuple[Measure, ...] = ("accuracy", "loss")
_CLASSES_SHOWN = 30
_LEGEND_BELOW = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "tracegroupgap": 0}
# The right one has room for a name.
_MARGINS = {"l": 0, "r": 56, "t": 40, "b": 100}


def history_figure(
    records: Sequence[Version], measure: Measure, by_labels: bool, with_root: bool, shown: int
) -> go.Figure:
    """`records` share a root and a holdout. `shown` is the version that the page is about."""
    measured = [(record, holdout) for record in records if (holdout := record["holdout"])]
    root = records[0]["root"]
    scores = {root: measured[0][1]["original"]} if with_root else {}
    scores |= {record["version"]: holdout["after"] for record, holdout in measured}
    labels = {root: 0} | {record["version"]: record["labels"] for record in records}
    points = {number: (labels[number] if by_labels else number, each[measure]) for number, each in scores.items()}
    is_accuracy = measure == "accuracy"
    heights = [y for _, y in points.values()]
    if is_accuracy:
        heights += [end for each in scores.values() for end in (each["low"], each["high"])]
    room = 0.1 * (max(heights) - min(heights)) or 0.01
    figure = _versions_figure(records, points, (min(heights) - room, max(heights) + room), shown)
    controls = [record["version"] for record in records if record["control"]]
    kinds = {
        "Model version": ([number for number in points if number not in controls], RIGHT, "circle"),
        "Control, with no new labels": (controls, WRONG, "diamond-open"),
    }
    for name, (numbers, colour, symbol) in kinds.items():
        bars = {
            "array": [scores[number]["high"] - scores[number]["accuracy"] for number in numbers],
            "arrayminus": [scores[number]["accuracy"] - scores[number]["low"] for number in numbers],
            "visible": is_accuracy,
            "thickness": 1,
        }
        marker = {"color": colour, "size": 10, "symbol": symbol, "line_width": 2 * (symbol != "circle")}
        look = {"marker": marker, "error_y": bars, "name": name, "showlegend": is_accuracy and bool(controls)}
        _add_markers(figure, {number: points[number] for number in numbers}, **look)
    figure.update_xaxes(title="Labels" if by_labels else "Round")
    figure.update_yaxes(tickformat=".1~%" if is_accuracy else None, hoverformat=".1%" if is_accuracy else ".3f")
    return figure.update_layout(title={"text": f"Holdout {measure}", "font_size": 15})


def robustness_figure(records: Sequence[StoredVersion], shown: int) -> go.Figure:
    """`records` were measured on the same images."""
    measured = [(record, robustness) for record in records if (robustness := record["robustness"])]
    values = {record["parent"]: robustness["before"] for record, robustness in measured}
    values |= {record["version"]: robustness["after"] for record, robustness in measured}
    points = {number: (number, value) for number, value in values.items()}
    figure = _versions_figure(records, points, (0, 1.2 * max(values.values())), shown)
    _add_markers(figure, points, marker={"color": RIGHT, "size": 10}, showlegend=False)
    figure.update_xaxes(title="Round")
    return figure.update_yaxes(title="Change needed", tickformat=".2~%", hoverformat=".2%")


def _versions_figure(
    records: Sequence[StoredVersion], points: Mapping[int, tuple[int, float]], y_range: version_names.Range, shown: int
) -> go.Figure:
    """The axes, the versions' names, and a line from each version to the one that it started from."""
    figure = go.Figure()
    silent = {"showlegend": False, "hoverinfo": "skip"}
    for record in records:
        ends = [points[number] for number in (record["parent"], record["version"]) if number in points]
        figure.add_scatter(x=[x for x, _ in ends], y=[y for _, y in ends], mode="lines", line_color=FAINT, **silent)
    widest = max(1, *(x for x, _ in points.values()))
    x_range = (-0.05 * widest, 1.05 * widest)
    names = version_names.place_names(points, x_range, y_range, shown)
    figure.add_scatter(
        x=[points[name.version][0] for name in names],
        y=[points[name.version][1] for name in names],
        text=[name.text for name in names],
        textposition=[name.position for name in names],
        textfont_size=12,
        mode="markers+text",
        marker={"size": 8, "opacity": 0},  # plotly sets a text off by its marker's size.
        cliponaxis=False,
        **silent,
    )
    figure.update_xaxes(range=x_range, dtick=1 if widest < 12 else None, zeroline=False, fixedrange=True)
    figure.update_yaxes(range=y_range, fixedrange=True)
    height = version_names.HEIGHT + _MARGINS["t"] + _MARGINS["b"]
    return figure.update_layout(height=height, margin=_MARGINS, legend=_LEGEND_BELOW)


def _add_markers(figure: go.Figure, points: Mapping[int, tuple[int, float]], **look: Any) -> None:
    """Pointing at one names every version that lies there."""
    alike = [[str(number) for number in sorted(points) if points[number] == point] for point in points.values()]
    figure.add_scatter(
        x=[x for x, _ in points.values()],
        y=[y for _, y in points.values()],
        customdata=[", ".join(numbers) for numbers in alike],
        hovertemplate="Version %{customdata}: %{y}<extra></extra>",
        mode="markers",
        **look,
    )


def classes_figure(changes: Sequence[ClassChange]) -> go.Figure:
    """Of many classes, those that changed most. Only a change beyond noise gets a colour."""
    largest = sorted(changes, key=lambda change: -abs(change["fixed"] - change["broken"]))[:_CLASSES_SHOWN]
    shown = sorted(largest, key=lambda change: change["gain"])
    colours = {"better": RIGHT, "worse": WRONG, "too close to call": FAINT}
    figure = go.Figure()
    for verdict, colour in colours.items():
        places = [place for place, change in enumerate(shown) if change["verdict"] == verdict]
        part = [shown[place] for place in places]
        figure.add_bar(
            y=places,
            x=[100 * change["gain"] for change in part],
            error_x={
                "array": [100 * max(change["high"] - change["gain"], 0) for change in part],
                "arrayminus": [100 * max(change["gain"] - change["low"], 0) for change in part],
                "thickness": 1,
                "color": GREY,
            },
            customdata=[change["images"] for change in part],
            hovertemplate="%{x:+.1f} points on %{customdata:,} images<extra></extra>",
            orientation="h",
            marker_color=colour,
            name=verdict.capitalize(),
            width=0.7,
        )
    titles = [f"{short_name(c['class'])}: {c['before']:.0%} → {c['after']:.0%} " for c in shown]
    figure.update_layout(
        height=110 + 28 * len(shown),
        margin={"l": 0, "r": 10, "t": 0, "b": 0},
        barmode="overlay",
        xaxis={"title": "Change in points, with its 95% interval", "fixedrange": True, "zeroline": True},
        yaxis={"tickvals": list(range(len(shown))), "ticktext": titles, "fixedrange": True, "zeroline": False},
        legend=_LEGEND_BELOW,
        showlegend=True,
    )
    return figure


def learning_figure(result: SimulationResult) -> go.Figure:
    labels = [turn * result["labels"] for turn in range(result["rounds"] + 1)]
    figure = make_subplots(1, 2, subplot_titles=[f"Holdout {each}" for each in MEASURES], horizontal_spacing=0.08)
    figure.update_xaxes(title="Labels", fixedrange=True)
    figure.update_yaxes(fixedrange=True, hoverformat=".3f")
    figure.update_yaxes(tickformat=".1~%", hoverformat=".1%", col=1)
    figure.update_annotations(font_size=15)
    for index, entry in enumerate(result["selectors"]):
        for column, measure in enumerate(MEASURES, start=1):
            add_banded_line(
                figure, index, entry["selector"], labels, entry[measure], showlegend=column == 1, row=1, col=column
            )
    margin = {"l": 0, "r": 10, "t": 30, "b": 0}
    figure.update_layout(height=400, margin=margin, legend=_LEGEND_BELOW, hovermode="x unified")
    return figure
