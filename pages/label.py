"""The Label page."""

from failrank.ui.label.page import show_label_page
from failrank.ui.shell.page import page

with page("Label"):
    show_label_page()
