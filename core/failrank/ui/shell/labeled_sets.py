"""Giving an open project a training set, a holdout or metadata. Each form returns whether it has just done so."""

import streamlit as st

from failrank.jobs import tasks
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.uploads import uploaded
from failrank.ui.shell.widgets import notice, remark, showing_errors
from failrank.workflows.ingest.request import Attachment
from failrank.workspace import Workspace


def attach_form(workspace: Workspace) -> bool:
    if is_shared():
        remark("The project's owner can give them, with `failrank attach`.")
        return False
    with st.form("attach", border=False, width=720), showing_errors():
        st.caption(
            "The training set is what the model learned from, and the holdout is labeled images kept apart to test it. "
            "Give class folders, an archive of them, or a table with labels. An empty field changes nothing."
        )
        train, holdout = (st.text_input(title).strip() or None for title in ("Training set", "Holdout"))
        if st.form_submit_button("Use these folders"):
            workspace.run(tasks.ATTACH, Attachment(train, holdout))
            return True
    return False


def metadata_form(workspace: Workspace) -> bool:
    notes = f"metadata-notes-{workspace.identity}"
    with st.container(width=720), showing_errors():
        upload = st.file_uploader(
            "A table with the column item, and any others",
            key=f"metadata-{workspace.identity}",
        )
        if st.button("Use these columns", disabled=upload is None) and upload is not None:
            with uploaded(upload) as file:
                st.session_state[notes] = workspace.run(tasks.ATTACH, Attachment(metadata=file))
            return True
        for note in st.session_state.get(notes, ()) if upload else ():
            notice(note, "warning")
    return False
