"""What a round learns from, what it leaves alone, and what it reports."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import nn

from blind_task import CLASSES, SIDE, as_tensor, predictions, save
from failrank import Answer, FailrankError, Project
from failrank.wording.rounds import round_facts

QUICK = {"steps": 80, "learning_rate": 0.02}


def weights_of(record):
    return Path(record["weights"]).read_bytes()


@pytest.mark.parametrize("mode", ["finetune", "last_layer", "scratch"])
def test_the_reported_gain_is_that_of_the_saved_weights(task, mode):
    record = task.project().retrain(mode=mode, steps=150, learning_rate=0.05)
    old, new, truth = task.module(), task.module(record["weights"]), task.holdout_truth
    was_right, is_right = (predictions(module, task.holdout) == truth for module in (old, new))
    holdout = record["holdout"]
    assert (holdout["before"]["accuracy"], holdout["after"]["accuracy"]) == (was_right.mean(), is_right.mean())
    loss = nn.functional.cross_entropy(new(as_tensor(task.holdout)), torch.tensor(truth)).item()
    assert holdout["after"]["loss"] == pytest.approx(loss, rel=1e-3)
    assert (holdout["gain"]["verdict"], holdout["gain"]["fixed"]) == ("better", (is_right & ~was_right).sum())
    assert [change["class"] for change in holdout["classes"] if change["verdict"] == "better"] == ["b"]
    changed = {name for name, value in new.state_dict().items() if not value.equal(old.state_dict()[name])}
    assert (changed == {"6.weight", "6.bias"}) == (mode == "last_layer")


def test_only_training_from_scratch_forgets_the_old_weights(task):
    project, old = task.project(), task.module()[0].weight
    fresh, tuned = (project.retrain(mode=mode, steps=1, learning_rate=1e-9) for mode in ("scratch", "finetune"))
    assert torch.allclose(load_file(tuned["weights"])["0.weight"], old, atol=1e-6)
    assert (load_file(fresh["weights"])["0.weight"] - old).abs().mean() > 0.05


def test_the_seed_decides_the_weights_and_the_holdout_and_the_truth_have_no_say(task):
    project = task.project()
    first, other = (project.retrain(seed=seed, **QUICK) for seed in (5, 6))
    assert weights_of(first) != weights_of(other)
    for old, new in (("r", "swap"), ("b", "r"), ("swap", "b")):
        (task.root / "holdout" / old).rename(task.root / "holdout" / new)
    again = task.project("with-truth", truth=task.root / "truth.csv").retrain(**first["settings"])
    assert again["holdout"]["gain"]["verdict"] != "better"
    assert weights_of(again) == weights_of(first)


def test_near_duplicates_of_the_holdout_never_reach_a_gradient(task):
    def copy_of(row):
        return np.array(ImageOps.mirror(Image.fromarray(task.holdout[row])))

    save(task.root / "pool" / "000.png", task.holdout[0])
    save(task.root / "pool" / "099.png", copy_of(1))
    save(task.root / "train" / "b" / "copy.png", task.holdout[2] + np.uint8(3))
    trained_on = []

    def spy(layer, inputs):
        if torch.is_grad_enabled() and not inputs[0].requires_grad:
            trained_on.append(inputs[0].mean(dim=(2, 3)))

    model = task.module()
    model.register_forward_pre_hook(spy)
    record = task.project(model=model).retrain(augment=False, **QUICK)
    assert [record["images"][f"kept_out_{part}"] for part in ("labels", "pool", "training")] == [1, 1, 1]

    def was_trained_on(pixels):
        gaps = as_tensor(pixels).mean(dim=(2, 3))[:, None] - torch.cat(trained_on)
        return gaps.abs().amax(dim=2).amin(dim=1) < 1e-6

    assert was_trained_on(np.concatenate([task.pool[1:99], task.train])).all()
    assert not was_trained_on(np.concatenate([task.holdout, task.holdout[2:3] + np.uint8(3)])).any()


def test_labels_of_the_holdouts_copies_do_not_return_as_soft_labels(task):
    for row in range(30):
        save(task.root / "pool" / f"{row:03}.png", task.holdout[row])
    labeled, unlabeled = (task.project(str(count), labels=count).retrain(steps=5) for count in (30, 0))
    assert labeled["images"]["kept_out_labels"] == 30
    assert weights_of(labeled) == weights_of(unlabeled)


def test_a_holdout_that_comes_later_loses_what_earlier_versions_saw(task):
    save(task.root / "pool" / "000.png", task.holdout[0])
    save(task.root / "train" / "g" / "moved.png", task.holdout[1])
    project = task.project(holdout=None)
    unmeasured = project.retrain(**QUICK)
    assert unmeasured["holdout"] is None
    assert {key for point in unmeasured["curve"] for key in point} == {"step", "loss"}
    project.promote()
    (task.root / "train" / "g" / "moved.png").unlink()
    project.attach(holdout=task.root / "holdout")
    measured = project.retrain(**QUICK)["holdout"]
    assert measured["images"] == 88
    assert (
        measured["original"]["accuracy"] == (predictions(task.module(), task.holdout) == task.holdout_truth)[2:].mean()
    )


def test_without_a_training_set_distilling_prevents_forgetting(task):
    def kept_classes(project):
        project.label({item: "b" for item in project.items[:15] if task.truth[item] == "b"})
        return [change["after"] for change in project.retrain(soft_labels=False, **QUICK)["holdout"]["classes"][:2]]

    assert min(kept_classes(task.project(train=None, labels=0))) > 0.9
    nothing_to_distil = task.project("bare", train=None, labels=0)
    nothing_to_distil.label(dict.fromkeys(nothing_to_distil.items, Answer.BAD_IMAGE))
    assert max(kept_classes(nothing_to_distil)) < 0.5


def test_a_control_has_no_new_labels_and_is_paired_with_its_round(task):
    project = task.project()
    real, unlike = project.retrain(**QUICK), project.retrain(control=True, steps=5)
    assert project.versions()[0]["against_control"] is None
    control = project.retrain(control=True, **real["settings"])
    assert (real["control"], unlike["control"], control["labels"]) == (False, True, 0)
    assert weights_of(control) == weights_of(task.project("unlabeled", labels=0).retrain(**QUICK))
    assert control["holdout"]["gain"]["verdict"] == "too close to call"
    against = project.versions()[0]["against_control"]
    assert against["version"] == 3
    assert against["gain"] == pytest.approx(real["holdout"]["gain"]["gain"] - control["holdout"]["gain"]["gain"])
    assert project.promote() == 1


def test_a_control_finds_its_round_after_a_promotion(task):
    project, paper = task.project(labels=150), {"mode": "scratch", "soft_labels": False}
    project.promote(project.retrain(**paper, steps=7, batch=8)["version"])
    assert project.retrain(**paper, control=True)["parent"] == 0
    assert project.versions()[0]["against_control"]["version"] == 2


def test_the_original_stays_the_baseline_when_an_export_replaces_its_weights(task):
    project = task.project()
    first = project.retrain(**QUICK)["holdout"]
    project.promote()
    project.export_model(task.root / "model.safetensors")
    assert project.retrain(steps=2)["holdout"]["original"] == first["before"] != first["after"]


def test_from_scratch_keeps_the_weights_that_cannot_learn(task):
    class Probe(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(1, 3, SIDE, SIDE), requires_grad=False)
            self.backbone, self.head = nn.Conv2d(3, 8, 1), nn.Linear(8, 3)

        def forward(self, images):
            with torch.no_grad():
                features = self.backbone(images * self.scale).mean(dim=(2, 3))
            return self.head(features)

    model = Probe()
    weights = load_file(task.project(model=model).retrain(mode="scratch", steps=2)["weights"])
    assert {name for name, old in model.state_dict().items() if not old.equal(weights[name])} == {
        "head.weight",
        "head.bias",
    }


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("wrap", ["torch.jit.script(model)", "nn.utils.weight_norm(model[0]) and model"])
def test_scripted_and_weight_normalised_models_can_be_fine_tuned(task, wrap):
    with (task.root / "model.py").open("a") as source:
        source.write(f"def wrapped():\n    import torch\n    model = load()\n    return {wrap}\n")
    project = task.project(model=f"{task.root / 'model.py'}:wrapped")
    assert project.retrain(**QUICK)["holdout"]["gain"]["verdict"] == "better"
    assert project.promote() == 1


def test_arrays_get_a_head_on_unit_embeddings(project, pool):
    project.label(pool.true_labels(range(200)))
    record = project.retrain()
    head = nn.Linear(24, 4)
    head.load_state_dict(load_file(record["weights"]))
    predicted = head(nn.functional.normalize(torch.tensor(pool.embeddings))).argmax(dim=1).numpy()
    assert (record["kind"], record["holdout"]) == ("head", None)
    assert (predicted == pool.truth)[200:].mean() > 1 - pool.wrong[200:].mean() + 0.1
    project.promote()
    assert all(entry.predicted == project.classes[predicted[int(entry.item)]] for entry in project.queue(400))
    with pytest.raises(FailrankError, match="training from scratch needs the model"):
        project.retrain(mode="scratch")


class Viewing(nn.Module):
    """Calls `view`, returns probabilities, and has tied weights."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 1), nn.Linear(2 * SIDE * SIDE, 3)
        self.alias = self.head

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1)).softmax(dim=1)


def convolutional():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@pytest.mark.parametrize("mode", ["finetune", "last_layer"])
@pytest.mark.parametrize(
    "build",
    [Viewing, convolutional, lambda: Viewing().requires_grad_(False), lambda: Viewing().bfloat16()],
    ids=["view", "grey-without-linear", "frozen", "bfloat16"],
)
def test_awkward_modules_train_and_the_callers_own_is_untouched(task, build, mode):
    model = build()
    project, before, random = task.project(model=model), copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        record = project.retrain(mode=mode, steps=5, learning_rate=0.01)
    project.promote()
    assert model.training and torch.get_rng_state().equal(random)
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())
    model.load_state_dict(load_file(record["weights"]))
    assert not all(value.equal(before[name]) for name, value in model.state_dict().items())
    with pytest.raises(FailrankError, match="retraining needs the model, which was passed in memory"):
        Project.open(project.path).retrain()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "all"}, "mode: must be one of"),
        ({"steps": 0}, "steps: must be a whole number"),
        ({"batch": 1}, "batch: must be a whole number"),
        ({"learning_rate": float("nan")}, "learning_rate: must be above 0"),
        ({"seed": -1}, "seed: must be a whole number"),
        ({"mode": "scratch"}, "from scratch needs the training set"),
    ],
)
def test_bad_settings_are_refused(task, arguments, message):
    with pytest.raises(FailrankError, match=message):
        task.project(train=None).retrain(**arguments)


def test_trouble_with_the_labeled_sets_is_named(task):
    project, holdout = task.project(), task.root / "holdout"
    (holdout / "r" / "000.png").write_bytes(b"")
    record = project.retrain(steps=2)
    assert record["holdout"]["images"] == 89
    assert "r/000.png: empty file" in record["notes"][-1]
    with pytest.raises(FailrankError, match="must not share its folder with the training set"):
        project.attach(holdout=task.root / "train")
    (holdout / "g").rename(holdout / "eel")
    with pytest.raises(FailrankError, match="the sub-folder 'eel' is not one of the classes"):
        project.retrain()
    shutil.rmtree(holdout)
    with pytest.raises(FailrankError, match=r"retraining needs the holdout, and .* is gone"):
        project.retrain()
    project.attach(holdout=shutil.copytree(task.root / "train", task.root / "copy"))
    with pytest.raises(FailrankError, match="train: has no image that can be read and is not also in the holdout"):
        project.retrain()
    assert len(project.versions()) == 1
    assert project.classes == CLASSES


def test_a_model_with_zero_gradients_gets_a_reason_and_no_figure_of_robustness(task):
    (model := task.module()).register_forward_pre_hook(lambda _, inputs: (255 * inputs[0]).round() / 255)
    project = task.project(model=model)
    record = project.retrain(steps=2)
    assert record["robustness"] is None
    assert "before the round the model's gradients are zero on 90 of 90 images" in round_facts(record)["Robustness"]
    with pytest.raises(FailrankError, match="pgd follows gradients, and this model's are zero on"):
        project.generate("pgd", seeds=4)
    assert project.cases() == []

    # As earlier releases stored it.
    file = Path(record["weights"]).with_name("round.json")
    zeros = {"key": "0", "images": 90, "before": 0.0, "after": 0.0}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"robustness": zeros, "robustness_note": ""}))
    (stored,) = project.versions()
    assert stored["robustness"] is None
    assert stored["robustness_note"].startswith("Not measured")
