"""Loads each export in the peer's own library, and imports what that library writes. Exits with an error on a miss.

The peers' requirements conflict, so each has an environment of its own, in which this script runs again.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit
from xml.sax.saxutils import quoteattr

CLASSES = ["=1+1", "<b>", "007", "T-shirt/top", "猫 café"]
ITEMS = ["=2.png", "a/1.png", "b/1.png", "c/1.png", "x.y.jpg", "é 猫/+ # % &.png", "unlabeled.png"]
LABELS = dict(zip(ITEMS, ["=1+1", "T-shirt/top", "T-shirt/top", "007", "<b>", "猫 café"], strict=False))
# What a peer is documented to see in place of the class.
IN_FOLDERS = {"<b>": "%3Cb%3E", "T-shirt/top": "T-shirt%2Ftop"}
IN_CSV = {"=1+1": "'=1+1"}

EXPORTS = {
    "out/labels.parquet": "parquet",
    "out/labels.jsonl": "jsonl",
    "out/folders": "folders",
    "out/hf-csv": "hf-csv",
    "out/hf-jsonl": "hf-jsonl",
    "out/hf.parquet": "hf-parquet",
    "out/labels.json": "fiftyone",
    "out/fiftyone": "fiftyone",
    "out/cvat.zip": "cvat",
    "out/tasks.json": "label-studio",
    "photos/metadata.jsonl": "hf-jsonl",
}
QUIET = {"DO_NOT_TRACK": "1", "FIFTYONE_DO_NOT_TRACK": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}

# An export's name, and whether the peer read it right. A peer also writes files of its own into `theirs/`.
Checks = Iterator[tuple[str, bool]]


def agrees(home: Path, pairs: list[tuple[Any, str]], spelled: dict[str, str] | None = None) -> bool:
    """Whether the peer has each labeled image, by its path or its bytes, with its class, and nothing else."""

    def digest(image: Any) -> bytes:
        return hashlib.sha256(image if isinstance(image, bytes) else Path(image).read_bytes()).digest()

    expected = [(digest(home / "photos" / item), (spelled or {}).get(name, name)) for item, name in LABELS.items()]
    return sorted((digest(image), label) for image, label in pairs) == sorted(expected)


def with_datasets(home: Path) -> Checks:
    datasets = import_module("datasets")

    def load(kind: str, **where: Path) -> Any:
        places = {key: str(path) for key, path in where.items()}
        return datasets.load_dataset(kind, split="train", cache_dir=str(home / "cache"), **places)

    def pairs(dataset: Any) -> list[tuple[Any, str]]:
        name_of = getattr(dataset.features["label"], "int2str", str)
        rows = dataset.cast_column("image", datasets.Image(decode=False))
        return [(row["image"]["bytes"] or row["image"]["path"], name_of(row["label"])) for row in rows]

    for name, spelled in (("out/folders", IN_FOLDERS), ("out/hf-csv", IN_CSV), ("out/hf-jsonl", {}), ("photos", {})):
        yield name, agrees(home, pairs(load("imagefolder", data_dir=home / name)), spelled)
    embedded = load("parquet", data_files=home / "out/hf.parquet")
    yield "out/hf.parquet", agrees(home, pairs(embedded)) and embedded[0]["image"].size == (16, 16)
    for kind, name in (("parquet", "out/labels.parquet"), ("json", "out/labels.jsonl")):
        yield name, {row["item"]: row["label"] for row in load(kind, data_files=home / name)} == LABELS

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=CLASSES[::-1]))
    images = [{"bytes": (home / "photos" / item).read_bytes(), "path": Path(item).name} for item in LABELS]
    own = datasets.Dataset.from_dict({"image": images, "label": list(LABELS.values())}, features)
    own.to_parquet(home / "theirs/embedded.parquet")
    table = datasets.Dataset.from_dict({"file_name": list(LABELS), "label": list(LABELS.values())})
    table.to_csv(home / "theirs/metadata.csv")
    table.to_json(home / "theirs/metadata.jsonl")


def with_fiftyone(home: Path) -> Checks:
    fo = import_module("fiftyone")
    listed = fo.types.FiftyOneImageClassificationDataset
    tree = fo.types.ImageClassificationDirectoryTree

    def pairs(kind: Any, **where: Path) -> list[tuple[Any, str]]:
        dataset = fo.Dataset.from_dir(dataset_type=kind, **{key: str(path) for key, path in where.items()})
        return [(sample.filepath, sample.ground_truth.label) for sample in dataset]

    alone = pairs(listed, data_path=home / "photos", labels_path=home / "out/labels.json")
    yield "out/labels.json", agrees(home, alone)
    yield "out/fiftyone", agrees(home, pairs(listed, dataset_dir=home / "out/fiftyone"))
    yield "out/folders", agrees(home, pairs(tree, dataset_dir=home / "out/folders"), IN_FOLDERS)

    own = fo.Dataset()
    for item in ITEMS:
        label = fo.Classification(label=LABELS[item], confidence=0.5) if item in LABELS else None
        own.add_sample(fo.Sample(str(home / "photos" / item), truth=label))
    theirs = home / "theirs"
    own.export(str(theirs / "dataset"), listed, label_field="truth", classes=CLASSES[::-1])
    own.export(str(theirs / "tree"), tree, label_field="truth")
    only_labels = {"dataset_type": listed, "label_field": "truth", "include_confidence": True}
    own.export(labels_path=str(theirs / "relative.json"), rel_dir=str(home / "photos"), **only_labels)
    own.export(labels_path=str(theirs / "absolute.json"), abs_paths=True, **only_labels)


def with_datumaro(home: Path) -> Checks:
    dm = import_module("datumaro")
    shutil.unpack_archive(home / "out/cvat.zip", home / "unpacked")

    def labeled(folder: Path, kind: str) -> list[tuple[Any, str]]:
        dataset = dm.Dataset.import_from(str(folder), kind)
        names = dataset.categories()[dm.AnnotationType.label]
        return [(item, names[item.annotations[0].label].name) for item in dataset]

    by_id = {item.id: name for item, name in labeled(home / "unpacked", "imagenet_txt")}
    yield "out/cvat.zip", by_id == {item.rpartition(".")[0]: name for item, name in LABELS.items()}
    in_folders = [(item.media.path, name) for item, name in labeled(home / "out/folders", "imagenet")]
    yield "out/folders", agrees(home, in_folders, IN_FOLDERS)

    classes = CLASSES[::-1]
    items = [
        dm.DatasetItem(
            item.rpartition(".")[0],
            media=dm.Image.from_file(str(home / "photos" / item)),
            annotations=[dm.Label(classes.index(LABELS[item]))] if item in LABELS else [],
        )
        for item in ITEMS
    ]
    for kind in ("imagenet", "imagenet_txt"):
        dm.Dataset.from_iterable(items, categories=classes).export(
            str(home / kind), kind, save_media=kind == "imagenet"
        )
        shutil.make_archive(str(home / "theirs" / kind), "zip", home / kind)


def with_label_studio(home: Path) -> Checks:
    def config(control: str) -> str:
        choices = "".join(f"<Choice value={quoteattr(name)}/>" for name in CLASSES)
        image = '<Image name="image" value="$image"/>'
        return f'<View>{image}<Choices name="{control}" toName="image">{choices}</Choices></View>'

    def convert(tasks: Path, control: str, kind: str, folder: Path) -> Path:
        converter = import_module("label_studio_sdk.converter").Converter(config(control), str(home))
        converter.convert(str(tasks), str(folder), kind, is_dir=False)
        return next(folder.iterdir())

    tasks = json.loads((home / "out/tasks.json").read_bytes())
    interface = import_module("label_studio_sdk.label_interface").LabelInterface(config("choice"))
    valid = all(interface.validate_annotation(task["annotations"][0]) for task in tasks)
    rows = json.loads(convert(home / "out/tasks.json", "choice", "JSON_MIN", home / "min").read_bytes())
    pairs = [(home / parse_qs(urlsplit(row["image"]).query)["d"][0], row["choice"]) for row in rows]
    yield "out/tasks.json", valid and agrees(home, pairs)

    for task in tasks:
        del task["data"]["item"]
        (annotation,) = task["annotations"]
        annotation["result"][0]["from_name"] = "animal"
        task["annotations"] += [annotation | {"completed_by": 2}, annotation | {"was_cancelled": True, "result": []}]
    (home / "renamed.json").write_text(json.dumps(tasks))
    for kind in ("JSON_MIN", "CSV", "TSV"):
        convert(home / "renamed.json", "animal", kind, home / kind).rename(home / "theirs" / kind.lower())


PEERS: dict[str, Callable[[Path], Checks]] = {
    "datasets": with_datasets,
    "fiftyone": with_fiftyone,
    "datumaro": with_datumaro,
    "label-studio-sdk": with_label_studio,
}


def check_peer(peer: str, python: str, home: Path) -> Checks:
    import numpy as np
    from PIL import Image

    from failrank import FailrankError, Project

    for position, item in enumerate(ITEMS):
        (home / "photos" / item).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (30 * position, 0, 0)).save(home / "photos" / item)
    probs = np.eye(len(CLASSES))[[0] * len(ITEMS)]
    project = Project.create(home / "project", home / "photos", probs=probs, classes=CLASSES, encoder="none")
    project.label(dict(LABELS))
    for name, format in EXPORTS.items():
        project.export_labels(home / name, format)
    (home / "theirs").mkdir()
    command = [python, __file__, "--inside", peer, str(home)]
    subprocess.run(command, env=os.environ | QUIET, stdout=sys.stderr, check=True)
    release, loaded = json.loads((home / "checks.json").read_bytes())
    yield from ((f"{peer} {release} loads {name}", right) for name, right in loaded)
    for file in sorted((home / "theirs").iterdir()):
        project.undo()
        try:
            project.import_labels(file)
        except FailrankError as error:
            print(error, file=sys.stderr)
        yield f"failrank imports {file.name} of {peer} {release}", project.labels() == LABELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", dest=peer, metavar="PYTHON", help=f"an interpreter that has {peer}")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = vars(parser.parse_args())
    if options["inside"]:
        peer = options["inside"][0]
        home = Path(options["inside"][1])
        (home / "checks.json").write_text(json.dumps([version(peer), list(PEERS[peer](home))]))
        return
    if not (chosen := [peer for peer in PEERS if options[peer]]):
        parser.error("name an interpreter for at least one peer")
    misses = 0
    for peer in chosen:
        with tempfile.TemporaryDirectory() as folder:
            for check, right in check_peer(peer, options[peer], Path(folder).resolve()):
                print(f"{'ok' if right else 'MISS':5}{check}", flush=True)
                misses += not right
    sys.exit(f"Misses: {misses}" if misses else 0)


if __name__ == "__main__":
    main()
