"""The Compare page."""

from failrank.ui.compare_page import show_compare_page
from failrank.ui.page import page

with page("Compare"):
    show_compare_page()
