"""The Map page."""

from failrank.ui.map_page import show_map_page
from failrank.ui.page import page

with page("Map"):
    show_map_page()
