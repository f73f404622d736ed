"""The Stress page."""

from failrank.ui.page import page
from failrank.ui.stress_page import show_stress_page

with page("Stress"):
    show_stress_page()
