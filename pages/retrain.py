"""The Retrain page."""

from failrank.ui.retrain.page import show_retrain_page
from failrank.ui.shell.page import page

with page("Retrain"):
    show_retrain_page()
