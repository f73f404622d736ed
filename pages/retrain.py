"""The Retrain page."""

from failrank.ui.page import page
from failrank.ui.retrain_page import show_retrain_page

with page("Retrain"):
    show_retrain_page()
