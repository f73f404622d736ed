"""The app's own browser components, built from the files in web/."""

from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

_WEB = Path(__file__).parents[1] / "web"
# What `Grid` and `Asker` need. A page's component lists these before its own.
_GRID = (
    *("dom", "outbox", "asker", "class_list", "class_search", "viewer", "tone", "image_details"),
    *("grid_ticks", "grid_scroll", "grid_tile", "grid_view", "grid_bar", "grid_large", "grid"),
    *("selection_forms", "selection"),
)
# An inline component cannot import, so its scripts are joined into one module, in this order. So are their styles.
_SCRIPTS = {
    "card": (
        "dom",
        "outbox",
        "tab",
        "turns",
        "link",
        "pictures",
        "class_names",
        "class_list",
        "class_examples",
        "class_search",
        "choices",
        "viewer",
        "tone",
        "image_details",
        "saliency",
        "stage",
        "notes",
        "mini_map",
        "audit",
        "curve",
        "finish",
        "selector_list",
        "side_panel",
        "help",
        "welcome",
        "card_view",
        "keys",
        "card",
        "sheet_view",
        "sheet_card",
    ),
    "collector": ("outbox", "collector"),
    "cookie": ("outbox", "cookie"),
    "explorer": (
        *_GRID,
        *("explore_address", "filters_range", "filters_unfamiliar", "filters", "text_search", "explore_bar"),
        *("pool_map_canvas", "pool_map_gestures", "pool_map_legend", "pool_map_job", "pool_map_tip", "pool_map"),
        "explore",
    ),
    "frame": ("frame",),
    "grid": (*_GRID, "grid_alone"),
    "picker": (*_GRID, "grid_picking"),
}


@cache
def web_source(file: str) -> str:
    return (_WEB / file).read_text(encoding="utf-8")


@st.cache_resource(show_spinner=False)
def _component(name: str) -> Any:
    script = "\n".join(web_source(f"{part}.js") for part in _SCRIPTS[name])
    # Streamlit imports pandas to look for tables in a dict, which takes a second. So the data comes inside a list.
    script = script.replace("export default function (", "function onData(")
    script += "\nexport default (component) => onData({ ...component, data: component.data[0] });"
    # Without a shadow root, scripts outside the app can find the image being labeled.
    css = "\n".join(web_source(f"{part}.css") for part in _SCRIPTS[name] if (_WEB / f"{part}.css").exists()) or None
    return st.components.v2.component(f"failrank_{name}", js=script, css=css, isolate_styles=False)


def mount(name: str, key: str, data: dict[str, Any], *states: str) -> Any:
    """Show a component. `states` are the values that it may send back."""
    return _component(name)(key=key, data=[data], **{f"on_{state}_change": _no_callback for state in states})


def state_of(key: str, state: str) -> Any:
    """What a component last sent, which its next data may depend on."""
    return (st.session_state.get(key) or {}).get(state)


def _no_callback() -> None:
    """Streamlit accepts a state only if it has a callback."""
