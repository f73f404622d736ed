"""Whatever a model ends in, a project stores the probabilities that it stands for."""

import shutil
from dataclasses import asdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from scipy.special import expit, softmax
from torch import nn

from failrank import FailrankError, Project
from failrank.models.outputs import as_logits, kind_of
from failrank.records import no_progress
from failrank.state.bounded_network import network_of
from failrank.state.model_spec import load_classifier
from failrank.state.predictor import predictor_of
from failrank.store.folder import ProjectFolder
from failrank.store.settings import ModelSettings
from pools import write_images

COLOURS = np.random.default_rng(0).integers(256, size=(12, 3))
SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, {count})
        self.head.weight.data = torch.tensor({weights})
        self.head.bias.data.zero_()

    def forward(self, images):
        z = self.head(images.mean(dim=(2, 3)) - 0.5)
        return {ending}
"""


def weights_of(count):
    return np.random.default_rng(1).normal(size=(count, 3)) * 6


def logits_of(count):
    return (COLOURS / 255 - 0.5) @ weights_of(count).T


def made(root, ending, count, **options):
    write_images(root / "pool", {f"{row:02}.png": colour for row, colour in enumerate(COLOURS)})
    (root / "net.py").write_text(SOURCE.format(count=count, weights=weights_of(count).tolist(), ending=ending))
    return Project.create(root / "p", root / "pool", f"{root}/net.py:Net", encoder="none", size=4, **options)


def stored(project):
    return np.array(predictor_of(ProjectFolder(project.path)).probabilities(no_progress))


def notes(project):
    return " ".join(project.status()["notes"])


@pytest.mark.parametrize(("count", "rounding"), [(3, "round"), (3, "floor"), (1000, "round")])
def test_a_quantised_softmax_keeps_its_values(tmp_path, count, rounding):
    project = made(tmp_path, f"(z.softmax(1) * 256).{rounding}().clamp(max=255) / 256", count)
    own = np.minimum(getattr(np, rounding)(softmax(logits_of(count), axis=1) * 256), 255) / 256
    assert own.sum(axis=1).min() < (0.997 if count == 3 else 0.8)
    assert stored(project) == pytest.approx(own, abs=0.009)
    assert "multi-label" not in notes(project)


@given(st.integers(2, 1200), st.floats(0.1, 30), st.sampled_from([100, 127, 255, 256]), st.integers(0, 99))
def test_any_quantised_softmax_is_known_and_keeps_its_order(count, sharpness, levels, seed):
    logits = sharpness * torch.randn(13, count, generator=torch.Generator().manual_seed(seed))
    outputs = (logits.softmax(dim=1) * levels).round() / levels
    assert kind_of(outputs) == "probabilities"
    assert as_logits(outputs, "probabilities").argmax(dim=1).equal(outputs.argmax(dim=1))
    assert kind_of(logits.sigmoid()) == "sigmoids"


@pytest.mark.parametrize(
    ("ending", "outputs", "score"),
    [
        ("z", None, "logit"),
        ("z[:, 0]", None, "logit"),
        ("z.sigmoid()", None, "probability"),
        ("z.sigmoid().squeeze()", None, "probability"),
        ("z.sigmoid().log()", "log-probabilities", "log-probability"),
    ],
)
def test_one_output_is_two_classes(tmp_path, ending, outputs, score):
    project = made(tmp_path, ending, 1, classes=["no", "yes"], outputs=outputs)
    chance = expit(logits_of(1))
    assert stored(project) == pytest.approx(np.hstack([1 - chance, chance]), abs=1e-5)
    assert f"the {score} of the second of two classes" in notes(project)


@pytest.mark.parametrize("count", [1, 3])
def test_logits_that_happen_to_lie_between_0_and_1_stay_logits(tmp_path, count):
    project = made(tmp_path, "0.33 + z / 50", count)
    logits = 0.33 + logits_of(count) / 50
    expected = expit(logits[:, 0]) if count == 1 else softmax(logits, axis=1)[:, -1]
    assert stored(project)[:, -1] == pytest.approx(expected, abs=1e-5)


def test_a_multi_label_head_is_named_and_gives_the_chance_of_each_class_alone(tmp_path):
    project = made(tmp_path, "z.sigmoid()", 3)
    each = expit(logits_of(3))
    alone = np.column_stack([each[:, code] * np.delete(1 - each, code, axis=1).prod(axis=1) for code in range(3)])
    assert stored(project) == pytest.approx(alone / alone.sum(axis=1, keepdims=True), abs=1e-4)
    assert "has a multi-label head" in notes(project)


def test_the_users_word_holds_when_the_cache_is_rebuilt(tmp_path):
    project = made(tmp_path, "z.softmax(1)", 3, outputs="logits")
    shutil.rmtree(project.path / "cache")
    assert stored(project) == pytest.approx(softmax(softmax(logits_of(3), axis=1), axis=1), abs=1e-5)


@pytest.mark.parametrize(
    ("ending", "outputs", "message"),
    [
        ("z", "probabilities", "which are no probabilities"),
        ("z.abs()", "log-probabilities", "which are no log-probabilities"),
        ("z", "softmax", "outputs: must be one of"),
        ("z.argmax(1)", None, "not whole numbers of shape"),
    ],
)
def test_outputs_that_cannot_be_so_are_refused(tmp_path, ending, outputs, message):
    with pytest.raises(FailrankError, match=message):
        made(tmp_path, ending, 3, outputs=outputs)


@pytest.mark.parametrize(("ending", "twice"), [("z.softmax(1) * 0.996", True), ("z.softmax(1)", False)])
def test_settings_of_an_earlier_release_give_what_it_stored(tmp_path, ending, twice):
    project = made(tmp_path, ending, 3)
    values = asdict(ProjectFolder(project.path).settings.model)
    old = {key: values[key] for key in ("name", "location", "factory", "size", "mean", "std", "loadable")}
    classifier = load_classifier(ModelSettings.from_values(old), project.path)
    pictures = [Image.new("RGB", (4, 4), tuple(colour)) for colour in COLOURS.tolist()]
    classifier.probe(pictures[:2])
    probs = softmax(logits_of(3), axis=1)
    found = classifier.predict(torch.stack([classifier.prepare(picture) for picture in pictures]))[0]
    assert found == pytest.approx(softmax(0.996 * probs, axis=1) if twice else probs, abs=1e-5)


@pytest.mark.parametrize("ending", ["z", "z.sigmoid()[:, 0]", "(z / 20 + 0.5).clamp(0, 1)"])
def test_the_certified_radius_of_one_output_is_the_distance_to_its_plane(tmp_path, ending):
    project = made(tmp_path, ending, 1, bgr=True)
    folder = ProjectFolder(project.path)
    network = network_of(predictor_of(folder).load(no_progress), torch.rand(3, 4, 4))
    assert network.is_piecewise_linear
    colours = COLOURS[:, ::-1] / 255
    leads = (colours - 0.5) @ weights_of(1)[0]
    room = np.minimum(colours, 1 - colours).min(axis=1)
    row = (room - np.abs(leads) / np.abs(weights_of(1)).sum()).argmax()
    distance = abs(leads[row]) / np.abs(weights_of(1)).sum()
    assert distance < room[row]
    (found,) = project.certify(items=[f"{row:02}.png"])["images"]
    assert 0.95 * distance < found["radius"] <= distance <= found["attack"] < 1.2 * distance


def test_one_sigmoid_is_attacked_retrained_and_exported_as_one(tmp_path):
    project = made(tmp_path, "z.sigmoid()", 1, classes=["no", "yes"], crop=0.5)
    project.generate("fgsm", seeds=4, epsilon=0.5)
    assert len(project.cases()) == 4
    wanted = logits_of(1)[:, 0] < 0
    project.label({f"{row:02}.png": "yes" if yes else "no" for row, yes in enumerate(wanted)})
    project.retrain(mode="last_layer", steps=100, learning_rate=0.5)
    project.export_model(tmp_path / "out.safetensors")
    head = nn.Linear(3, 1)
    head.load_state_dict(
        {key.removeprefix("head."): value for key, value in load_file(tmp_path / "out.safetensors").items()}
    )
    assert np.mean((head(torch.tensor(COLOURS / 255 - 0.5).float())[:, 0] > 0).numpy() == wanted) > 0.7
