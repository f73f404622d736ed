"""The app as a user starts it, and the few things that browser tests do again and again."""

import socket
import subprocess
import sys
import time

import numpy as np
from playwright.sync_api import expect

from failrank.state.maps import map_name
from failrank.store.folder import ProjectFolder

IMAGE = "img[data-item]"


class AppServer:
    """`arguments` follow `python -m`; `{port}` in one stands for a free loopback port."""

    def __init__(self, arguments, folder, popen=subprocess.Popen):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [sys.executable, "-m", *(str(part).replace("{port}", str(self.port)) for part in arguments)]
        self.folder, self.popen = folder, popen

    def start(self):
        self.process = self.popen(self.command, cwd=self.folder, stdin=subprocess.DEVNULL)
        wait_until(self.is_listening, seconds=120)

    def is_listening(self):
        return is_listening(self.process, self.port)

    def kill(self):
        self.process.kill()
        self.process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(process, port):
    assert process.poll() is None, "the server stopped"
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def with_map(project):
    """Or the Map page starts UMAP, which takes a core for a minute, and the Label page lays out a quick map."""
    folder = ProjectFolder(project.path)
    folder.cache.put(map_name("umap"), np.random.default_rng(0).random((len(folder.names), 2)))
    return project


def set_preference(page, project, name, value):
    """It holds from the tab's next page on, unless the card has stored its own."""
    key = f"failrank:{name}:{ProjectFolder(project.path).identity}"
    page.add_init_script(f"if (location.host) localStorage['{key}'] ??= {value}")


def shown(page):
    return page.locator(IMAGE).get_attribute("data-item")


def answer(page, key):
    """Press a key and wait for another image. Returns the item that got the key."""
    page.evaluate("new Promise(requestAnimationFrame)")  # After a click, the card takes keys from its next paint on.
    item = shown(page)
    page.keyboard.press(key)
    expect(page.locator(IMAGE)).not_to_have_attribute("data-item", item)
    return item


def wait_saved(page):
    expect(page.locator(".fr-saving")).to_have_text("All saved")


def wait_drawn(page):
    """Streamlit draws a page piece by piece, and removes the last run's leftovers only at the end."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def tick_only(page, *names):
    wait_drawn(page)
    boxes = page.get_by_test_id("stCheckbox").filter(visible=True)
    expect(boxes.first).to_be_visible()
    # A click can miss a box whose expander is still opening.
    page.wait_for_function("document.getAnimations().every((each) => !each.effect.target.closest('details'))")
    for box in boxes.all():
        tick = box.get_by_role("checkbox", include_hidden=True)
        if tick.is_checked() != (wanted := box.inner_text().strip() in names):
            box.locator("label").first.click(position={"x": 5, "y": 10})
            expect(tick).to_be_checked(checked=wanted)
