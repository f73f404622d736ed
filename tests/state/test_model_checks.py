"""Known labels expose a wrong class order or normalisation, and a model that is only weak raises no alarm."""

import base64
import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from streamlit.testing.v1 import AppTest
from torch import nn

from blind_task import CLASSES, SIDE
from failrank import FailrankError, Project
from failrank.models.label_signs import class_order_warning
from failrank.models.loaded import Loaded
from failrank.records import no_progress
from failrank.state.model_checks import MODEL_CHECK, inspect_model, inspect_new_model, model_warnings
from failrank.workspace import Workspace
from pools import write_images

SAMPLE = [Image.new("RGB", (4, 4))]
NAMES = ["dog", "ant", "eel", "cat", "bee"]
TRUTH = np.arange(600) % 5


def scores(called, strength=3.0):
    """For a model that usually answers `called[c]` to class c."""
    noise = np.random.default_rng(0).normal(size=(len(TRUTH), 5))
    return softmax(strength * np.eye(5)[np.array(called)[TRUTH]] + noise, axis=1)


def warnings_for(tmp_path, probs, rows, source="imported"):
    workspace = Workspace(Project.create(tmp_path / "project", probs=probs, classes=NAMES).path)
    workspace.log.record({int(row): TRUTH[row] for row in rows}, source)
    return model_warnings(workspace.folder, workspace.log.answers().codes)


@pytest.mark.parametrize(
    ("called", "message"),
    [
        ([3, 0, 4, 2, 1], "if its classes are in sorted order."),
        ([1, 2, 3, 4, 0], "with the last name first"),
        ([0, 3, 2, 1, 4], "swaps ant and cat."),
        ([1, 2, 0, 3, 4], "takes dog for ant, takes ant for eel, takes eel for dog"),
        ([2, 2, 2, 2, 2], "little better than guessing"),
    ],
)
def test_fair_labels_name_the_fault(tmp_path, called, message):
    (warning,) = warnings_for(tmp_path, scores(called), range(60))
    assert message in warning


@pytest.mark.parametrize("called", [[0, 1, 2, 3, 4], [0, 1, 2, 3, 0], [1, 1, 3, 3, 4]])
@pytest.mark.parametrize("labeled", ["some", "failures", "one class"])
def test_a_sound_or_starved_model_raises_no_alarm(tmp_path, called, labeled):
    probs = scores(called, 2.0)
    rows = {"some": np.arange(600) < 100, "failures": probs.argmax(axis=1) != TRUTH, "one class": TRUTH == 4}[labeled]
    assert warnings_for(tmp_path, probs, np.flatnonzero(rows)) == []


@pytest.mark.parametrize("source", ["hunted", "imported"])
def test_failures_between_two_look_alikes_are_not_taken_for_a_swap(tmp_path, source):
    probs = softmax(np.log(scores(range(5), 6.0)) + 5 * np.outer(TRUTH == 0, np.eye(5)[1]), axis=1)
    probs = softmax(np.log(probs) + 5 * np.outer(TRUTH == 1, np.eye(5)[0]), axis=1)
    failures = np.flatnonzero(probs.argmax(axis=1) != TRUTH)
    assert "swaps dog and ant" in class_order_warning(TRUTH[failures], probs[failures].argmax(axis=1), NAMES, "labels")
    assert warnings_for(tmp_path, probs, failures, source) == []


def test_an_order_is_found_with_one_label_a_class():
    classes = [f"class {index}" for index in range(200)]
    outputs = {name: output for output, name in enumerate(sorted(classes))}
    truth = np.arange(0, 200, 5)
    predicted = np.array([outputs[classes[code]] for code in truth])
    assert "100% if its classes are in sorted order" in class_order_warning(truth, predicted, classes, "labels")


def test_the_quick_check_leaves_torch_alone(project, pool):
    project.label(pool.true_labels(range(50)))
    script = (
        "import pathlib, sys; from failrank.ui.project.model_view import Workspace;"
        "w = Workspace(pathlib.Path(sys.argv[1]));"
        "print(w.model_warnings(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, project.path], text=True).strip() == "[] False"


COLOURS = np.array([[60, 110, 150], [100, 150, 190], [140, 190, 230]])


class Nearest(nn.Module):
    """Knows three colours, as they were after its training's preprocessing."""

    def __init__(self, known):
        super().__init__()
        self.known = known

    def forward(self, images):
        return -(images.mean(dim=(2, 3))[:, None] - images.new_tensor(self.known.copy())).square().sum(dim=2)


@pytest.mark.parametrize(
    ("known", "advice"),
    [
        (COLOURS / 255, None),
        ((COLOURS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], "--mean 0.485 0.456 0.406 --std 0.229"),
        (COLOURS / 127.5 - 1, "(--mean 0.5 --std 0.5)."),
        (COLOURS[:, ::-1] - [103.939, 116.779, 123.68], "(--scale 255 --mean 103.939 116.779 123.68) and its channels"),
        (COLOURS * 1.0, "(--scale 255)."),
    ],
)
def test_the_normalisation_that_the_model_was_trained_with_is_named(tmp_path, known, advice):
    root = write_images(tmp_path, {f"{code}-{i}.png": COLOURS[code] + i - 10 for code in range(3) for i in range(20)})
    labels = {file.name: int(file.name[0]) for file in root.iterdir()}
    classifier = Loaded("net", Nearest(known)).classifier((4, 4), None, None)
    found = inspect_new_model(classifier, list("abc"), root, SAMPLE, labels, None, no_progress)["warnings"]
    assert [advice in warning and "but 100%" in warning for warning in found] == [True] * bool(advice)


def test_class_folders_expose_bgr_or_an_order(task_original):
    def check(module, classes):
        classifier, root = Loaded("net", module).classifier((SIDE, SIDE), None, None), task_original.root
        found = inspect_new_model(classifier, classes, root / "pool", SAMPLE, {}, root / "holdout", no_progress)
        return " ".join(found["warnings"])

    assert check(task_original.module(), CLASSES) == ""
    assert "swaps g and r" in check(task_original.module(), ["g", "r", "b"])
    assert "but 100% with its channels in BGR order (--bgr)" in check(Nearest(np.eye(3)[::-1]), CLASSES)


def show(path):
    from failrank.ui.project.model_view import show_model_view
    from failrank.workspace import Workspace

    show_model_view(Workspace(path))


def page_text(path):
    page = AppTest.from_function(show, args=[path], default_timeout=30).run()
    assert not page.exception
    return " ".join(element.proto.body for element in page.get("html")), [button.label for button in page.button]


def test_the_page_shows_what_the_model_sees(task):
    with (task.root / "model.py").open("a") as source:
        source.write("def grey():\n    import torch\n    torch.manual_seed(0)\n")
        source.write("    return torch.jit.script(nn.Sequential(nn.Flatten(), nn.Linear(36, 3)))\n")
    project = task.project(model=f"{task.root / 'model.py'}:grey", size=6, mean=0.25, std=0.5)
    folder = Workspace(project.path).folder
    assert "6×6 px, greyscale" in page_text(project.path)[0]

    MODEL_CHECK.put(folder, inspection := inspect_model(folder, no_progress))
    original, seen = (Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))) for uri in inspection["pictures"][0])
    expected = np.array(original.resize((6, 6), Image.Resampling.BILINEAR).convert("L"), float)
    assert np.array(seen)[..., 0] == pytest.approx(expected, abs=1)

    (task.root / "model.py").unlink()
    text, buttons = page_text(project.path)
    for words in ("6×6 px, greyscale", "minus 0.25, divided by 0.5", "TorchScript hides", "model.py is gone"):
        assert words in text
    assert buttons == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm2d(3)])
def test_a_trace_made_in_training_mode_is_refused(tmp_path, images, layer):
    model = nn.Sequential(layer, nn.AdaptiveAvgPool2d(1), nn.Flatten()).train()
    torch.jit.trace(model, torch.rand(2, 3, 8, 8), check_trace=False).save(tmp_path / "model.pt")
    with pytest.raises(FailrankError, match="traced in training mode"):
        Project.create(tmp_path / "project", images, tmp_path / "model.pt", encoder="none")
