"""The Report page."""

from failrank.ui.page import page
from failrank.ui.report_page import show_report_page

with page("Report"):
    show_report_page()
