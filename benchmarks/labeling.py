"""The app in Chromium, beside plain Streamlit buttons: time to the first image, and labeling at ten keys a second.

Exits with an error if the demo's first image takes over 30 s, or if a key press is lost or lands on another image.
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from failrank import Project

PRESSES, KEYS_A_SECOND = 150, 10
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
# Notes the image on screen at each key press, and the time until the frame that shows another.
RECORDER = """
const item = () => document.querySelector("img[data-item]")?.dataset.item;
window.presses = [];
addEventListener("keydown", (event) => presses.push({item: item(), key: event.key, at: event.timeStamp}), true);
new MutationObserver(() => {
  const waiting = presses.filter((press) => press.ms === undefined && item() && press.item !== item());
  requestAnimationFrame(() => waiting.forEach((press) => (press.ms ??= performance.now() - press.at)));
}).observe(document, {subtree: true, childList: true, attributes: true});
"""


@contextmanager
def serving(command: str, folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", *command.format(port=port).split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    sys.exit(f"{' '.join(arguments)} stopped")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def measure(name: str, browser: Browser, command: str, stored_keys: Callable[[Path], dict[str, str]]) -> bool:
    """Print one row of the table, and return whether it meets the targets."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.add_init_script(RECORDER)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "buttons.py").write_text(BUTTONS_APP)
        with serving(command, Path(folder)) as url:
            page.goto(url)
            page.wait_for_selector("img[data-item]", timeout=120_000)
            first_image = time.monotonic() - started
            page.wait_for_timeout(1000)
            start = time.monotonic()
            for press, key in enumerate(np.random.default_rng(0).integers(10, size=PRESSES)):
                time.sleep(max(start + press / KEYS_A_SECOND - time.monotonic(), 0))
                page.keyboard.press(str(key))
            page.wait_for_timeout(3000)
            presses, stored = page.evaluate("presses"), stored_keys(Path(folder))
    page.close()
    right = len({press["item"] for press in presses if stored.get(press.get("item")) == press["key"]})
    median, slow = np.percentile([press["ms"] for press in presses if "ms" in press], [50, 95])
    print(f"| {name} | {first_image:.1f} s | {right} of {PRESSES} | {median:.0f} ms | {slow:.0f} ms |", flush=True)
    return first_image <= FIRST_IMAGE_TARGET and right == PRESSES


def demo_keys(folder: Path) -> dict[str, str]:
    project = Project.open(folder / "demo")
    return {item: "1234567890"[project.classes.index(label)] for item, label in project.labels().items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chromium", default=shutil.which("chromium"), help="the browser's path")
    chromium = parser.parse_args().chromium
    print("| App | Start to first image | Presses on the right image | Key to next image, median | p95 |")
    print("|---|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        baseline = (
            "streamlit run buttons.py --server.port={port} --server.address=127.0.0.1 --server.headless=true "
            "--browser.gatherUsageStats=false --runner.postScriptGC=false"
        )
        measure("Streamlit buttons", browser, baseline, lambda folder: json.loads((folder / "labels.json").read_text()))
        met = measure("`failrank demo`", browser, "failrank demo demo --port {port} --no-browser", demo_keys)
    if not met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
