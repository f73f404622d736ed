"""The Label page."""

from failrank.ui.label_page import show_label_page
from failrank.ui.page import page

with page("Label"):
    show_label_page()
