"""Classifiers and encoders give what their own libraries give."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

from failrank import FailrankError, Project
from failrank.models.encoder import Encoder, suitable_side
from failrank.models.loaded import Loaded
from failrank.models.loading import load_hub

PHOTOS = [Image.fromarray(np.random.default_rng(i).integers(256, size=(50, 70, 3), dtype=np.uint8)) for i in range(3)]
NORMALISATION = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}


def save(folder, model):
    model.save_pretrained(folder)
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 28}, crop_pct=0.875, **NORMALISATION)
    processor.save_pretrained(folder)
    return str(folder), model.eval(), processor


@pytest.fixture(scope="module")
def hub_classifier(tmp_path_factory):
    torch.manual_seed(0)
    labels = dict(enumerate(["crane", "heron", "crane"]))
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=labels)
    return save(tmp_path_factory.mktemp("classifier"), transformers.ResNetForImageClassification(config))


@pytest.fixture(scope="module")
def hub_encoder(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    return save(tmp_path_factory.mktemp("encoder"), transformers.Dinov2Model(config))


def predict(classifier):
    classifier.probe(PHOTOS[:2])
    return classifier.predict(torch.stack([classifier.prepare(photo) for photo in PHOTOS]))


def test_a_hugging_face_classifier_matches_transformers(hub_classifier):
    folder, model, processor = hub_classifier
    classifier = load_hub(folder, None).classifier(None, None, None)
    probs, features = predict(classifier)
    with torch.no_grad():
        inputs = processor(PHOTOS, return_tensors="pt")
        assert probs == pytest.approx(model(**inputs).logits.softmax(dim=1).numpy(), abs=1e-5)
        assert features == pytest.approx(model.resnet(**inputs).pooler_output.flatten(1).numpy(), abs=1e-4)
    assert classifier.classes == ["crane", "heron", "crane"]
    assert -1e-5 < classifier.prepare(PHOTOS[0]).min() < classifier.prepare(PHOTOS[0]).max() < 1 + 1e-5


def test_a_backbone_is_not_taken_for_a_classifier(hub_encoder):
    with pytest.raises(FailrankError, match="no trained classification head"):
        load_hub(hub_encoder[0], None).classifier(None, None, None)


def test_the_encoder_matches_transformers(hub_encoder):
    folder, model, processor = hub_encoder
    encoder = Encoder(folder, 98)
    resized = [photo.resize((98, 98), Image.Resampling.BICUBIC) for photo in PHOTOS]
    with torch.no_grad():
        expected = model(**processor(resized, do_resize=False, return_tensors="pt")).pooler_output.numpy()
    assert encoder.embed(torch.stack([encoder.prepare(photo) for photo in PHOTOS])) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("size", "side"), [((28, 28), 98), ((128, 128), 98), ((200, 150), 154), ((4000, 3000), 224)])
def test_the_encoders_input_suits_the_images(size, side):
    assert suitable_side([Image.new("1", size)]) == side


def test_a_project_from_hugging_face_models_rebuilds_its_cache(tmp_path, images, hub_classifier, hub_encoder):
    project = Project.create(tmp_path / "project", images, hub_classifier[0], encoder=hub_encoder[0])
    assert (project.status()["context"], project.status()["notes"]) == ("encoder", [])
    before = project.queue(12)
    shutil.rmtree(project.path / "cache")
    assert Project.open(project.path).queue(12) == before


class Wrapped(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap

    def forward(self, images):
        return self.wrap(images.mean(dim=(2, 3)))


@pytest.mark.parametrize(
    "wrap",
    [lambda x: x, lambda x: x.softmax(1), lambda x: x.log_softmax(1), lambda x: (x, None), lambda x: {"logits": x}],
)
def test_any_usual_output_gives_the_same_probabilities(wrap):
    mean, std = NORMALISATION.values()
    probs, _ = predict(Loaded("net", Wrapped(wrap)).classifier((70, 50), mean, std))
    exponentials = np.exp((np.mean(PHOTOS, axis=(1, 2)) / 255 - mean) / std)
    assert probs == pytest.approx(exponentials / exponentials.sum(axis=1, keepdims=True), abs=1e-5)


def test_a_greyscale_model_gets_greyscale():
    module = nn.Sequential(nn.Flatten(), nn.Linear(50 * 70, 4))
    probs, _ = predict(Loaded("net", module).classifier((70, 50), None, None))
    grey = torch.tensor(np.array([photo.convert("L") for photo in PHOTOS])) / 255
    assert probs == pytest.approx(module(grey).softmax(dim=1).detach().numpy(), abs=2e-3)


def test_the_callers_module_runs_in_eval_mode_and_is_left_as_it_was(tmp_path, images):
    module = nn.Sequential(nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.9))
    project = Project.create(tmp_path / "project", images, module, classes=list("rgb"), encoder="none")
    shutil.rmtree(project.path / "cache")
    assert [entry.predicted == entry.item[0] for entry in Project.open(project.path).queue(12)] == [True] * 12
    assert module.training
    assert module[0].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(5, 2)), "fails on 16×16 images"),
        (nn.Identity(), r"not shape \(2, 3, 16, 16\)"),
        (Wrapped(lambda x: x * torch.nan), "returned NaN or infinity for b/0.png"),
        ([1, 2], "expected a spec or a torch module"),
    ],
)
def test_a_model_that_does_not_fit_is_named_with_the_cause(tmp_path, images, module, message):
    with pytest.raises(FailrankError, match=message):
        Project.create(tmp_path / "project", images, module, encoder="none")


@pytest.mark.parametrize("mode", ["last_layer", "finetune", "scratch"])
def test_a_retrained_hugging_face_model_loads_in_transformers(task, hub_classifier, mode):
    project, out = task.project(model=hub_classifier[0], labels=9), task.root / "exported"
    project.retrain(mode=mode, steps=3, learning_rate=0.01)
    project.promote()
    project.export_model(out)
    model = transformers.AutoModelForImageClassification.from_pretrained(out)
    entry = project.queue(1, "maxp")[0]
    inputs = transformers.AutoImageProcessor.from_pretrained(out)(project.image(entry.item), return_tensors="pt")
    assert 1 - model(**inputs).logits.softmax(dim=1).max().item() == pytest.approx(entry.score, abs=1e-5)
    assert not model.classifier[1].weight.equal(hub_classifier[1].classifier[1].weight)
    with pytest.raises(FailrankError, match="exported: already exists"):
        project.export_model(out)
