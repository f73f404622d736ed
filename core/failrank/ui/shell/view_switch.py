"""The switch between a page's views."""

from collections.abc import Mapping

import streamlit as st

from failrank.ui.shell.widgets import remark


def view_switch(views: Mapping[str, str], key: str, first: str, remember: bool = True, disabled: bool = False) -> str:
    """The view is the one in the address, or else the one that this tab showed last under `key`, or else `first`."""
    last = f"{key}-last"  # Streamlit forgets a widget's value on leaving the page.
    wanted = (st.query_params.get("view"), st.session_state.get(last) if remember else None, first)
    st.session_state[key] = st.session_state[last] = view = next(name for name in wanted if name and name in views)
    st.segmented_control(
        "View",
        list(views),
        format_func=views.__getitem__,
        key=key,
        on_change=lambda: st.query_params.update(view=st.session_state[key]),
        required=True,
        disabled=disabled,
        label_visibility="collapsed",
    )
    return view


def explained_view_switch(views: Mapping[str, tuple[str, str]], key: str, first: str) -> str:
    """Each view has a title, and a sentence on what it is for, which stands beside the switch."""
    with st.container(horizontal=True, vertical_alignment="center"):
        view = view_switch({name: title for name, (title, _) in views.items()}, key, first)
        remark(views[view][1])
    return view
