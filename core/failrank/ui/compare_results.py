"""A finished comparison, on the page."""

import math
from html import escape
from typing import Any

import numpy as np
import streamlit as st

from failrank.formats.comparison_csv import curves_table, main_table, overlap_table
from failrank.ui import compare_charts
from failrank.ui.describe import FIGURES
from failrank.ui.pictures import THUMBNAIL, picture
from failrank.ui.widgets import heading, job_panel, notice
from failrank.workspace import Workspace

Json = dict[str, Any]

_SIDE_BY_SIDE = 4
_THUMBNAILS = 12
_STILL = {"displayModeBar": False}


def show_replay(result: Json) -> None:
    chart, table = st.columns(2, gap="medium")
    with chart:
        heading("Failures found against labels spent")
        st.plotly_chart(compare_charts.curves_figure(result), config=_STILL)
        st.caption("A band runs from the worst seed to the best. Click the legend to hide a line.")
    with table:
        heading("Figures")
        best_first = sorted(result["selectors"], key=lambda entry: -entry["failures"])
        columns = {
            key: st.column_config.NumberColumn(title, help=meaning, format=f"%.{decimals}f")
            for key, (title, decimals, meaning) in FIGURES.items()
        }
        rows = [{"Selector": entry["selector"], **{key: entry[key] for key in FIGURES}} for entry in best_first]
        st.dataframe(rows, hide_index=True, column_config=columns)
        st.caption("Hover over a column's title for its meaning. Higher is better, but for seconds.")
        _downloads({"figures.csv": main_table(result), "curves.csv": curves_table(result)})
    heading("Scores of right and wrong predictions")
    st.caption("An image counts with its score when it was offered, or else at the end. The less overlap, the better.")
    st.plotly_chart(compare_charts.histograms_figure(result, _SIDE_BY_SIDE), config=_STILL)


def show_picks(workspace: Workspace, result: Json) -> None:
    entries = result["selectors"]
    if result["budget"] == 0:
        notice("Every image has an answer, so there is nothing left to pick.")
        return
    _downloads({"picks.csv": main_table(result), "overlap.csv": overlap_table(result)})
    method, positions = workspace.any_map()
    if positions is None:
        st.write("The picks show on the map once it is computed.")
        job_panel(workspace.map_job(method), restart=lambda: workspace.map_job(method, restart=True))
    pages = math.ceil(result["budget"] / _THUMBNAILS)
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Picks, best first")
        page = st.pagination(pages, key=f"picks-page-{pages}") if pages > 1 else 1
    for start in range(0, len(entries), _SIDE_BY_SIDE):
        for column, entry in zip(st.columns(_SIDE_BY_SIDE), entries[start : start + _SIDE_BY_SIDE], strict=False):
            with column:
                st.markdown(f"**{entry['selector']}**")
                if positions is not None:
                    rows = np.array([workspace.folder.row_of[pick["item"]] for pick in entry["picks"]])
                    figure = compare_charts.picks_figure(positions, rows)
                    st.plotly_chart(figure, config={"staticPlot": True}, key=f"picks-map-{entry['selector']}")
                _thumbnails(workspace, entry["picks"][(page - 1) * _THUMBNAILS : page * _THUMBNAILS])
    if len(entries) > 1:
        heading("Picks in common")
        st.plotly_chart(compare_charts.overlap_figure(result), config=_STILL, width=300 + 55 * len(entries))


def _thumbnails(workspace: Workspace, picks: list[Json]) -> None:
    tiles = (
        f'<figure class="fr-tile" title="{escape(pick["item"])}&#10;Model: {escape(pick["predicted"])}">'
        f'<img src="{picture(workspace, workspace.folder.row_of[pick["item"]], THUMBNAIL)}" '
        f'alt="{escape(pick["item"])}"><span class="fr-line fr-muted">{escape(pick["predicted"])}</span></figure>'
        for pick in picks
    )
    st.html(f'<div class="fr-picks">{"".join(tiles)}</div>')


def _downloads(files: dict[str, bytes]) -> None:
    with st.container(horizontal=True):
        for name, content in files.items():
            st.download_button(name, content, name, "text/csv", icon=":material/download:", on_click="ignore")
