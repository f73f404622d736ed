"""The Certify page."""

from failrank.ui.certify.page import show_certify_page
from failrank.ui.shell.page import page

with page("Certify"):
    show_certify_page()
