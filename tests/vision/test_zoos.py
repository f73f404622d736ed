"""timm's and torchvision's models give what their own libraries give. `make test-vision` runs these."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from failrank import FailrankError, Project
from failrank.state.model_spec import model_settings, prepare_model
from failrank.workflows.ingest.request import Recipe

timm = pytest.importorskip("timm", reason="needs the extra `vision`")
models = pytest.importorskip("torchvision.models", reason="needs the extra `vision`")

NOISE = np.random.default_rng(0).integers(256, size=(3, 9, 13, 3), dtype=np.uint8)
PHOTOS = [Image.fromarray(pixels).resize((330, 250)) for pixels in NOISE]


def check(tmp_path, spec, module, transform, weights=None):
    """Compares logits, since an untrained network's probabilities are all alike."""
    recipe = Recipe(model=spec, weights=weights)
    settings, classifier = prepare_model(model_settings(recipe, tmp_path), recipe, tmp_path, PHOTOS, [])
    found = classifier.run(classifier, torch.stack([classifier.prepare(photo) for photo in PHOTOS]))
    with torch.no_grad():
        expected = module.eval()(torch.stack([transform(photo) for photo in PHOTOS]))
    assert (found - expected).abs().max() < 1e-3 * expected.std(dim=0).max()
    assert settings.lacks == {}
    return classifier


def timm_transform(module):
    return timm.data.create_transform(**timm.data.resolve_model_data_config(module))


def settled(module):
    """With batch statistics, without which a deep untrained network gives every image the same scores."""
    with torch.no_grad():
        for layer in module.modules():
            layer.momentum = 1.0
        module.train()(torch.randn(2, 3, 96, 96))
    return module


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_timm_takes_its_classes_from_the_weights(tmp_path, name):
    module = timm.create_model(name, num_classes=4)
    torch.save({"state_dict": torch.nn.DataParallel(module).state_dict()}, tmp_path / "own.pth")
    assert check(tmp_path, f"timm:{name}", module, timm_transform(module), tmp_path / "own.pth").classes is None


def test_a_timm_repository_brings_its_preprocessing_and_classes(tmp_path):
    own = {"mean": (0.1, 0.2, 0.3), "crop_pct": 0.7, "input_size": (3, 64, 64)}
    module = timm.create_model("test_resnet", num_classes=2, pretrained_cfg_overlay=own)
    timm.models.save_for_hf(module, tmp_path / "repository", {"label_names": ["cat", "dog"]}, safe_serialization=True)
    assert check(tmp_path, tmp_path / "repository", module, timm_transform(module)).classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("mobilenet_v3_small", {"num_classes": 4}),
        ("mobilenet_v2.IMAGENET1K_V1", {}),
        ("squeezenet1_1", {"num_classes": 4}),
        ("googlenet", {"num_classes": 4, "aux_logits": False, "transform_input": True, "init_weights": False}),
    ],
)
def test_torchvision_uses_its_weights_transforms(tmp_path, spec, options):
    name, _, version = spec.partition(".")
    module, published = settled(models.get_model(name, **options)), models.get_model_weights(name)[version or "DEFAULT"]
    save_file(module.state_dict(), tmp_path / "own.safetensors")
    classifier = check(tmp_path, f"torchvision:{spec}", module, published.transforms(), tmp_path / "own.safetensors")
    assert (classifier.classes or [None])[0] == (None if options else "tench")


def test_torchvision_loads_its_published_weights(tmp_path, monkeypatch):
    module, published = models.squeezenet1_1(), models.SqueezeNet1_1_Weights.DEFAULT
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(module.state_dict(), tmp_path / "hub/checkpoints" / published.url.rpartition("/")[2])
    assert len(set(check(tmp_path, "torchvision:squeezenet1_1", module, published.transforms()).classes)) == 1000


@pytest.mark.parametrize("mode", ["finetune", "last_layer", "scratch"])
def test_retrained_weights_load_in_timm(task, mode):
    module = timm.create_model("test_resnet", num_classes=3)
    save_file(module.state_dict(), task.root / "own.safetensors")
    project = task.project(model="timm:test_resnet", weights=task.root / "own.safetensors", size=32)
    weights = load_file(project.retrain(mode=mode, steps=2)["weights"])
    assert not weights["fc.weight"].equal(module.fc.weight)
    module.load_state_dict(weights)
    assert len(project.queue(3, "bald")) == 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("timm:resnet81", "did you mean .*resnet18"),
        ("torchvision:resnet81", "did you mean .*resnet18"),
        ("torchvision:resnet18.V9", "choose from IMAGENET1K_V1"),
        ("timm:resnet18", "give a file of them as --weights"),
    ],
)
def test_a_model_that_cannot_be_had_gets_advice(tmp_path, images, spec, message):
    with pytest.raises(FailrankError, match=message):
        Project.create(tmp_path / "project", images, spec, encoder="none")
