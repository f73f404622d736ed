"""Offers to add a version, for changed weights and for predictions that a sync did not use."""

import streamlit as st

from failrank.jobs import tasks
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.session import page_path
from failrank.ui.shell.widgets import notice, showing_errors
from failrank.workflows.ingest.versions.request import NewVersion
from failrank.workspace import Workspace

_ABOUT = "It is assumed to have been trained on the images that were exported for training. Labels and audits stay."


def show_version_offers(workspace: Workspace) -> None:
    if is_shared() or workspace.read_only or workspace.is_running(tasks.ADD_VERSION):
        return
    for offer in workspace.version_offers():
        notice(offer.reason)
        if st.button("Add as a version", f"offer-{offer.command}", _ABOUT, icon=":material/add:"):
            with showing_errors():
                workspace.start(tasks.ADD_VERSION, NewVersion(**offer.arguments))
                st.switch_page(page_path("retrain"), query_params={"view": "versions"})
