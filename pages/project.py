"""The Project page."""

from failrank.ui.project.page import show_project_page
from failrank.ui.shell.page import page

with page("Project"):
    show_project_page()
