"""A model file gives what the module that it was made from gives, and says what it cannot do."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from scipy.special import softmax
from torch import nn

from blind_task import SIDE, BlindTask, as_tensor, predictions
from failrank import FailrankError, Project
from failrank.models.dropout import DropoutRunner
from failrank.models.loaded import Loaded
from failrank.models.neurons import neuron_outputs
from failrank.ranking.registry import FAMILIES
from failrank.state.model_spec import model_settings, prepare_model
from failrank.ui.project.model_view import lacking_features
from failrank.workflows.ingest.request import Recipe
from failrank.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

PIXELS = BlindTask.pool[:11]
PICTURES = [Image.fromarray(pixels) for pixels in PIXELS]


def opened(path, **options):
    recipe = Recipe(model=path, **options)
    return prepare_model(model_settings(recipe, path.parent), recipe, path.parent, PICTURES, [])[1]


def probabilities(classifier):
    return classifier.predict(torch.stack([classifier.prepare(picture) for picture in PICTURES]))[0]


def export(module, path, batch=2, dtype=torch.float32, **options):
    example = torch.rand(batch, 3, SIDE, SIDE, dtype=dtype)
    torch.export.save(torch.export.export(module, (example,), **options), path)
    return path


@pytest.fixture(scope="module")
def exported(tmp_path_factory, task_original):
    return export(task_original.module(), tmp_path_factory.mktemp("exported") / "net.pt2", batch=8)


@pytest.mark.parametrize("form", ["one", "eight", "bounded", "training", "double"])
def test_an_exported_program_shows_what_its_module_shows(tmp_path, task_original, form):
    module, images = task_original.module(), as_tensor(PIXELS)
    options = {
        "one": {"batch": 1},
        "eight": {"batch": 8},
        "bounded": {"batch": 4, "dynamic_shapes": ({0: torch.export.Dim("batch", min=3, max=5)},)},
        "double": {"dtype": torch.float64},
    }.get(form, {})
    source = task_original.module().train(form == "training").to(options.get("dtype", torch.float32))
    classifier = opened(export(source, tmp_path / "net.pt2", **options))
    original = Loaded("net", module).classifier((SIDE, SIDE), None, None)
    assert probabilities(classifier) == pytest.approx(module(images).softmax(dim=1).detach().numpy(), abs=1e-5)
    assert classifier.predict(images)[1] == pytest.approx(module[:5](images).detach().numpy(), abs=1e-5)
    for found, expected in zip(neuron_outputs(classifier, images), neuron_outputs(original, images), strict=True):
        assert found == pytest.approx(expected, abs=1e-5)
    found, expected = (DropoutRunner(each, images[:2]).probabilities(images, 4) for each in (classifier, original))
    assert found == pytest.approx(expected, abs=1e-5)


class FixedBatch(nn.Sequential):
    def forward(self, images):
        return super().forward(images).view(8, -1)


@pytest.mark.parametrize("form", ["scripted", "traced", "fixed", "frozen"])
def test_torchscript_is_told_by_its_content(tmp_path, task_original, form):
    module, path = task_original.module(), tmp_path / "net.anything"
    if form in ("scripted", "frozen"):
        saved = torch.jit.script(module) if form == "scripted" else torch.jit.freeze(torch.jit.script(module))
    else:
        saved = torch.jit.trace(FixedBatch(*module).eval() if form == "fixed" else module, torch.rand(8, 3, 10, 9))
    saved.save(path)
    size = (SIDE, SIDE) if form in ("scripted", "frozen") else (9, 10)
    resized = np.array([picture.resize(size, Image.Resampling.BILINEAR) for picture in PICTURES])
    expected = module(as_tensor(resized)).softmax(dim=1).detach().numpy()
    assert probabilities(opened(path)) == pytest.approx(expected, abs=1e-5)


def write_onnx(path, shape, dtype=np.float32):
    """A softmax over a linear map of the flattened input. Returns the map."""
    weights = np.random.default_rng(0).normal(size=(int(np.prod(shape[1:])), 3)).astype(np.float32)
    weights /= 2550 if dtype == np.uint8 else 10
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["scores"]),
        helper.make_node("ArgMax", ["scores"], ["label"], axis=1),
        helper.make_node("Softmax", ["scores"], ["output"]),
    ]
    images = helper.make_tensor_value_info("images", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    outputs = [
        helper.make_tensor_value_info("label", TensorProto.INT64, [shape[0], 1]),
        helper.make_tensor_value_info("output", TensorProto.FLOAT, [shape[0], 3]),
    ]
    graph = helper.make_graph(nodes, "net", [images], outputs, [numpy_helper.from_array(weights, "weights")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return weights


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        (["batch", 3, 10, 9], np.float32, "first"),
        ([1, 3, 10, 9], np.float16, "first"),
        ([8, 10, 9, 3], np.float64, "last"),
        ([None, 10, 9, 3], np.uint8, "last"),
        ([8, 1, 10, 9], np.float32, "grey"),
        ([1, 10, 9], np.float32, "grey"),
        ([1, 81], np.float32, "grey"),
    ],
)
def test_onnx_gets_the_input_that_it_declares(tmp_path, shape, dtype, layout):
    weights = write_onnx(tmp_path / "net.onnx", shape, dtype)
    size = (9, 9) if len(shape) == 2 else (9, 10)
    pixels = np.array([picture.resize(size, Image.Resampling.BILINEAR) for picture in PICTURES], float)
    pixels = {"first": pixels.transpose(0, 3, 1, 2), "last": pixels, "grey": pixels @ [0.299, 0.587, 0.114]}[layout]
    expected = softmax(pixels.reshape(len(pixels), -1) / (1 if dtype == np.uint8 else 255) @ weights, axis=1)
    assert probabilities(opened(tmp_path / "net.onnx")) == pytest.approx(expected, abs=5e-4)


def selectors_off(project):
    off = {name for name, reason in project.selectors().items() if reason}
    return {family for family, kinds in FAMILIES.items() if off & {kind.name for kind in kinds}}


def test_an_onnx_project_says_what_it_lacks_and_does_the_rest(task):
    write_onnx(task.root / "net.onnx", [1, 3, SIDE, SIDE])
    project = task.project(model=task.root / "net.onnx")
    assert selectors_off(project) == {"Dropout", "Mutants", "Surprise", "Coverage", "Other models"}
    assert len(lacking_features(Workspace(project.path))) == 10
    with pytest.raises(FailrankError, match="selector nc needs to see the model's layers, which ONNX hides"):
        project.queue(1, "nc")
    with pytest.raises(FailrankError, match="retraining needs gradients"):
        project.retrain()
    before = project.queue(5, "badge")
    shutil.rmtree(project.path / "cache")
    assert Project.open(project.path).queue(5, "badge") == before


@pytest.mark.parametrize("mode", ["finetune", "last_layer"])
@pytest.mark.parametrize("kind", ["exported", "torchscript"])
def test_retrained_weights_load_into_the_original_module(task, exported, kind, mode):
    torch.jit.script(task.module()).save(task.root / "net.pt")
    project = task.project(model=exported if kind == "exported" else task.root / "net.pt")
    record = project.retrain(mode=mode, steps=25, batch=30, learning_rate=0.05, augment=False, soft_labels=False)
    old, new = task.module(), task.module(record["weights"])
    accuracy = (predictions(new, task.holdout) == task.holdout_truth).mean()
    assert accuracy == pytest.approx(record["holdout"]["after"]["accuracy"], abs=1e-3)
    assert accuracy > record["holdout"]["before"]["accuracy"]
    assert new[0].weight.equal(old[0].weight) == (mode == "last_layer")
    assert project.promote() == 1
    assert selectors_off(project) == (set() if kind == "exported" else {"Dropout", "Mutants", "Surprise", "Coverage"})
    assert "cannot make" in str(Workspace(project.path).obstacle("scratch"))


def test_frozen_torchscript_cannot_be_retrained(task):
    torch.jit.freeze(torch.jit.script(task.module())).save(task.root / "net.pt")
    workspace = Workspace(task.project(model=task.root / "net.pt").path)
    for mode in ("finetune", "last_layer", "scratch"):
        assert "no weights that a gradient reaches" in str(workspace.obstacle(mode))


def test_a_file_that_is_no_model_gets_advice(tmp_path, task_original, exported):
    module = task_original.module()
    torch.save(module.state_dict(), tmp_path / "state.pth")
    torch.save(module, tmp_path / "whole.pt")
    torch.save(module, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "cut.pt2").write_bytes(exported.read_bytes()[:2000])
    (tmp_path / "cut.onnx").write_bytes(b"\x08\x08\x12")
    (tmp_path / "empty.pt").touch()
    write_onnx(tmp_path / "table.onnx", [1, 7])
    advice = {
        task_original.root / "model.safetensors": "pass it as --weights",
        tmp_path / "state.pth": "pass it as --weights",
        tmp_path / "whole.pt": "is a pickled module",
        tmp_path / "legacy.pt": "is a pickled module",
        tmp_path / "cut.pt2": "damaged",
        tmp_path / "cut.onnx": "cannot be loaded as ONNX",
        tmp_path / "empty.pt": "not a supported model",
        tmp_path / "table.onnx": r"shaped \(1, 7\)",
        tmp_path / "gone.onnx": "no such file",
    }
    for path, message in advice.items():
        with pytest.raises(FailrankError, match=f"{path.name}: .*{message}"):
            opened(path)
    with pytest.raises(FailrankError, match="takes only 12×12 images"):
        opened(exported, size=20)


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def altered(source, target, changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            change = changes.get(name.split("/", 1)[1], lambda content: content)
            new.writestr(name, change(old.read(name)))
    return target


@pytest.fixture
def pickle_and_mark(tmp_path):
    torch.save((Touching(tmp_path / "mark"),), tmp_path / "pickle")
    return (tmp_path / "pickle").read_bytes(), tmp_path / "mark"


def test_a_pickled_sample_input_is_never_run(tmp_path, exported, pickle_and_mark):
    pickle, mark = pickle_and_mark
    path = altered(exported, tmp_path / "net.pt2", {"data/sample_inputs/model.pt": lambda _: pickle})
    assert probabilities(opened(path)) == pytest.approx(probabilities(opened(exported)))
    assert not mark.exists()


def test_pickled_weights_and_code_in_an_exported_program_are_refused(tmp_path, exported, pickle_and_mark):
    pickle, mark = pickle_and_mark
    size = json.dumps({"as_expr": {"expr_str": f"open({str(mark)!r}, 'w')", "hint": {"as_int": 8}}}).encode()
    cases = {
        "pickled objects": {
            "data/weights/weight_0": lambda _: pickle,
            "data/weights/model_weights_config.json": lambda text: text.replace(b'pickle": false', b'pickle": true', 1),
        },
        "code in place of a size": {"models/model.json": lambda text: text.replace(b'{"as_int": 8}', size)},
        "no tensor operation": {"models/model.json": lambda text: text.replace(b"ops.aten.relu.default", b"load")},
    }
    for message, changes in cases.items():
        with pytest.raises(FailrankError, match=message):
            opened(altered(exported, tmp_path / "net.pt2", changes))
    assert not mark.exists()
