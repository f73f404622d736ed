"""The Certify page."""

from failrank.ui.certify_page import show_certify_page
from failrank.ui.page import page

with page("Certify"):
    show_certify_page()
