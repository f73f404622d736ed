"""The demo: the bundled Fashion-MNIST sample, unpacked to files and made into an ordinary project."""

import csv
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from failrank.bundle import ASSETS
from failrank.errors import FailrankError, cause_of
from failrank.formats.classes import read_classes
from failrank.records import Progress
from failrank.store.drafts import check_can_create
from failrank.store.folder import is_project
from failrank.store.settings import Settings
from failrank.workflows.ingest.creation import create_project
from failrank.workflows.ingest.request import Recipe

_BUNDLED = ASSETS / "demo"
_COPIED = ("model.py", "model.safetensors", "classes.txt", "LICENSE")
_DATA = "fashion-mnist"


def is_demo(settings: Settings) -> bool:
    """Every release has unpacked the demo's files to the same places inside its project."""
    places = (settings.images, settings.model and settings.model.location)
    return [place and place.relative for place in places] == [f"{_DATA}/pool", f"{_DATA}/model.py"]


def create_demo(path: Path, progress: Progress) -> None:
    """Make the demo project at `path`, unless a project is there already."""
    if is_project(path):
        return
    check_can_create(path)
    data = path / _DATA
    # Only an interrupted unpacking may be written over, never a user's own folder of that name.
    unfinished = data / ".unfinished"
    if data.exists() and not unfinished.exists():
        raise FailrankError("already exists; choose another folder for the demo", path=data)
    made = data if path.exists() else path
    try:
        data.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        _unpack(data, progress)
        recipe = Recipe(
            images=data / "pool",
            model=f"{data / 'model.py'}:load",
            embeddings=_BUNDLED / "embeddings.npz",
            classes=data / "classes.txt",
            train=data / "train",
            holdout=data / "holdout",
            truth=data / "truth.csv",
        )
        create_project(path, recipe, progress)
        unfinished.unlink()
    except OSError as error:
        raise FailrankError(f"cannot be written: {cause_of(error)}", path=data) from error
    finally:
        if not is_project(path):
            shutil.rmtree(made, ignore_errors=True)


def _unpack(data: Path, progress: Progress) -> None:
    for name in _COPIED:
        shutil.copyfile(_BUNDLED / name, data / name)
    classes = read_classes(data / "classes.txt")
    folders = [name.replace("/", "_") for name in classes]
    with np.load(_BUNDLED / "images.npz") as arrays:
        # The pool's file names must not give its classes away.
        files = {data / "pool" / f"{row:04}.png": image for row, image in enumerate(arrays["pool"])}
        truth = [(path.name, classes[label]) for path, label in zip(files, arrays["pool_labels"], strict=True)]
        for split in ("train", "holdout"):
            for row, (image, label) in enumerate(zip(arrays[split], arrays[f"{split}_labels"], strict=True)):
                files[data / split / folders[label] / f"{row:04}.png"] = image
    for folder in {path.parent for path in files}:
        folder.mkdir(parents=True, exist_ok=True)
    for done, (path, image) in enumerate(files.items(), start=1):
        Image.fromarray(image).save(path)
        if done % 200 == 0 or done == len(files):
            progress("Unpacking the demo", done, len(files))
    with (data / "truth.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("item", "label"), *truth])
