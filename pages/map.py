"""The Map page."""

from failrank.ui.map.page import show_map_page
from failrank.ui.shell.page import page

with page("Map"):
    show_map_page()
