"""The Retrain page's second view: simulated rounds, to see which selector's labels teach most."""

import streamlit as st

from failrank.evaluation.comparison import MAX_SEEDS
from failrank.formats.comparison_csv import learning_table
from failrank.jobs import tasks
from failrank.results import SimulationResult
from failrank.ui.retrain.charts import learning_figure
from failrank.ui.retrain.training_options import training_inputs
from failrank.ui.shell.charts import STILL
from failrank.ui.shell.selector_options import selector_boxes, truth_file, truth_uploader
from failrank.ui.shell.session import Session
from failrank.ui.shell.widgets import csv_downloads, job_panel, notice, remark, showing_errors, table
from failrank.wording import rounds as words
from failrank.workflows.retrain.request import MAX_ROUNDS, Simulation


def show_simulation(session: Session) -> None:
    workspace = session.workspace
    unfinished = workspace.unfinished(tasks.SIMULATE)
    busy = workspace.is_running(tasks.SIMULATE)
    result = workspace.last_simulation()
    with st.expander("Selectors and settings", expanded=not busy and (result is None or unfinished is not None)):
        _settings(session, result, busy)
    if unfinished:
        job_panel(unfinished)
    if busy:
        return
    if result is None:
        notice(
            "The best images for finding failures may not be the best to train on. Press Simulate: each "
            "selector picks images, they get their true labels, and a copy of the model is retrained on them. Your "
            "labels and versions are not touched."
        )
        return
    remark(words.simulation_of(result))
    for note in result["notes"]:
        notice(note)
    st.plotly_chart(learning_figure(result), config=STILL)
    st.caption("A band runs from the worst seed to the best. Gains are in points, after the last round.")
    table(words.simulation_rows(result))
    csv_downloads({"learning-curves.csv": learning_table(result)})


def _settings(session: Session, result: SimulationResult | None, busy: bool) -> None:
    """The fields start from the last result's settings."""
    last = Simulation()
    if result:
        names = [entry["selector"] for entry in result["selectors"]]
        last = Simulation(names, rounds=result["rounds"], labels=result["labels"], seeds=result["seeds"])
    start, _ = session.workspace.simulation_start()
    chosen = selector_boxes(session.workspace, session.options, "rounds", last.selectors, scored_on=start)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rounds = st.number_input("Rounds", 1, MAX_ROUNDS, last.rounds, width=160)
        labels = st.number_input("Labels a round", 1, value=last.labels, step=50, width=160)
        seeds = st.number_input("Seeds", 1, MAX_SEEDS, last.seeds, width=160)
        with st.popover("Training"):
            training = training_inputs(session, "simulation")
    upload = truth_uploader(session.workspace)
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Simulate", type="primary", disabled=busy or not chosen)
        remark(f"This trains {len(chosen) * rounds * seeds:,} times, each about as long as a real round.")
    if pressed:
        with showing_errors():
            file = truth_file(session.workspace, upload)
            session.workspace.start(
                tasks.SIMULATE, Simulation(chosen, file, rounds, labels, seeds, training, session.options)
            )
            st.rerun()
