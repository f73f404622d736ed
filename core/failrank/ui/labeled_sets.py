"""Giving an open project a training set or a holdout."""

import streamlit as st

from failrank.project import Project
from failrank.ui.widgets import showing_errors
from failrank.workspace import Workspace


def attach_form(workspace: Workspace) -> None:
    with st.form("attach", border=False, width=720), showing_errors():
        st.caption("Each is a folder with one sub-folder for each class. An empty field changes nothing.")
        train, holdout = (st.text_input(title).strip() or None for title in ("Training set", "Holdout"))
        if st.form_submit_button("Use these folders"):
            Project(workspace).attach(train=train, holdout=holdout)
            st.rerun()
