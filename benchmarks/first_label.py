"""Seconds from `failrank init --background` to a first label stored from Chromium, beside a plain `init`.

The pool is CIFAR-10's JPEG files, copied in turn to the size asked for. A number after each copy's last byte makes its
content its own. The model is CIFAR-10 model A, with the default encoder. A plain `init` is timed on a part of the
pool, and scaled to the whole. Exits with an error if the first label takes over a minute.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from browsing import chromium, serving
from playwright.sync_api import Page

from failrank import Project
from failrank.wording.common import duration

TARGET_SECONDS = 60
FILES_A_FOLDER = 10_000
# The first plain init may download the encoder. The other two tell loading the networks from the cost of an image.
PLAIN_SIZES = (10, 100, 1100)
# What the whole pool gets by default. Parts as small as those would get 224 px.
LARGE_POOL_SIDE = 98


def make_pool(data: Path, folder: Path, size: int) -> Path:
    """One that is already there is used again."""
    if not folder.exists():
        with tarfile.open(data / "cifar10.tar.xz") as archive:
            members = (archive.extractfile(member) for member in archive if member.name.endswith(".jpg"))
            originals = [member.read() for member in members if member]
        draft = folder.with_suffix(".draft")
        for number in range(size):
            part = draft / f"{number // FILES_A_FOLDER:03}"
            if number % FILES_A_FOLDER == 0:
                part.mkdir(parents=True, exist_ok=True)
            (part / f"{number:07}.jpg").write_bytes(originals[number % len(originals)] + str(number).encode())
        draft.rename(folder)
    return folder


def init(project: Path, images: Path, model: str, *flags: str) -> float:
    command = [sys.executable, "-m", "failrank", "init", project, "--images", images, "--model", model, "--json"]
    started = time.monotonic()
    finished = subprocess.run([*map(str, command), *flags], capture_output=True, text=True, check=False)
    if finished.returncode or json.loads(finished.stdout)["context"] != "encoder":
        sys.exit(finished.stderr)
    return time.monotonic() - started


def plain_init(pool: Path, model: str, scratch: Path) -> tuple[float, float]:
    """The seconds that any pool takes, and the images a second after that."""
    files = sorted((pool / "000").iterdir())
    seconds = []
    for size in PLAIN_SIZES:
        (part := scratch / f"images-{size}").mkdir()
        for file in files[:size]:
            shutil.copy(file, part)
        seconds.append(init(scratch / f"plain-{size}", part, model, "--encoder-size", str(LARGE_POOL_SIDE)))
    rate = (PLAIN_SIZES[2] - PLAIN_SIZES[1]) / (seconds[2] - seconds[1])
    return seconds[1] - PLAIN_SIZES[1] / rate, rate


def label_in_browser(page: Page, project: Project) -> float:
    """Serves the project, and returns the time at which a key press was on disk."""
    with serving(f"failrank serve {project.path.name} --port {{port}} --no-browser", project.path.parent) as (url, _):
        page.goto(url)
        page.wait_for_selector("img[data-item]", timeout=600_000)
        while not project.labels():
            page.keyboard.press("1")
            page.wait_for_timeout(200)
        return time.monotonic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data's folder")
    parser.add_argument("--images", type=int, default=1_000_000, help="the pool's size; each file takes a disk block")
    parser.add_argument("--work", type=Path, help="a folder that keeps the pool for the next run")
    parser.add_argument("--chromium", help="the browser's path")
    options = parser.parse_args()
    if options.images < 10 * max(PLAIN_SIZES):
        parser.error(f"--images must be at least {10 * max(PLAIN_SIZES)}")
    model = f"{options.data.resolve() / 'models' / 'small_cnn.py'}:cifar_a"
    with tempfile.TemporaryDirectory() as name, chromium(options.chromium) as browser:
        scratch = Path(name)
        pool = make_pool(options.data, (options.work or scratch).resolve() / f"pool-{options.images}", options.images)
        fixed, rate = plain_init(pool, model, scratch)
        page = browser.new_page()
        started = time.monotonic()
        returned = init(scratch / "staged", pool, model, "--background")
        project = Project.open(scratch / "staged")
        try:
            ready = len(project.items)
            labeled = label_in_browser(page, project) - started
        finally:
            project.pause_indexing()
    whole = duration(fixed + options.images / rate)
    print(f"{options.images:,} images, {os.cpu_count()} cores\n")
    print("| Command | Returns after | Images ready then | First label stored after |\n|---|---|---|---|")
    print(f"| `init --background` | {returned:.1f} s | {ready:,} | {labeled:.1f} s |")
    print(f"| `init`, scaled from {rate:.0f} images a second | {whole} | {options.images:,} | over {whole} |")
    if labeled > TARGET_SECONDS:
        sys.exit(f"The first label took over {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
