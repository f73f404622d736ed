"""Asking what an uploaded table of labels leaves open."""

import streamlit as st

from failrank.formats.labels.choices import TableChoices, UnclearColumnsError
from failrank.ui.shell.widgets import notice


def ask_columns(unclear: UnclearColumnsError, key: str) -> TableChoices | None:
    """None until both are chosen."""
    notice(f"Choose the columns below ({unclear.doubt}).")
    # The numbers keep apart columns with one header, or with none.
    titles = [f"{number}: {title}" if title else f"Column {number}" for number, title in enumerate(unclear.titles, 1)]
    st.dataframe([dict(zip(titles, row, strict=True)) for row in unclear.rows], hide_index=True)
    found = unclear.item_column if unclear.item_column in range(len(titles)) else None
    left, right = st.columns(2)
    item = left.selectbox("Images are in", titles, found, key=f"item-column-{key}", placeholder="Choose a column")
    label = right.selectbox("Labels are in", titles, None, key=f"label-column-{key}", placeholder="Choose a column")
    if item is None or label is None:
        return None
    return TableChoices(titles.index(item) + 1, titles.index(label) + 1)


def ask_numbering(doubt: str, key: str) -> int | None:
    """The number of the first class, once it is chosen."""
    notice(doubt)
    return st.radio("The first class has the number", (0, 1), None, key=f"count-from-{key}", horizontal=True)
