"""The app in Chromium, beside plain Streamlit buttons: time to the first image, and labeling at ten keys a second.

Exits with an error if the demo's first image takes over 30 s, or if a key press is lost or lands on another image.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from browsing import IMAGE, PRESSES, chromium, press_keys, recording_page, serving, stored_keys
from playwright.sync_api import Browser

FIRST_IMAGE_TARGET = 30

# The baseline: a numbered image and a button with a shortcut for each class, with no model and no ranking.
BUTTONS_APP = """
import json, pathlib, streamlit as st
labels = st.session_state.setdefault("labels", {})

def store(key):
    labels[str(len(labels))] = key
    pathlib.Path("labels.json").write_text(json.dumps(labels))

@st.fragment
def card():
    st.html(f'<img data-item="{len(labels)}" width="200" height="200" alt="image">')
    for key in "1234567890":
        st.button(key, shortcut=key, on_click=store, args=[key])

card()
"""


def measure(name: str, browser: Browser, command: str, read_keys: Callable[[Path], dict[str, str]]) -> bool:
    """Print one row of the table, and return whether it meets the targets."""
    page = recording_page(browser)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "buttons.py").write_text(BUTTONS_APP)
        with serving(command, Path(folder)) as (url, _):
            page.goto(url)
            page.wait_for_selector(IMAGE)
            first_image = time.monotonic() - started
            burst = press_keys(page)
            right = burst.right(read_keys(Path(folder)))
    page.close()
    times = f"{burst.median_ms:.0f} ms | {burst.p95_ms:.0f} ms"
    print(f"| {name} | {first_image:.1f} s | {right} of {PRESSES} | {times} |", flush=True)
    return first_image <= FIRST_IMAGE_TARGET and right == PRESSES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chromium", help="the browser's path")
    path = parser.parse_args().chromium
    print("| App | Start to first image | Presses on the right image | Key to next image, median | p95 |")
    print("|---|---|---|---|---|")
    with chromium(path) as browser:
        baseline = (
            "streamlit run buttons.py --server.port={port} --server.address=127.0.0.1 --server.headless=true "
            "--browser.gatherUsageStats=false --runner.postScriptGC=false"
        )
        measure("Streamlit buttons", browser, baseline, lambda folder: json.loads((folder / "labels.json").read_text()))
        demo = "failrank demo demo --port {port} --no-browser"
        met = measure("`failrank demo`", browser, demo, lambda folder: stored_keys(folder / "demo"))
    if not met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
