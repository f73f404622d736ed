"""One run on the page: what it found, its cases, and its charts."""

import streamlit as st

from failrank.results import AttackFigures, DeepHunterFigures, DeepTestFigures, DeepXploreFigures, Run, SearchCoverage
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.widgets import heading, notice, remark, showing_errors, table
from failrank.ui.stress import charts
from failrank.ui.stress.case_gallery import case_gallery
from failrank.wording import cases as words
from failrank.wording.common import counted
from failrank.wording.coverage import coverage_rows
from failrank.workspace import Workspace

_RATE_TITLES = {"deeptest": "Failure rates", "deephunter": "Fuzzing", "deepxplore": "Constraints and coverage"}
_COVERAGE = (
    "Neuron coverage is the share of neurons that some image activated. Two-way coverage takes each pair of neurons "
    "in a layer, and counts which of its four on/off combinations occurred."
)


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
    titles = [
        "Cases",
        _RATE_TITLES.get(run["method"], "Accuracy against ε"),
        *["Coverage"] * ("coverage" in figures),
        "Variety and distance",
    ]
    cases, rates, *coverage, spread = st.tabs(titles)
    with cases:
        case_gallery(workspace, number)
    with rates:
        if "rates" in figures:
            _rates(figures)
        elif "mutations" in figures:
            _fuzzing(run, figures)
        elif "constraints" in figures:
            _constraints(run, figures)
        else:
            _accuracy(figures)
    if "rates" in figures:
        with coverage[0]:
            _coverage(run, figures["coverage"], figures["coverage"]["transformations"] if figures["coverage"] else {})
    elif "mutations" in figures:
        with coverage[0]:
            _coverage(run, figures["coverage"], {})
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


def _fuzzing(run: Run, figures: DeepHunterFigures) -> None:
    remark(words.fuzzing_of(run))
    counts, curve = st.columns(2, gap="large")
    with counts:
        table(words.figure_rows(run))
    with curve:
        st.plotly_chart(charts.fuzzing_figure(figures, run["sources"]), config=STILL, key="fuzzing")


def _coverage(run: Run, coverage: SearchCoverage | None, transformations: dict[str, float]) -> None:
    if coverage is None:
        notice("This model hides its neurons, so there is no coverage, and none guided the search.")
        return
    table(coverage_rows(run))
    st.caption(f"Of {counted(coverage['neurons'], 'neuron')}, before and after the search. {_COVERAGE}")
    searched, *single = st.columns(1 + bool(transformations), gap="large")
    with searched:
        guided = run["method"] == "deephunter" or run["settings"].get("stacking") != "random"
        heading("In the guided search" if guided else "In random stacking")
        st.plotly_chart(charts.coverage_figure(coverage), config=STILL, key="coverage", width=900)
    if transformations:
        with single[0]:
            heading("Gained for each source, by one transformation")
            st.plotly_chart(charts.gains_figure(transformations, coverage["per_source"][0]), config=STILL, key="gains")


def _constraints(run: Run, figures: DeepXploreFigures) -> None:
    table(words.figure_rows(run))
    remark(f"The models disagreed on {figures['disputed']:,} of the sources before any change.")
    table(coverage_rows(run))
    st.caption(_COVERAGE)


def _accuracy(figures: AttackFigures) -> None:
    st.plotly_chart(charts.accuracy_figure(figures), config=STILL, key="accuracy", width=900)
    st.caption(
        "This is the accuracy when each image may be changed by up to ε. A stronger attack could lower it further."
    )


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
