"""`failrank certify` on CIFAR-10 images, beside an earlier commit's on the same images, and on the demo.

    python benchmarks/certifying.py DATA

Each figure is a fresh command's, so it includes importing torch, reading the model and the attack.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from cifar_project import CLASSES

from failrank.records import no_progress
from failrank.workflows.ingest.demo import create_demo
from pools import LIVE_ITEMS

REPOSITORY = Path(__file__).resolve().parents[1]
RELEASE = "358a7e1"


def run(code: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "failrank", *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}, cwd=code, text=True)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def certify(title: str, code: Path, project: Path, norm: str, *arguments: object) -> None:
    cpu = cpu_seconds()
    wall = time.monotonic()
    images = json.loads(run(code, "certify", project, "--norm", norm, "--json", *arguments))["images"]
    scale, unit = (255, "/255") if norm == "linf" else (1, "")
    radius = scale * median(image["radius"] for image in images)
    attack = scale * median(image["attack"] for image in images if image["attack"] is not None)
    print(
        f"{title}, {norm}, {len(images)} image(s): median radius {radius:.4f}{unit}, attack {attack:.4f}{unit}, "
        f"{cpu_seconds() - cpu:.1f} CPU s, {time.monotonic() - wall:.1f} s",
        flush=True,
    )


def write_pool(data: Path, folder: Path, count: int) -> list[str]:
    """The live pool's first images."""
    with np.load(data / "pools" / "cifar10.npz") as arrays:
        names = arrays["names"][-LIVE_ITEMS:][:count]
    items = {str(name): f"{row:05}.jpg" for row, name in enumerate(names)}
    folder.mkdir()
    with tarfile.open(data / "cifar10.tar.xz") as archive:
        for member in archive:
            if (item := items.get(member.name.removeprefix("cifar10/"))) and (stream := archive.extractfile(member)):
                (folder / item).write_bytes(stream.read())
    return list(items.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices="abc", default="a")
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--baseline", default=RELEASE, help="a commit")
    parser.add_argument("--baseline-images", type=int, default=1)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        source = subprocess.check_output(["git", "archive", options.baseline, "core"], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(work, filter="data")
        items = write_pool(options.data, work / "pool", options.images)
        (work / "classes.txt").write_text("\n".join(CLASSES))
        model = f"{options.data.resolve() / 'models' / 'small_cnn.py'}:cifar_{options.model}"
        recipe = ["--images", work / "pool", "--model", model, "--classes", work / "classes.txt", "--encoder", "none"]
        for title, code, chosen in (
            ("now", REPOSITORY / "core", items),
            (options.baseline, work / "core", items[: options.baseline_images]),
        ):
            project = Path(tempfile.mkdtemp(dir=work)) / "project"
            run(code, "init", project, *recipe)
            for item in chosen:
                certify(f"CIFAR-10 {options.model}, {item}, {title}", code, project, "linf", "--items", item)
        create_demo(work / "demo", no_progress)
        for norm in ("linf", "l2"):
            certify("The demo", REPOSITORY / "core", work / "demo", norm)


if __name__ == "__main__":
    main()
