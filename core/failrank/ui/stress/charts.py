"""A run of generated cases as plotly figures."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from failrank.generation.plan import TRANSFORMATIONS
from failrank.results import AttackFigures, DeepHunterFigures, DeepTestFigures, PoolDistance, SearchCoverage
from failrank.ui.shell.charts import FAINT, PALETTE, RIGHT, WRONG, short_name
from failrank.wording.cases import NORMS

_CLASSES_SHOWN = 30
_CALLS = "Model calls for each source"
_MARKS = ("circle", "square", "diamond", "triangle-up", "x")


def _framed(figure: go.Figure, height: int = 340, top: int = 10) -> go.Figure:
    figure.update_xaxes(fixedrange=True).update_yaxes(fixedrange=True)
    return figure.update_layout(height=height, margin={"l": 0, "r": 10, "t": top, "b": 0})


def severity_figure(figures: DeepTestFigures) -> go.Figure:
    figure = go.Figure()
    for name, rates in figures["rates"].items():
        index = TRANSFORMATIONS.index(name)
        look = {"line_color": PALETTE[index], "marker": {"symbol": _MARKS[index % len(_MARKS)], "size": 8}}
        figure.add_scatter(x=figures["severities"], y=rates, name=name, mode="lines+markers", **look)
    figure.update_xaxes(title="Severity", dtick=1)
    figure.update_yaxes(title="Predictions changed", tickformat=".0%", rangemode="tozero")
    return _framed(figure.update_layout(hovermode="x unified", showlegend=True))


def class_rates_figure(figures: DeepTestFigures) -> go.Figure:
    """Of many classes, those with the most sources."""
    classes = sorted(figures["classes"], key=lambda each: -each["sources"])[:_CLASSES_SHOWN]
    names = list(figures["rates"])
    titles = [f"{short_name(each['class'])} ({each['sources']:,}) " for each in classes]
    figure = make_subplots(1, len(names), shared_yaxes=True, subplot_titles=names, horizontal_spacing=0.008)
    for column, name in enumerate(names, start=1):
        figure.add_heatmap(
            z=[each["rates"][name] for each in classes],
            x=figures["severities"],
            text=[[title] * len(figures["severities"]) for title in titles],
            coloraxis="coloraxis",
            xgap=1,
            ygap=1,
            hovertemplate=f"%{{text}}<br>{name} %{{x}}: %{{z:.0%}}<extra></extra>",
            row=1,
            col=column,
        )
    scale = {"colorscale": ["rgba(231, 99, 0, 0.06)", WRONG], "cmin": 0, "cmax": 1, "colorbar": {"tickformat": ".0%"}}
    figure.update_yaxes(
        tickvals=list(range(len(classes))), ticktext=titles, autorange="reversed", showgrid=False, zeroline=False
    )
    figure.update_xaxes(dtick=1).update_annotations(font_size=13).update_layout(coloraxis=scale)
    return _framed(figure, max(80 + 26 * len(classes), 200), top=30)


def coverage_figure(coverage: SearchCoverage) -> go.Figure:
    figure = go.Figure()
    lines = ((coverage["per_source"], "For each source", RIGHT), (coverage["all_sources"], "All together", WRONG))
    for shares, name, colour in lines:
        figure.add_scatter(y=shares, name=name, line_color=colour, mode="lines+markers")
    figure.update_yaxes(title="Neuron coverage", tickformat=".0%", hoverformat=".1%")
    return _framed(figure.update_xaxes(title=_CALLS).update_layout(legend={"orientation": "h", "y": 1.15}))


def gains_figure(transformations: Mapping[str, float], unchanged: float) -> go.Figure:
    gains = [100 * (share - unchanged) for share in transformations.values()]
    figure = go.Figure(go.Bar(x=list(transformations), y=gains, marker_color=RIGHT, name=""))
    return _framed(figure.update_yaxes(title="Points of neuron coverage", hoverformat=".1f"))


def fuzzing_figure(figures: DeepHunterFigures, sources: int) -> go.Figure:
    shares = [count / sources for count in figures["failed_sources"]]
    figure = go.Figure(go.Scatter(y=shares, line_color=WRONG, line_shape="hv", mode="lines", name=""))
    figure.update_yaxes(title="Sources with a failure", tickformat=".0%", range=[-0.02, 1.02])
    return _framed(figure.update_xaxes(title=_CALLS))


def accuracy_figure(figures: AttackFigures) -> go.Figure:
    bounded = figures["norm"] == "linf"
    sizes = np.multiply(figures["epsilon"], 255 if bounded else 1).round(4)
    look = {"mode": "lines+markers"} if bounded else {"mode": "lines", "line_shape": "hv"}
    figure = go.Figure(go.Scatter(x=sizes.tolist(), y=figures["accuracy"], line_color=RIGHT, name="", **look))
    figure.update_yaxes(title="Accuracy", tickformat=".0%", range=[-0.02, 1.02])
    return _framed(figure.update_xaxes(title=NORMS[figures["norm"]]))


def spread_figure(predicted: Mapping[str, int]) -> go.Figure:
    shown = list(predicted.items())[:_CLASSES_SHOWN]
    figure = go.Figure(go.Bar(x=[count for _, count in shown], orientation="h", marker_color=WRONG, hoverinfo="x"))
    titles = [f"{short_name(name)} " for name, _ in shown]
    figure.update_yaxes(tickvals=list(range(len(shown))), ticktext=titles, autorange="reversed", zeroline=False)
    return _framed(figure.update_xaxes(title="Cases"), 80 + 26 * len(shown))


def distance_figure(distance: PoolDistance) -> go.Figure:
    figure = go.Figure()
    top = max(*distance["cases"], *distance["sources"], 1e-3)
    for name, distances, colour in (("Sources", distance["sources"], FAINT), ("Cases", distance["cases"], WRONG)):
        bins = {"start": 0, "end": 1.001 * top, "size": 1.001 * top / 20}
        figure.add_histogram(x=distances, name=name, marker_color=colour, histnorm="probability", xbins=bins)
    figure.update_xaxes(title=f"Cosine distance to the nearest of {distance['pool']:,} pool images")
    return _framed(figure.update_yaxes(tickformat=".0%"))
