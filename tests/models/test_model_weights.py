"""A user's own weights load whole, however they were saved, or not at all."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch import nn

from blind_task import as_tensor
from failrank import FailrankError, Project
from failrank.models.loading import load_hub
from failrank.models.own_weights import OwnWeights
from failrank.store.settings import Settings


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Linear(5, 3))


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


class Hyperparameters(dict):
    pass


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


WANTED, OTHER = network(0).state_dict(), network(1).state_dict()
CHECKPOINTS = {
    "plain": WANTED,
    "parallel": torch.nn.DataParallel(network(0)).state_dict(),
    "compiled": under("module._orig_mod.", WANTED),
    "any prefix": under("classifier.", WANTED),
    "model": {"model": WANTED, "optimizer": {"state": {0: {"step": torch.ones(1)}}}, "best": torch.ones(1)},
    "model_state_dict": {"model_state_dict": under("module.", WANTED), "accuracy": np.float64(0.9)},
    "timm": {"state_dict": OTHER, "state_dict_ema": WANTED, "args": argparse.Namespace(data=Path("data"))},
    "averaged": {"model": OTHER, "model_ema": torch.optim.swa_utils.AveragedModel(network(0)).state_dict()},
    "lightning": {
        "state_dict": under("model.", WANTED) | {"criterion.weight": torch.ones(3)},
        "hyper_parameters": Hyperparameters(rate=0.1),
    },
    "lightning with an average": {"state_dict": under("model.", OTHER) | under("model_ema.module.", WANTED)},
    "no batch counts": {name: value for name, value in WANTED.items() if "num_batches" not in name},
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_weights_are_found_in_a_checkpoint(tmp_path, name):
    torch.save(CHECKPOINTS[name], tmp_path / "weights.pt")
    notes = []
    loaded = OwnWeights(tmp_path / "weights.pt", notes).load_into(network(2)).state_dict()
    assert all(loaded[key].equal(value) for key, value in WANTED.items())
    assert bool(notes) == (name in ("timm", "averaged", "lightning with an average"))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({name: value for name, value in WANTED.items() if name != "2.bias"}, r"missing 2\.bias$"),
        (WANTED | {"3.weight": torch.ones(1)}, r"unexpected 3\.weight$"),
        (WANTED | {"0.weight": torch.ones(5, 9)}, r"shaped 0\.weight \(5, 9\) for \(5, 4\)$"),
        (under("model.", WANTED) | {"head.weight": torch.ones(2, 3)}, r"missing 0\.weight.* unexpected model\.0"),
        (network(0), "holds no state dict"),
        ([1, 2], "holds no state dict"),
    ],
)
def test_weights_that_do_not_fit_are_named_and_none_is_loaded(tmp_path, saved, message):
    torch.save(saved, tmp_path / "weights.pt")
    module = network(1)
    with pytest.raises(FailrankError, match=rf"weights\.pt: .*{message}"):
        OwnWeights(tmp_path / "weights.pt", []).load_into(module)
    assert module[2].weight.equal(OTHER["2.weight"])


def test_nothing_in_a_checkpoint_is_run(tmp_path):
    saved = {"state_dict": WANTED, "extra": Touching(tmp_path / "mark")}
    torch.save(saved, tmp_path / "new.pt")
    torch.save(saved, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    assert OwnWeights(tmp_path / "new.pt", []).load_into(network(1))[0].weight.equal(WANTED["0.weight"])
    with pytest.raises(FailrankError, match=r"old\.pt: is not a file of plain weights"):
        OwnWeights(tmp_path / "old.pt", [])
    assert not (tmp_path / "mark").exists()


def test_a_factory_takes_weights_and_its_project_can_move(task, tmp_path):
    project = task.project(model=f"{task.root / 'model.py'}:build", weights=task.root / "model.safetensors", labels=0)
    doubt = 1 - task.module()(as_tensor(task.pool)).softmax(dim=1).max(dim=1).values
    shutil.rmtree(project.path / "cache")
    moved = task.root.rename(tmp_path / "moved")
    entry = Project.open(moved / "project").queue(1, "maxp")[0]
    assert (entry.item, entry.score) == (f"{doubt.argmax():03}.png", pytest.approx(doubt.max().item(), abs=1e-5))
    (moved / "model.safetensors").unlink()
    assert Project.open(moved / "project").selectors()["bald"].endswith("model.safetensors is gone")


@pytest.mark.parametrize("saved_by", ["save_pretrained", "state_dict"])
def test_a_hugging_face_model_takes_its_classes_from_the_weights(tmp_path, saved_by):
    def build(classes):
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        config = transformers.ViTConfig(**sizes, image_size=16, patch_size=8, num_labels=classes)
        return transformers.ViTForImageClassification(config).eval()

    build(7).save_pretrained(tmp_path / "base")
    transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "base")
    own, images = build(3), torch.rand(2, 3, 16, 16)
    own.save_pretrained(tmp_path)
    if saved_by == "state_dict":
        save_file(own.state_dict(), tmp_path / "model.safetensors")
    loaded = load_hub(str(tmp_path / "base"), OwnWeights(tmp_path / "model.safetensors", []))
    assert loaded.module.eval()(images).logits.allclose(own(images).logits)
    assert loaded.labels is None


def test_a_missing_extra_is_named(tmp_path, images, monkeypatch):
    for library in ("timm", "torchvision"):
        monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "repository").mkdir()
    (tmp_path / "repository/config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {}}))
    for spec in ("timm:resnet18", "timm/resnet18.a1_in1k", tmp_path / "repository", "torchvision:resnet18"):
        with pytest.raises(FailrankError, match=r"needs (timm|torchvision), .*\[vision\]"):
            Project.create(tmp_path / "project", images, spec, encoder="none")


@pytest.mark.parametrize(
    ("factory", "loadable", "kind"), [("load", True, "factory"), (None, True, "hub"), (None, False, "module")]
)
def test_settings_that_were_stored_without_a_kind_get_one(factory, loadable, kind):
    model = dict.fromkeys(["location", "size", "mean", "std"]) | {"name": "m", "factory": factory, "loadable": loadable}
    rest = dict.fromkeys(["id", "images", "context", "encoder", "encoder_side", "train", "holdout", "notes"])
    settings = Settings.from_values(rest | {"model": model}).model
    assert (settings.kind, settings.weights, settings.lacks) == (kind, None, {})
