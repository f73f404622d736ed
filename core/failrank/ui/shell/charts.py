"""What the pages' plotly figures share."""

from collections.abc import Sequence
from html import escape

import pandas  # noqa: F401 (plotly uses it if it is in sys.modules, even while another thread is importing it)
import plotly.graph_objects as go

from failrank.results import Band

# Petroff's ten-colour sequence, designed to stay distinct under colour-vision deficiency.
PALETTE = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
FAINT = "rgba(140, 140, 140, 0.45)"
GREY = "#8c8c8c"
# Both show on a light and on a dark page.
RIGHT = "#3f90da"
WRONG = "#e76300"
STILL = {"displayModeBar": False}
_AXIS_LETTERS = 28
_DASHES = ("solid", "longdash", "dashdot")


def short_name(name: str) -> str:
    """A class's name for an axis, where plotly would read markup."""
    return escape(name[:_AXIS_LETTERS])


def add_banded_line(
    figure: go.Figure, index: int, name: str, x: Sequence[float], curve: Band, showlegend: bool = True, **place: int
) -> None:
    """A selector's mean over seeds, with a band from the lowest to the highest."""
    colour = PALETTE[index % len(PALETTE)]
    dash = _DASHES[index // len(PALETTE) % len(_DASHES)]
    shared = {"legendgroup": name, "name": name, "mode": "lines", **place}
    if curve["low"] != curve["high"]:
        band = {"fill": "toself", "fillcolor": colour, "opacity": 0.2, "line_width": 0, "hoverinfo": "skip"}
        figure.add_scatter(
            x=[*x, *reversed(x)], y=curve["high"] + curve["low"][::-1], showlegend=False, **band, **shared
        )
    line = {"color": colour, "dash": dash, "width": 2.5}
    figure.add_scatter(x=x, y=curve["mean"], line=line, showlegend=showlegend, **shared)
