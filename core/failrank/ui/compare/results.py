"""A finished comparison, on the page."""

import math

import numpy as np
import streamlit as st

from failrank.formats.comparison_csv import curves_table, main_table, overlap_table
from failrank.results import AuditComparison, Pick, PicksComparison, ReplayComparison
from failrank.ui.compare import charts as compare_charts
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.grid.tiles import blind_among
from failrank.ui.shell.pictures import picture_sources
from failrank.ui.shell.widgets import Tile, csv_downloads, facts, heading, notice, table, tiles
from failrank.wording.comparisons import FIGURES, audit_score_rows
from failrank.workspace import Workspace

_SIDE_BY_SIDE = 4
_THUMBNAILS = 12
_ABBREVIATED = ("trc", "atrc", "apfd")


def show_replay(result: ReplayComparison) -> None:
    chart, figures = st.columns(2, gap="medium")
    with chart:
        heading("Failures found against labels spent")
        st.plotly_chart(compare_charts.curves_figure(result), config=STILL)
        st.caption("A band runs from the worst seed to the best. Click the legend to hide a line.")
    with figures:
        heading("Figures")
        best_first = sorted(result["selectors"], key=lambda entry: -entry["failures"])
        columns = {
            str(key): st.column_config.NumberColumn(title, help=meaning, format=f"%.{decimals}f")
            for key, (title, decimals, meaning) in FIGURES.items()
        }
        rows = [{"Selector": entry["selector"], **{key: entry[key] for key in FIGURES}} for entry in best_first]
        st.dataframe(rows, hide_index=True, column_config=columns)
        st.caption("Higher is better, except for seconds. Point at a column's title for its meaning.")
        facts({title: meaning for key, (title, _, meaning) in FIGURES.items() if key in _ABBREVIATED})
        csv_downloads({"figures.csv": main_table(result), "curves.csv": curves_table(result)})
    heading("Scores of right and wrong predictions")
    st.caption(
        "A good selector scores wrong predictions higher than right ones, so less overlap is better. A labeled image "
        "counts with the score that it had when it was picked, and any other with its last score."
    )
    st.plotly_chart(compare_charts.histograms_figure(result, _SIDE_BY_SIDE), config=STILL)


def show_audit_scores(result: AuditComparison) -> None:
    chart, figures = st.columns(2, gap="medium")
    with chart:
        heading("Failures found against images labeled")
        st.plotly_chart(compare_charts.audit_figure(result), config=STILL)
    with figures:
        heading("Figures")
        table(audit_score_rows(result))
        facts({"APFD": FIGURES["apfd"][2], "Top tenth": "The share of all failures in the first tenth of the ranking"})
        csv_downloads({"figures.csv": main_table(result)})


def show_picks(workspace: Workspace, result: PicksComparison) -> None:
    entries = result["selectors"]
    if result["budget"] == 0:
        notice("Every image has an answer, so there is nothing left to pick.")
        return
    csv_downloads({"picks.csv": main_table(result), "overlap.csv": overlap_table(result)})
    positions = workspace.any_map()[1]
    pages = math.ceil(result["budget"] / _THUMBNAILS)
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Picks, best first")
        page = st.pagination(pages, key=f"picks-page-{pages}") if pages > 1 else 1
    for start in range(0, len(entries), _SIDE_BY_SIDE):
        for column, entry in zip(st.columns(_SIDE_BY_SIDE), entries[start : start + _SIDE_BY_SIDE], strict=False):
            with column:
                st.markdown(f"**{entry['selector']}**")
                rows = np.array([workspace.row_of[pick["item"]] for pick in entry["picks"]])
                figure = compare_charts.picks_figure(positions, rows)
                st.plotly_chart(figure, config={"staticPlot": True}, key=f"picks-map-{entry['selector']}")
                _thumbnails(workspace, entry["picks"][(page - 1) * _THUMBNAILS : page * _THUMBNAILS])
    if len(entries) > 1:
        heading("Picks in common")
        st.plotly_chart(compare_charts.overlap_figure(result), config=STILL, width=300 + 55 * len(entries))


def _thumbnails(workspace: Workspace, picks: list[Pick]) -> None:
    rows = np.array([workspace.row_of[pick["item"]] for pick in picks], dtype=np.int64)
    blind = blind_among(workspace, rows, sorting=False)
    shown = [
        Tile("", src, "", "Audit image") if is_blind else Tile(pick["item"], src, "", pick["predicted"])
        for pick, src, is_blind in zip(picks, picture_sources(workspace, rows), blind, strict=True)
    ]
    tiles(shown, columns=4)
