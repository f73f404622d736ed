"""The Compare page."""

from failrank.ui.compare.page import show_compare_page
from failrank.ui.shell.page import page

with page("Compare"):
    show_compare_page()
