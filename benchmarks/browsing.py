"""Serving an app on loopback, and pressing keys at it in Chromium."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from failrank import Project

PRESSES = 150
KEYS_A_SECOND = 10
IMAGE = "img[data-item]"
# Notes the image on screen at each key press, and the time until the frame that shows another has been painted.
# A ResizeObserver runs in that frame, whether the page changed before it or in one of its animation callbacks.
_RECORDER = """
const item = () => document.querySelector("img[data-item]")?.dataset.item;
window.presses = [];
addEventListener("keydown", (event) => presses.push({item: item(), key: event.key, at: event.timeStamp}), true);
function afterPaint(action) {
  const {port1, port2} = new MessageChannel();
  port1.onmessage = action;
  const observer = new ResizeObserver(() => (observer.disconnect(), port2.postMessage(null)));
  observer.observe(document.documentElement);
}
new MutationObserver(() => {
  const waiting = presses.filter((press) => press.ms === undefined && item() && press.item !== item());
  if (waiting.length) afterPaint(() => waiting.forEach((press) => (press.ms ??= performance.now() - press.at)));
}).observe(document, {subtree: true, childList: true, attributes: true});
// An answer leaves the browser's storage when the server has confirmed that it is on disk.
const {setItem, removeItem} = Storage.prototype;
Storage.prototype.setItem = function (name, value) {
  if (name.includes(":outbox:")) presses.at(-1).name = name;
  setItem.call(this, name, value);
};
Storage.prototype.removeItem = function (name) {
  const press = presses.find((press) => press.name === name);
  if (press) press.storedMs ??= performance.now() - press.at;
  removeItem.call(this, name);
};
"""
# The baseline: a numbered image and a button with a shortcut for each class, with no model and no ranking.
_BUTTONS_APP = """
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
SERVE = "failrank serve {name} --port {{port}} --no-browser"
BUTTONS = (
    "streamlit run buttons.py --server.port={port} --server.address=127.0.0.1 --server.headless=true "
    "--browser.gatherUsageStats=false --runner.postScriptGC=false"
)


@dataclass(frozen=True)
class Burst:
    keys: list[tuple[str | None, str]]  # the item on screen, and the key pressed
    median_ms: float
    p95_ms: float
    stored_p95_ms: float  # until the browser hears that the answer is on disk; NaN without an outbox

    def right(self, stored_keys: dict[str, str]) -> int:
        """How many presses were stored for the image that they were meant for."""
        return len({item for item, key in self.keys if item and stored_keys.get(item) == key})


@contextmanager
def chromium(path: str | None = None, flags: Sequence[str] = ()) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        installed = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        path = path or os.environ.get("FAILRANK_CHROMIUM") or installed
        yield playwright.chromium.launch(executable_path=path, args=flags)


def recording_page(browser: Browser) -> Page:
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(600_000)
    page.add_init_script(_RECORDER)
    return page


@contextmanager
def serving(command: str, folder: Path) -> Iterator[tuple[str, int]]:
    """The server's address and process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", *command.format(port=port).split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(port):
                if server.poll() is not None:
                    sys.exit(f"{' '.join(arguments)} stopped")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def press_keys(page: Page) -> Burst:
    page.wait_for_timeout(1000)
    start = time.monotonic()
    for press, key in enumerate(np.random.default_rng(0).integers(10, size=PRESSES)):
        time.sleep(max(start + press / KEYS_A_SECOND - time.monotonic(), 0))
        page.keyboard.press(str(key))
    page.wait_for_timeout(3000)
    noted = page.evaluate("presses")
    median, slow = np.percentile([press["ms"] for press in noted if "ms" in press], [50, 95])
    stored = np.percentile([press["storedMs"] for press in noted if "storedMs" in press] or [np.nan], 95)
    return Burst([(press.get("item"), press["key"]) for press in noted], median, slow, float(stored))


def write_buttons_app(folder: Path) -> None:
    (folder / "buttons.py").write_text(_BUTTONS_APP)


def button_keys(folder: Path) -> dict[str, str]:
    return dict(json.loads((folder / "labels.json").read_text()))


def stored_keys(path: Path) -> dict[str, str]:
    project = Project.open(path)
    by_place = dict(zip(project.classes, "1234567890", strict=False))
    keys = {name: name if name.isdigit() else key for name, key in by_place.items()}
    return {item: keys.get(label, "") for item, label in project.labels().items()}


def measure_app(
    name: str, browser: Browser, command: str, read_keys: Callable[[Path], dict[str, str]]
) -> tuple[float, int, Burst]:
    """Print a table's row for an app in a new folder. Return the time to its first image, and the presses stored."""
    page = recording_page(browser)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        write_buttons_app(Path(folder))
        with serving(command, Path(folder)) as (url, _):
            page.goto(url)
            page.wait_for_selector(IMAGE)
            first_image = time.monotonic() - started
            burst = press_keys(page)
            right = burst.right(read_keys(Path(folder)))
    page.close()
    times = f"{burst.median_ms:.0f} ms | {burst.p95_ms:.0f} ms"
    print(f"| {name} | {first_image:.1f} s | {right} of {PRESSES} | {times} |", flush=True)
    return first_image, right, burst


def measure_buttons(browser: Browser) -> float:
    """Print the baseline's row, and return its p95."""
    return measure_app("Streamlit buttons", browser, BUTTONS, button_keys)[2].p95_ms
