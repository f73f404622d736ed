"""Make the pictures in docs/images, from the demo and from the grocery photos, with simulated labels.

The README's pictures need the benchmarks' data folder. Without one, only the tutorial's are made.
The README has a caption on its first picture, so check that afterwards.
"""

import argparse
import csv
import io
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Locator, Page, expect
from scipy.special import softmax

from failrank import Project
from failrank.records import no_progress
from failrank.state.maps import compute_map
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest.demo import create_demo

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "benchmarks"))

from browsing import IMAGE, SERVE, chromium, serving  # noqa: E402
from image_files import unpacked  # noqa: E402

PICTURES = ROOT / "docs" / "images"
LABELER = "simulated"
WIDTH = 1366
SCALE = 2
MARGIN = 16
LAST_ANSWERS = 4
PATIENCE_MS = 300_000
# Charts, the map and a page's late parts give no sign when they are drawn.
SETTLING_MS = 3000


def read_truth(file: Path) -> dict[str, str]:
    with file.open(encoding="utf-8", newline="") as stream:
        return {row["item"]: row["label"] for row in csv.DictReader(stream)}


def simulate(path: Path, truth: dict[str, str], queued: int, audited: int) -> None:
    """Label as the tutorial's Python block does."""
    project = Project.open(path, annotator=LABELER)
    for _ in range(queued // 10):
        project.label({entry.item: truth[entry.item] for entry in project.queue(10)})
    project.label({item: truth[item] for item in project.audit(audited)})


@contextmanager
def app(browser: Browser, project: Path) -> Iterator[Page]:
    with (
        serving(SERVE.format(name=project.name), project.parent) as (url, _),
        browser.new_context(base_url=url, device_scale_factor=SCALE) as context,
    ):
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


def visit(page: Page, address: str, height: int, ready: Locator) -> None:
    page.set_viewport_size({"width": WIDTH, "height": height})
    page.goto(address)
    ready.first.wait_for()


def settle(page: Page) -> None:
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning", timeout=PATIENCE_MS)
    page.wait_for_timeout(SETTLING_MS)


def save(page: Page, name: str, first: Locator | None = None, last: Locator | None = None) -> None:
    """Save the window, or the part of it down to `last`. With `first`, save only what lies between the two."""
    settle(page)
    picture = Image.open(io.BytesIO(page.screenshot()))
    left, top, right, bottom = (0, 0, *picture.size)
    if last:
        bottom = edges_of(last)[3]
    if first and last:
        left, top, _, _ = edges_of(first)
        right = edges_of(last)[2]
    picture.crop((left, top, right, bottom)).save(PICTURES / f"{name}.webp", quality=85, method=6)
    print(name, flush=True)


def edges_of(part: Locator) -> list[int]:
    """Return its left, top, right and bottom in the picture, with a margin."""
    box = part.bounding_box()
    assert box, f"{part} is not on the page"
    edges = (box["x"] - MARGIN, box["y"] - MARGIN, box["x"] + box["width"] + MARGIN, box["y"] + box["height"] + MARGIN)
    return [round(SCALE * edge) for edge in edges]


def label_up_to_a_failure(page: Page, project: Project, truth: dict[str, str]) -> None:
    """Fill the list of last answers, and stop at a confident failure for which the right class is suggested."""
    for answered in itertools.count():
        settle(page)
        item = str(page.locator(IMAGE).get_attribute("data-item"))
        row = project.table().loc[item]
        is_shown = answered >= LAST_ANSWERS and not page.locator(".fr-auditing").count()
        if is_shown and row["confidence"] > 0.5 and row["suggested"] == truth[item] != row["predicted"]:
            return
        page.keyboard.type(f"/{truth[item]}\n", delay=20)
        expect(page.locator(IMAGE)).not_to_have_attribute("data-item", item)


def tutorial_pictures(browser: Browser, work: Path) -> None:
    path = work / "failrank-demo"
    create_demo(path, no_progress)
    compute_map(ProjectFolder(path), "umap", no_progress)
    # Opening the Label page draws an audit, which would change the figures that the tutorial quotes.
    with app(browser, shutil.copytree(path, work / "untouched" / path.name)) as page:
        visit(page, "/", 690, page.locator(IMAGE))
        save(page, "demo-label")
    simulate(path, read_truth(path / "fashion-mnist" / "truth.csv"), queued=200, audited=100)
    Project.open(path).report()
    with app(browser, path) as page:
        under_group = page.get_by_role("button", name="Queue more like it").first
        visit(page, "/report?view=Failure+groups", 1000, under_group)
        save(page, "demo-report", last=under_group)
        visit(page, "/map?map=large&outcome=wrong&colour=label", 645, page.locator("img[data-tile]"))
        save(page, "demo-map")
        Project.open(path).retrain()
        chart = page.get_by_test_id("stPlotlyChart").filter(has_text="Sandal")
        visit(page, "/retrain", 1500, chart)
        save(page, "demo-retrain", page.get_by_role("heading", name="Accuracy by class"), chart)


def readme_pictures(browser: Browser, data: Path, work: Path) -> None:
    photos = unpacked(data, "grocery", work)
    shutil.copyfile(photos / "LICENSE", PICTURES / "LICENSE-groceries")
    truth = read_truth(photos / "truth.csv")
    with np.load(data / "pools" / "grocery.npz") as arrays:
        order = np.argsort(arrays["names"])
        classes = [str(name) for name in arrays["classes"]]
        probs = softmax(arrays["logits_a"][order].astype(np.float32), axis=1)
        embeddings = arrays["embeddings"][order].astype(np.float32)
    project = Project.create(work / "groceries", photos / "pool", probs=probs, embeddings=embeddings, classes=classes)
    simulate(project.path, truth, queued=200, audited=50)
    with app(browser, project.path) as page:
        visit(page, "/", 700, page.locator(IMAGE))
        label_up_to_a_failure(page, project, truth)
        save(page, "groceries-label")
    path = Project.create(work / "shop", photos / "pool", embeddings=embeddings, classes=classes).path
    simulate(path, truth, queued=160, audited=40)
    with app(browser, path) as page:
        visit(page, "/?view=sheets", 700, page.locator("img[data-tile]"))
        save(page, "groceries-sheet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder with grocery.tar.xz and pools/grocery.npz")
    data = parser.parse_args().data
    os.environ["LOGNAME"] = LABELER  # The app shows the login name as the labeler's.
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work, chromium(flags=["--font-render-hinting=none"]) as browser:
        tutorial_pictures(browser, Path(work))
        if data:
            readme_pictures(browser, data, Path(work))


if __name__ == "__main__":
    main()
