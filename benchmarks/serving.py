"""Large pools in the real server and Chromium: key press to next image while a job runs, the map, and memory."""

import os
import re
import shutil
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from browsing import IMAGE, PRESSES, chromium, press_keys, recording_page, serving, stored_keys
from large_pools import folders, hunt, large_project
from playwright.sync_api import Browser, Page

# Items, classes, and whether the items have photos.
POOLS = ((100_000, 10, True), (1_000_000, 10, False), (200_000, 1000, False))
LABELS_BEFORE = 1000
MAX_MS = 50
MAX_GIGABYTES = 4


@dataclass(frozen=True)
class MapTimes:
    laid_out: float
    drawn: float
    lassoed: float


def link_photos(data: Path, root: Path, items: int) -> Path:
    """Links to 100 photos, named by row. They have nothing to do with the rows' embeddings."""
    if not (root / f"{items - 1:07}.jpg").exists():
        with tarfile.open(data / "photos.tar.xz") as archive:
            archive.extractall(originals := root.with_name("originals"), filter="data")
        photos = sorted(path for path in originals.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        for row in range(items):
            os.link(photos[row % len(photos)], root / f"{row:07}.jpg")
    return root


def peak_gigabytes(pid: int) -> float:
    """Resident, with the pages of mapped files. Linux only."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def use_map(page: Page, url: str, started: float) -> MapTimes:
    page.goto(f"{url}/map")
    page.wait_for_selector(".js-plotly-plot")
    laid_out = time.monotonic() - started
    start = time.monotonic()
    page.reload()
    box = page.wait_for_selector(".js-plotly-plot .nsewdrag").bounding_box()  # type: ignore[union-attr]
    drawn = time.monotonic() - start
    assert box is not None
    page.wait_for_selector(".fr-tip", state="attached")
    corners = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x in (0.05, 0.6) for y in (0.05, 0.95)]
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in (corners[1], corners[3], corners[2]):
        page.mouse.move(*corner, steps=10)
    start = time.monotonic()
    page.mouse.up()
    page.wait_for_selector(".fr-grid img")
    return MapTimes(laid_out, drawn, time.monotonic() - start)


def measure(browser: Browser, project: Path, title: str, has_photos: bool) -> bool:
    """Print one row, and return whether it meets the targets. The job is the map's layout."""
    for layout in project.glob("cache/*-umap-*"):
        layout.unlink()
    page = recording_page(browser)
    started = time.monotonic()
    with serving(f"failrank serve {project.name} --port {{port}} --no-browser", project.parent) as (url, pid):
        page.goto(url)
        page.wait_for_selector(IMAGE)
        first_image = time.monotonic() - started
        burst = press_keys(page)
        if not any(job.status() != psutil.STATUS_ZOMBIE for job in psutil.Process(pid).children()):
            sys.exit("The job ended before the key presses did.")
        right = burst.right(stored_keys(project))
        times = use_map(page, url, started)
        memory = peak_gigabytes(pid)
    page.close()
    keys = f"{first_image:.1f} s | {right} of {PRESSES} | {burst.median_ms:.0f} ms | {burst.p95_ms:.0f} ms"
    on_map = f"{times.laid_out:.0f} s | {times.drawn:.1f} s | {times.lassoed:.1f} s"
    print(f"| {title} | {keys} | {on_map} | {memory:.2f} GB |", flush=True)
    return right == PRESSES and memory <= MAX_GIGABYTES and (burst.p95_ms <= MAX_MS or not has_photos)


def main() -> None:
    print(
        "| Pool | Start to first image | Presses on the right image | Key to next image, median | p95 "
        "| Start to first map | Opening the map | Lasso to gallery | Peak memory |\n|" + "---|" * 9
    )
    met = True
    with folders(__doc__) as (data, work), chromium() as browser:
        for items, classes, has_photos in POOLS:
            images = link_photos(data, work / "photos" / "links", items) if has_photos else None
            with large_project(data, work, items, classes, images) as (project, truth):
                hunt(project, truth, LABELS_BEFORE, 500)
                title = f"{items:,} {'photos' if has_photos else 'rows'}, {classes:,} classes"
                met &= measure(browser, project.path, title, has_photos)
    if not met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
