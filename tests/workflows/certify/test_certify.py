"""Certifying a project's images, from each kind of model, and the selector."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from blind_task import CLASSES, SIDE, as_tensor
from failrank import FailrankError, Project
from failrank.cli import main
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify import brackets as certifying
from failrank.workflows.certify.results import cached_certificates, curve

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def colours(tmp_path, images, model_file):
    """Its logits are ten times the mean colour, so "r/1.png", at (249, 10, 20), is 114.5 levels from blue."""
    return Project.create(tmp_path / "colours", images, f"{model_file}:load", classes=CLASSES, encoder="none")


def test_the_bracket_closes_on_a_distance_worked_by_hand(colours, capsys):
    assert main(["certify", str(colours.path), "--items", "r/1.png", "--json"]) == 0
    (entry,) = json.loads(capsys.readouterr().out)["images"]
    assert 0.97 * 114.5 < 255 * entry["radius"] < 114.5 < 255 * entry["attack"] < 1.02 * 114.5
    assert (entry["item"], entry["predicted"], entry["attacked"], entry["right"]) == ("r/1.png", "r", "b", None)
    assert colours.certify("r/1.png", norm="l2")["images"][0]["attack"] == pytest.approx(
        114.5 / 255 * 512**0.5, rel=0.02
    )
    verdicts = [colours.certify("r/1.png", epsilon=levels / 255)["images"][0] for levels in (114.45, 114.6)]
    assert [(each["verdict"], each["radius"] >= 114.45 / 255) for each in verdicts] == [
        ("holds", True),
        ("violated", False),
    ]
    assert main(["certify", str(colours.path), "-n", "1", "--noise", "gaussian"]) == 0
    assert "Not a proof" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["factory", "softmax", "pt2", "pt", "onnx"])
def test_each_kind_of_model_gets_the_same_radii_and_counterexamples_that_replay(task, kind):
    model, example, file = task.module(), torch.rand(2, 3, SIDE, SIDE), task.root / f"net.{kind}"
    if kind == "pt2":
        torch.export.save(torch.export.export(model, (example,)), file)
    elif kind == "pt":
        torch.jit.script(model).save(file)
    elif kind == "onnx":
        torch.onnx.export(nn.Sequential(model, nn.Softmax(1)).eval(), (example[:1],), file, dynamo=False)
    given = {"factory": f"{task.root / 'model.py'}:load", "softmax": nn.Sequential(model, nn.Softmax(1))}.get(
        kind, file
    )
    entries = task.project(model=given).certify(["000.png", "002.png"])["images"]
    assert [(entry["label"], entry["right"]) for entry in entries] == [("r", True), ("b", False)]
    for entry, image in zip(entries, as_tensor(task.pool[[0, 2]]), strict=True):
        point = torch.from_numpy(np.load(entry["counterexample"]))
        assert CLASSES[model(point[None]).argmax()] == entry["attacked"] != entry["predicted"]
        assert float((point - image).abs().max()) == pytest.approx(entry["attack"], abs=1e-6)
        assert 0.4 * entry["attack"] < entry["radius"] < entry["attack"]


def test_an_attack_that_the_real_model_does_not_confirm_is_not_reported(colours, monkeypatch):
    monkeypatch.setattr(certifying, "logits_of", lambda _, images: torch.tensor([[9.0, 0, 0]] * len(images)))
    (entry,) = colours.certify("r/1.png", epsilon=0.9)["images"]
    assert (entry["attack"], entry["counterexample"], entry["verdict"]) == (None, None, "unknown")


def test_versions_are_certified_on_the_same_images_and_the_result_moves_with_the_project(task):
    project = task.project()
    project.retrain(steps=80, learning_rate=0.02)
    result = project.certify(n=6, source="holdout", versions="all")
    old, new = result["images"][:6], result["images"][6:]
    assert [entry["item"] for entry in old] == [entry["item"] for entry in new]
    assert [each["certified"][0] for each in result["curves"]] == [
        np.mean([e["right"] for e in part]) for part in (old, new)
    ]
    assert result["curves"][0]["certified"][0] < result["curves"][1]["certified"][0]
    moved = Path(
        cached_certificates(ProjectFolder(shutil.copytree(project.path, task.root / "moved")))["images"][0]["input"]
    )
    assert (moved.is_relative_to(task.root / "moved"), moved.is_file()) == (True, True)


def test_certified_accuracy_by_hand():
    brackets = [(True, 1, 3), (None, 2, None), (False, 9, 9), (True, 0, 1)]
    found = curve(0, [dict(zip(("right", "radius", "attack"), each, strict=True)) for each in brackets])
    assert found == {
        "version": 0,
        "epsilon": [0, 1, 2, 3],
        "certified": [0.75, 0.5, 0.25, 0],
        "unbroken": [0.75, 0.5, 0.5, 0.25],
    }


def test_the_selector_puts_the_least_radius_first(colours):
    queue = colours.queue(12, "certified_radius")
    assert [entry.item[2] for entry in queue[:3]] == ["3"] * 3
    assert 0.9 * 108.5 < 1 / (queue[0].score - 1) - 1 < 108.5


def test_an_unsupported_model_is_named_at_once_and_left_out_of_a_comparison(task):
    (task.root / "gelu.py").write_text(
        "import torch\nfrom torch import nn\ndef load():\n torch.manual_seed(0)\n"
        " return nn.Sequential(nn.Flatten(), nn.Linear(432, 3), nn.GELU())"
    )
    project = task.project(model=f"{task.root / 'gelu.py'}:load", train=None)
    assert project.selectors()["certified_radius"].endswith("has an unsupported layer: gelu")
    folder = ProjectFolder(project.path)
    for _ in ("as recorded", "as a project of format 2 finds out"):
        assert project.certify(n=1, samples=1)["images"][0]["no_proof"].endswith("unsupported layer: gelu.")
        assert any("certified_radius" in note for note in project.compare("all", budget=2, passes=2)["notes"])
        folder._update_settings(replace(folder.settings, model=replace(folder.settings.model, lacks={})))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"items": ["nope.png"]}, "nope.png"),
        ({"n": 0}, "n: must be"),
        ({"norm": "l1"}, "one of linf, l2"),
        ({"epsilon": 2}, "such as 2/255"),
        ({"confidence": 99}, "confidence"),
        ({"sample": "fog"}, "one of uniform, gaussian, transformations"),
        ({"strength": 8}, "such as 8/255"),
        ({"sample": "transformations", "strength": 0.5}, "severity from 1 to 5"),
        ({"samples": 0}, "samples: must be"),
        ({"versions": [4]}, "no model version 4"),
        ({"source": "holdout"}, "needs the holdout"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(colours, arguments, message):
    with pytest.raises(FailrankError, match=message):
        colours.certify(**arguments)
