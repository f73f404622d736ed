"""A comparison of selectors as plotly figures."""

import math

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from failrank.records import Floats, Ints
from failrank.results import AuditComparison, Band, PicksComparison, ReplayComparison
from failrank.ui.shell.charts import FAINT, RIGHT, WRONG, add_banded_line

_GUIDE = "#8c8c8c"
_MAP_POINTS = 1500
_TIGHT = {"l": 0, "r": 0, "t": 0, "b": 0}


def curves_figure(result: ReplayComparison) -> go.Figure:
    budget = result["budget"]
    failures = result["failures"]
    labels = np.arange(budget + 1)
    figure = go.Figure()
    for index, entry in enumerate(result["selectors"]):
        band = entry["curve"]
        curve = Band(mean=[0, *band["mean"]], low=[0, *band["low"]], high=[0, *band["high"]])
        add_banded_line(figure, index, entry["selector"], labels.tolist(), curve)
    guides = {
        "Ideal": (np.minimum(labels, failures), "dash"),
        "By chance": (labels * failures / result["items"], "dot"),
    }
    for name, (found, dash) in guides.items():
        figure.add_scatter(
            x=labels, y=found, name=name, mode="lines", line={"color": _GUIDE, "dash": dash, "width": 1.5}
        )
    figure.update_layout(
        height=430,
        margin=_TIGHT,
        xaxis={"title": "Labels spent", "range": [0, budget], "fixedrange": True},
        yaxis={"title": "Failures found", "rangemode": "tozero", "hoverformat": ".0f", "fixedrange": True},
        legend={"tracegroupgap": 0},
        hovermode="x unified",
    )
    return figure


def audit_figure(result: AuditComparison) -> go.Figure:
    figure = go.Figure()
    for index, entry in enumerate(result["selectors"]):
        shares = np.linspace(0, 1, len(entry["curve"])).tolist()
        curve = Band(mean=entry["curve"], low=entry["curve"], high=entry["curve"])
        add_banded_line(figure, index, entry["selector"], shares, curve)
    figure.add_scatter(x=[0, 1], y=[0, 1], name="By chance", mode="lines", line={"color": _GUIDE, "dash": "dot"})
    axis = {"tickformat": ".0%", "fixedrange": True, "range": [0, 1.01]}
    figure.update_layout(
        height=430,
        margin=_TIGHT,
        xaxis=axis | {"title": "Share of the pool, in the selector's order"},
        yaxis=axis | {"title": "Share of its failures"},
        legend={"tracegroupgap": 0},
        hovermode="x unified",
    )
    return figure


def histograms_figure(result: ReplayComparison, columns: int) -> go.Figure:
    """Each outcome's bars add up to 100%, or the few failures of a good model would not show."""
    entries = result["selectors"]
    rows = math.ceil(len(entries) / columns)
    titles = [entry["selector"] for entry in entries]
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=0.32 / rows, horizontal_spacing=0.05)
    for index, entry in enumerate(entries):
        histogram = entry["histogram"]
        edges = np.array(histogram["edges"])
        for outcome, counts, colour, pattern in (
            ("right", np.array(histogram["right"]), RIGHT, ""),
            ("wrong", np.array(histogram["wrong"]), WRONG, "/"),
        ):
            bars = go.Bar(
                x=(edges[:-1] + edges[1:]) / 2,
                y=counts / max(counts.sum(), 1),
                width=np.diff(edges),
                customdata=counts,
                name=f"Model {outcome}",
                legendgroup=outcome,
                showlegend=index == 0,
                marker={"color": colour, "opacity": 0.65, "pattern": {"shape": pattern, "fillmode": "overlay"}},
                hovertemplate="%{customdata:,} images near %{x:.3g}",
            )
            figure.add_trace(bars, index // columns + 1, index % columns + 1)
    figure.update_yaxes(tickformat=".0%", fixedrange=True)
    figure.update_xaxes(fixedrange=True, nticks=5)
    figure.update_annotations(font_size=14)
    figure.update_layout(
        height=60 + 200 * rows,
        margin=_TIGHT | {"t": 60},
        barmode="overlay",
        legend={"orientation": "h", "yref": "container", "y": 1, "yanchor": "top"},
    )
    return figure


def picks_figure(positions: Floats, rows: Ints) -> go.Figure:
    pool = positions[np.random.default_rng(0).permutation(len(positions))[:_MAP_POINTS]]
    figure = go.Figure()
    for points, colour, size in ((pool, FAINT, 3), (positions[rows[:_MAP_POINTS]], WRONG, 7)):
        figure.add_scatter(x=points[:, 0], y=points[:, 1], mode="markers", marker={"color": colour, "size": size})
    # The same frame for every selector, whatever it picked.
    low = positions.min(axis=0)
    high = positions.max(axis=0)
    x, y = (
        {"visible": False, "range": [a - 0.04 * (b - a), b + 0.04 * (b - a)]} for a, b in zip(low, high, strict=True)
    )
    figure.update_layout(height=210, margin=_TIGHT, xaxis=x, yaxis=y, showlegend=False)
    return figure


def overlap_figure(result: PicksComparison) -> go.Figure:
    names = [entry["selector"] for entry in result["selectors"]]
    heatmap = go.Heatmap(
        x=names,
        y=names,
        z=[list(entry["overlap"].values()) for entry in result["selectors"]],
        zmin=0,
        colorscale="Blues",
        showscale=False,
        texttemplate="%{z}",
        hovertemplate="%{y} and %{x}: %{z}<extra></extra>",
        xgap=2,
        ygap=2,
    )
    figure = go.Figure(heatmap)
    figure.update_layout(
        height=70 + 34 * len(names),
        margin=_TIGHT,
        xaxis={"side": "top", "fixedrange": True},
        yaxis={"autorange": "reversed", "fixedrange": True, "showgrid": False},
    )
    return figure
