"""One run on the page: what it found, its cases, and its charts."""

import streamlit as st

from failrank.results import AttackFigures, DeepTestFigures, DeepXploreFigures, Run
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.widgets import heading, notice, remark, showing_errors, table
from failrank.ui.stress import charts
from failrank.ui.stress.case_gallery import case_gallery
from failrank.wording import cases as words
from failrank.wording.common import counted
from failrank.workspace import Workspace

_RATE_TITLES = {"deeptest": "Failure rates", "deepxplore": "Constraints and coverage"}


def show_run(workspace: Workspace, runs: list[Run]) -> None:
    by_number = {run["run"]: run for run in reversed(runs)}
    with st.container(horizontal=True, vertical_alignment="center"):
        number = st.selectbox(
            "Run",
            list(by_number),
            format_func=lambda number: words.run_title(by_number[number]),
            key=f"run-{workspace.identity}-{max(by_number)}-{len(runs)}",
            label_visibility="collapsed",
            width=320,
        )
        run = by_number[number]
        if not is_shared():
            _delete_button(workspace, run)
    notice(" ".join(filter(None, (words.outcome_of(run), words.sources_of(run), words.saving_of(run)))))
    figures = run["figures"]
    deeptest = run["method"] == "deeptest"
    titles = [
        "Cases",
        _RATE_TITLES.get(run["method"], "Accuracy against ε"),
        *["Coverage"] * deeptest,
        "Variety and distance",
    ]
    cases, rates, *coverage, spread = st.tabs(titles)
    with cases:
        case_gallery(workspace, number)
    if "rates" in figures:
        with rates:
            _rates(figures)
        with coverage[0]:
            _coverage(figures)
    else:
        with rates:
            _constraints(run, figures) if "constraints" in figures else _accuracy(figures)
    with spread:
        _spread(run)


def _delete_button(workspace: Workspace, run: Run) -> None:
    with st.popover("Delete", key=f"delete-{run['run']}"), showing_errors():
        remark(f"This removes {counted(words.case_count(run), 'case')} for good. Trained versions stay as they are.")
        if st.button(f"Delete run {run['run']}", type="primary"):
            workspace.delete_run(run["run"])
            st.rerun()


def _rates(figures: DeepTestFigures) -> None:
    stacked = figures["stacked"]
    heading("Failure rate by transformation")
    st.plotly_chart(charts.severity_figure(figures), config=STILL, key="rates", width=900)
    if stacked["tried"]:
        remark(f"Of {stacked['tried']:,} stacked ones, {stacked['failed'] / stacked['tried']:.0%} failed.")
    heading("By class")
    st.plotly_chart(charts.class_rates_figure(figures), config=STILL, key="class-rates")
    st.caption(
        "Each transformation has five columns, from mild to severe. A class has its number of sources beside it."
    )


def _coverage(figures: DeepTestFigures) -> None:
    if (coverage := figures["coverage"]) is None:
        notice("This model hides its neurons, so there is no coverage, and transformations were stacked at random.")
        return
    remark(
        f"Of {counted(coverage['neurons'], 'neuron')}, a source activates {coverage['per_source'][0]:.1%} by itself, "
        f"and {coverage['per_source'][-1]:.1%} with the images that the guided search made from it."
    )
    st.plotly_chart(charts.coverage_figure(coverage), config=STILL, key="coverage")


def _constraints(run: Run, figures: DeepXploreFigures) -> None:
    table(words.figure_rows(run))
    remark(f"The models disagreed on {figures['disputed']:,} of the sources before any change.")
    rows = [
        [
            model["name"],
            *("hidden" if share is None else f"{share:.1%}" for share in (model["sources"], model["with_cases"])),
        ]
        for model in figures["models"]
    ]
    table([["Neuron coverage", "Sources", "With the cases"], *rows])


def _accuracy(figures: AttackFigures) -> None:
    st.plotly_chart(charts.accuracy_figure(figures), config=STILL, key="accuracy", width=900)
    st.caption("Another attack may need less, so the true accuracy at each ε is at most this.")


def _spread(run: Run) -> None:
    if not words.case_count(run):
        remark("This run has no cases to measure.")
        return
    classes, distance = st.columns(2, gap="large")
    with classes:
        heading("What the cases are taken for")
        remark(words.spread_of(run))
        st.plotly_chart(charts.spread_figure(run["spread"]["predicted"]), config=STILL, key="spread")
    if run["distance"]:
        with distance:
            heading("How far they lie from the pool")
            remark(words.distance_of(run))
            st.plotly_chart(charts.distance_figure(run["distance"]), config=STILL, key="distance")
