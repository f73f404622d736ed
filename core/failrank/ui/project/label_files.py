"""Labels in and out, on the Project page. Files travel through the browser only, since the labeler may be remote."""

import streamlit as st

from failrank.ui.project.label_import import show_import
from failrank.ui.shell.label_export import show_export
from failrank.ui.shell.widgets import showing_errors, table
from failrank.wording.common import counted
from failrank.wording.exports import export_rows
from failrank.workspace import Workspace

_EXPORTS_SHOWN = 8


def show_label_files(workspace: Workspace) -> None:
    importing, exporting = st.columns([3, 2], gap="large")
    with importing, showing_errors():
        show_import(workspace)
    with exporting, showing_errors():
        show_export(workspace)
    with exporting, showing_errors():
        _show_record(workspace)


def _show_record(workspace: Workspace) -> None:
    if exports := workspace.training_exports():
        st.markdown("**Exported for training**")
        header, *rows = export_rows(exports)
        table([header, *rows[:_EXPORTS_SHOWN]])
        older = f" The newest {_EXPORTS_SHOWN} of {len(rows):,} exports are listed." if rows[_EXPORTS_SHOWN:] else ""
        st.caption(
            f"{counted(int(workspace.exported_for_training().sum()), 'image')} in all. A version that you add is "
            f"assumed to have been trained on them, unless you say otherwise.{older}"
        )
