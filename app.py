"""The app's navigation."""

import streamlit as st

from failrank.ui.shell.address import keep_address
from failrank.ui.shell.session import page_path

keep_address()
# No page icons: Streamlit would fetch them from the internet.
st.navigation(
    [
        st.Page(page_path("label"), title="Label", default=True),
        st.Page(page_path("map"), title="Map"),
        st.Page(page_path("compare"), title="Compare"),
        st.Page(page_path("retrain"), title="Retrain"),
        st.Page(page_path("report"), title="Report"),
        st.Page(page_path("stress"), title="Stress"),
        st.Page(page_path("certify"), title="Certify"),
        st.Page(page_path("project"), title="Project"),
    ],
    position="top",
).run()
