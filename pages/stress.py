"""The Stress page."""

from failrank.ui.shell.page import page
from failrank.ui.stress.page import show_stress_page

with page("Stress"):
    show_stress_page()
