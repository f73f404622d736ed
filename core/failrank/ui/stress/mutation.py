"""The Stress page's section on the mutation score."""

import streamlit as st

from failrank.jobs import tasks
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors, table
from failrank.wording import mutation as words
from failrank.workflows.stress.request import MutationTest
from failrank.workspace import Workspace


def mutation_section(workspace: Workspace) -> None:
    if not workspace.has_model:
        return
    result = workspace.last_mutation_score()
    job = workspace.unfinished(tasks.MUTATION)
    with st.expander("Mutation score: would your labels catch a fault?", expanded=bool(workspace.job(tasks.MUTATION))):
        remark(words.ABOUT)
        with st.container():
            if obstacle := workspace.obstacle("mutation"):
                notice(f"The mutation score {obstacle}.")
            elif is_shared():
                remark("The project's owner measures it, with `failrank mutation-score`.")
            else:
                _controls(workspace)
        with st.container():
            if job:
                job_panel(job)
        if result and not workspace.is_running(tasks.MUTATION):
            if result["source"] == "pool" and result["labels"] != workspace.answers().digest():
                notice("The labels have changed since this was measured.", "warning")
            notice(words.headline(result))
            for line in words.findings(result):
                remark(line)
            table(words.operator_rows(result))


def _controls(workspace: Workspace) -> None:
    sources = [source for source in words.SOURCES if not workspace.origin_obstacle(source)]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        source = st.selectbox(
            "Images to score", sources, format_func=lambda name: words.SOURCES[name].capitalize(), width=190
        )
        lacks_labels = source == "pool" and not (workspace.answers().codes >= 0).any()
        pressed = st.button("Measure the score", disabled=lacks_labels or workspace.is_running(tasks.MUTATION))
    if lacks_labels:
        remark("No image has a label yet. Label some on the Label page first.")
    if pressed:
        with showing_errors():
            workspace.start(tasks.MUTATION, MutationTest(source))
            st.rerun()
