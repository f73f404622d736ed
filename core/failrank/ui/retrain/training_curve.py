"""A round's accuracy and loss by step.

It is drawn with Vega-Lite, which takes new points in place. Streamlit builds a plotly chart anew for each, and that
flickers while a round runs.
"""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from failrank.results import CurvePoint
from failrank.ui.shell.charts import GREY, RIGHT

_BATCHES = "Training batches"
_HOLDOUT = "Holdout sample"
_COLOURS = {_BATCHES: GREY, _HOLDOUT: RIGHT}


def show_training_curve(curve: Sequence[CurvePoint], steps: int, key: str) -> None:
    """Training accuracy is left out: its batches hold hunted labels."""
    watched = [point for point in curve if "holdout_accuracy" in point]
    accuracy = [(_HOLDOUT, point["step"], point["holdout_accuracy"]) for point in watched]
    loss = [(_BATCHES, point["step"], point["loss"]) for point in curve if "loss" in point]
    loss += [(_HOLDOUT, point["step"], point["holdout_loss"]) for point in watched]
    panels = [("Accuracy", ".1~%", accuracy)] * bool(watched) + [("Loss", ".3~f", loss)]
    with st.container(key=key):
        for column, (title, form, points) in zip(st.columns(len(panels)), panels, strict=True):
            rows = [{"Of": line, "Step": step, title: value} for line, step, value in points]
            lines = [_HOLDOUT] if points is accuracy else [_BATCHES] + [_HOLDOUT] * bool(watched)
            column.vega_lite_chart(rows, _spec(title, form, lines, steps), height=300)


def _spec(title: str, form: str, lines: list[str], steps: int) -> dict[str, Any]:
    """It must not depend on the points, or the chart would be built anew."""
    step = {"field": "Step", "type": "quantitative"}
    value = {"field": title, "type": "quantitative"}
    colours = {"domain": lines, "range": [_COLOURS[line] for line in lines]}
    return {
        "mark": {"type": "line", "point": {"size": 24}},
        "padding": {"right": 12},
        "encoding": {
            "x": step | {"scale": {"domain": [0, steps], "nice": False}, "axis": {"format": ",d", "tickMinStep": 1}},
            "y": value | {"scale": {"zero": False}, "axis": {"format": form, "minExtent": 44}},
            "color": {"field": "Of", "type": "nominal", "scale": colours, "title": None, "legend": {"orient": "top"}},
            "tooltip": [step, value | {"format": form}],
        },
    }
