"""In a project without a model, every method and every command works, or says what it needs."""

import inspect
import json
import re
import shutil
from dataclasses import asdict, is_dataclass

import numpy as np
import pytest

from failrank import FailrankError, Project
from failrank.cli import main
from failrank.cli.arguments import build_parser
from pools import CLASSES, blind_spot_pool, write_images

POOL = blind_spot_pool(60)
NAMES = [f"{row:02}.png" for row in range(60)]
TRUTH = {name: CLASSES[code] for name, code in zip(NAMES, POOL.truth, strict=True)}
STAGES = ("no classes", "no labels", "labels")

# These have no project to begin with, run until they are stopped, or load a network, which other tests do.
LEFT_OUT = {
    "create",
    "open",
    "init",
    "demo",
    "serve",
    "verify",
    "embed",
    "add_model",
    "prepare_search",
    "prepare-search",
}
# By parameter, for those without a default.
VALUES = {
    "n": 3,
    "item": NAMES[0],
    "items": NAMES[:2],
    "tag": "night",
    "text": "night",
    "name": "ant",
    "old": "ant",
    "new": "emmet",
    "classes": ["ant", "bee"],
    "into": "insect",
    "labels": {NAMES[0]: None},
    "version": 0,
    "probs": POOL.probs,
    "run": 1,
    "decisions": {},
    "file": "labels.csv",
    "path": "out",
}
ARGUMENTS = {
    "add_class": {"name": "fox"},
    "add_version": {"probs": POOL.probs, "classes": CLASSES},
    "attach": {"metadata": "metadata.csv"},
    "import_labels": {"add_classes": True},
    "retrain": {"steps": 2},
}
WORDS = {
    "add-version": "--probs probs.npy --classes classes.txt",
    "arrays": "--embeddings p/out.npy",
    "attach": "--metadata metadata.csv",
    "export": "out.csv",
    "export-model": "out",
    "import": "labels.csv --add-classes",
    "retrain": "--steps 2",
    "search": "night",
    "version": "0",
}
NEEDS = {
    "certify generate mutation_score mutation-score": "needs a model that runs on images, and none is in use: add one",
    "check": "has only one version; run `failrank add-version` or `failrank retrain`",
    "compare": r"needs a model's predictions, and no model is in use: .*\(retrain --promote\)",
    "complete_version": "version 0 is no model; .*add-version",
    "delete_run": "has no run 1",
    "delete_version": "can only be hidden",
    "export_model export-model": "failrank embed",
    "forget_model": "has no further model",
    "hide_version": "is in use",
    "probabilities": "reading probabilities needs a model",
    "promote": "has no retrained version yet",
    "roll_back rollback": "has no promotion",
    "search": "search by text is off; `failrank prepare-search",
    "simulate": "needs a model to start from",
}
NEEDS_LABELS = {
    "sheet": "first label images from the queue",
    "accuracy_curve curve estimate": "The classifier has learned no class yet.*Label some from the queue",
    "report retrain": "labels in two classes for a classifier to learn from; label some images from the queue",
}
NEEDS_CLASSES = {"describe_class merge_classes remove_class rename_class": "there is no class named 'ant'"}


@pytest.fixture(scope="module", params=STAGES)
def stage(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("stage")
    images = write_images(
        root / "images", dict(zip(NAMES, np.random.default_rng(0).integers(256, size=(60, 3)), strict=True))
    )
    np.save(root / "probs.npy", POOL.probs)
    (root / "classes.txt").write_text("\n".join(CLASSES))
    (root / "labels.csv").write_text(f"item,label\n{NAMES[0]},{TRUTH[NAMES[0]]}\n")
    (root / "metadata.csv").write_text(f"item,camera\n{NAMES[0]},left\n")
    classes = None if request.param == "no classes" else CLASSES
    project = Project.create(root / "first", images=images, embeddings=POOL.embeddings, classes=classes)
    if request.param == "labels":
        project.label({entry.item: TRUTH[entry.item] for entry in project.queue(20)})
        project.label({item: TRUTH[item] for item in project.audit(15)})
    tables = [NEEDS, NEEDS_LABELS, NEEDS_CLASSES][: len(STAGES) - STAGES.index(request.param)]
    return root, {name: text for table in tables for names, text in table.items() for name in names.split()}


def faults_of(name, said, has_failed, needs):
    if name in needs and not (has_failed and re.search(needs[name], said)):
        return [f"{name} should say {needs[name]!r}, and said: {said}"]
    if (has_failed and name not in needs) or re.search(r"\bnan\b|no prediction|stored probabilities", said, re.I):
        return [f"{name}: {said}"]
    return []


def fresh_copy(root):
    shutil.rmtree(root / "p", ignore_errors=True)
    return shutil.copytree(root / "first", root / "p")


def plain(value):
    if is_dataclass(value):
        return asdict(value)
    return value.to_csv() if hasattr(value, "to_csv") else str(value)


def test_every_method(stage, monkeypatch):
    root, needs = stage
    monkeypatch.chdir(root)
    faults = []
    for name in sorted({name for name in dir(Project) if name[0] != "_"} - LEFT_OUT):
        try:
            result = getattr(Project.open(fresh_copy(root)), name)
            if callable(result):
                parameters = inspect.signature(result).parameters.values()
                given = {each.name: VALUES[each.name] for each in parameters if each.default is each.empty}
                result = result(**given | ARGUMENTS.get(name, {}))
            faults += faults_of(name, json.dumps(result, default=plain), False, needs)
        except FailrankError as error:
            faults += faults_of(name, str(error), True, needs)
    assert not faults


def test_every_command(stage, monkeypatch, capsys):
    root, needs = stage
    monkeypatch.chdir(root)
    parser = build_parser()
    monkeypatch.setattr("failrank.cli.arguments.build_parser", lambda: parser)
    faults = []
    for name in sorted(parser._subparsers._group_actions[0].choices.keys() - LEFT_OUT):
        fresh_copy(root)
        code = main([name, "p", *WORDS.get(name, "").split()])
        faults += faults_of(name, "".join(capsys.readouterr()), code != 0, needs)
    assert not faults
