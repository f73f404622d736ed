"""The Project page."""

from failrank.ui.page import page
from failrank.ui.project_page import show_project_page

with page("Project"):
    show_project_page()
