"""Streamlit's main script. It is alone in this folder: with pages/ beside it, a deep link would skip app.py."""

from failrank.bundle import APP_ROOT

_APP = APP_ROOT / "app.py"
# Not runpy, which swaps sys.argv and sys.modules under the other sessions' threads.
exec(compile(_APP.read_bytes(), _APP, "exec"), {"__name__": "__main__", "__file__": str(_APP)})
