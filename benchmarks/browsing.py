"""Serving an app on loopback, and pressing keys at it in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from failrank import Project

PRESSES = 150
KEYS_A_SECOND = 10
IMAGE = "img[data-item]"
# Notes the image on screen at each key press, and the time until the frame that shows another.
_RECORDER = """
const item = () => document.querySelector("img[data-item]")?.dataset.item;
window.presses = [];
addEventListener("keydown", (event) => presses.push({item: item(), key: event.key, at: event.timeStamp}), true);
new MutationObserver(() => {
  const waiting = presses.filter((press) => press.ms === undefined && item() && press.item !== item());
  requestAnimationFrame(() => waiting.forEach((press) => (press.ms ??= performance.now() - press.at)));
}).observe(document, {subtree: true, childList: true, attributes: true});
"""


@dataclass(frozen=True)
class Burst:
    keys: list[tuple[str | None, str]]  # the item on screen, and the key pressed
    median_ms: float
    p95_ms: float

    def right(self, stored_keys: dict[str, str]) -> int:
        """How many presses were stored for the image that they were meant for."""
        return len({item for item, key in self.keys if item and stored_keys.get(item) == key})


@contextmanager
def chromium(path: str | None = None) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        installed = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        path = path or os.environ.get("FAILRANK_CHROMIUM") or installed
        yield playwright.chromium.launch(executable_path=path)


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
    return Burst([(press.get("item"), press["key"]) for press in noted], median, slow)


def stored_keys(path: Path) -> dict[str, str]:
    project = Project.open(path)
    keys = dict(zip(project.classes, "1234567890", strict=False))
    return {item: keys.get(label, "") for item, label in project.labels().items()}
