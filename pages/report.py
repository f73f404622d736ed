"""The Report page."""

from failrank.ui.report.page import show_report_page
from failrank.ui.shell.page import page

with page("Report"):
    show_report_page()
