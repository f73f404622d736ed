"""A real project of the CIFAR-10 live pool's image files, with a model's own training set and the holdout."""

import csv
import tarfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from failrank import Project
from pools import LIVE_ITEMS

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def cifar_tensors(root: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """The images in a project's "train" or "holdout" as floats in [0, 1], and their classes, shuffled."""
    files = sorted(root.glob("*/*.jpg"))
    files = [files[place] for place in np.random.default_rng(0).permutation(len(files))]
    pixels = torch.from_numpy(np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files]))
    return pixels.permute(0, 3, 1, 2).contiguous() / 255, torch.tensor([CLASSES.index(f.parent.name) for f in files])


def cifar_project(data: Path, model: str, work: Path) -> tuple[Project, dict[str, str]]:
    """The project, and its pool's truth. One that is already in `work` is opened."""
    with np.load(data / "pools" / "cifar10.npz") as arrays:
        names = arrays["names"][-LIVE_ITEMS:]
        embeddings = arrays["embeddings"][-LIVE_ITEMS:]
        truth = {f"{row:05}.jpg": CLASSES[code] for row, code in enumerate(arrays["truth"][-LIVE_ITEMS:])}
    folder = work / f"cifar-{model}"
    images = work / "cifar10"
    if (folder / "failrank.db").exists():
        return Project.open(folder), truth
    if not images.exists():
        with tarfile.open(data / "cifar10.tar.xz") as archive:
            archive.extractall(work, filter="data")
    links = {folder / "pool" / item: name for item, name in zip(truth, names, strict=True)}
    with np.load(data / "pools" / "cifar10_splits.npz") as splits:
        for part, key in (("train", f"train_{model}"), ("holdout", "holdout")):
            links |= {folder / part / Path(name).parent.name / f"{i}.jpg": name for i, name in enumerate(splits[key])}
    for link, name in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((images / name).resolve())
    with (folder / "truth.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("item", "label"), *truth.items()])
    project = Project.create(
        folder,
        images=folder / "pool",
        model=f"{data / 'models' / 'small_cnn.py'}:cifar_{model}",
        embeddings=embeddings.astype(np.float32),
        classes=CLASSES,
        train=folder / "train",
        holdout=folder / "holdout",
        truth=folder / "truth.csv",
    )
    return project, truth
