"""Generating cases in a project, reviewing them, and what a round may learn from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

from blind_task import CLASSES, SIDE, as_tensor, predictions, save
from failrank import Answer, FailrankError, Project
from failrank.cli import main
from failrank.generation.framing import Frame
from failrank.generation.plan import METHODS
from failrank.generation.transformations import Step, transformed
from failrank.workflows.stress import running

QUICK = {"seeds": 60, "calls": 2, "transformations": ["fog", "brightness", "contrast"]}
EXPORTING = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def pixels(path):
    return np.array(Image.open(path))


def accept(project, cases):
    project.review_cases({case["id"]: True for case in cases})
    return cases


def rival(task, name="rival", red=0.0):
    """The task's model, which leans toward red by this much."""
    state = task.module().state_dict()
    state["6.bias"][0] += red
    save_file(state, weights := task.root / f"{name}.safetensors")
    return {"model": f"{task.root / 'model.py'}:build", "weights": weights}


@pytest.mark.parametrize("method", METHODS)
def test_every_saved_case_changes_the_users_own_models_prediction(task, method, capsys):
    project, model = task.project(labels=3), task.module()
    project.add_model(**rival(task, red=30))
    other = task.module(task.root / "rival.safetensors")
    assert main(["generate", str(project.path), "--method", method, "--seeds", "4", "--epsilon", "1/4", "--json"]) == 0
    run = json.loads(capsys.readouterr().out)
    assert run["failures"] == project.cases(run["run"]) != []
    for case in run["failures"]:
        before, after = predictions(model, np.array([project.image(case["source"]), pixels(case["path"])]))
        assert (CLASSES[before], CLASSES[after]) == (case["before"], case["predicted"])
        assert before != after
        rivals = [CLASSES[code] for code in predictions(other, pixels(case["path"])[None])] * (method == "deepxplore")
        assert list(case["others"].values()) == rivals
        assert case["label"] == project.labels().get(case["source"])
    assert (len(project.items), len(project.labels())) == (150, 3)


def test_a_case_can_be_made_again_from_what_it_keeps_and_a_seed_repeats_a_run(task):
    project = task.project()
    first, again, other = (project.generate(**QUICK, seed=seed)["failures"] for seed in (1, 1, 2))
    assert [c["parameters"] for c in first] == [c["parameters"] for c in again] != [c["parameters"] for c in other]
    for case in first:
        steps = [Step(step["name"], step["severity"], step["seed"]) for step in case["parameters"]["steps"]]
        source = as_tensor(np.array([project.image(case["source"])]))
        assert torch.allclose(transformed(source, [steps]), as_tensor(pixels(case["path"])[None]))


def test_the_rates_are_those_of_the_cases_when_all_are_kept(task):
    run = task.project().generate(**QUICK | {"calls": 0}, keep=50)
    steps = [case["parameters"]["steps"][0] for case in run["failures"]]
    for name, rates in run["figures"]["rates"].items():
        counts = [
            sum((step["name"], step["severity"]) == (name, severity) for step in steps) for severity in range(1, 6)
        ]
        assert rates == pytest.approx(np.divide(counts, 60), abs=1e-4)
    assert sum(run["spread"]["predicted"].values()) == len(steps) > 0


def test_a_case_whose_file_does_not_fail_is_dropped(task, monkeypatch):
    monkeypatch.setattr(Frame, "around", lambda self, image: Image.fromarray(task.pool[0]))
    run = task.project(labels=1).generate("fgsm", seeds=1, epsilon=1)
    assert (run["failures"], run["lost_in_saving"]) == ([], 1)
    assert list((task.root / "project/inputs/cases").rglob("*.png")) == []


def test_an_attack_survives_a_processor_that_crops(task):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], id2label=dict(enumerate(CLASSES))
    )
    model = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 28}, crop_pct=0.875)

    def logits(images):
        return model(**processor(images, return_tensors="pt")).logits

    model.classifier[1].bias.data -= logits(list(task.pool[:9])).mean(dim=0).detach()
    for part in (model, processor):
        part.save_pretrained(task.root / "hub")
    project = task.project(labels=0, model=task.root / "hub", train=None, holdout=None)
    run = project.generate("bim", seeds=4)
    assert (len(run["failures"]), run["lost_in_saving"], run["border"]) == (4, 0, [2, 2])
    for case in run["failures"]:
        before, after = logits([project.image(case["source"]), Image.open(case["path"])]).argmax(dim=1)
        assert before != after


def test_a_greyscale_models_cases_survive_its_owners_conversion(task):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 3, SIDE), nn.Flatten())
    project = task.project(labels=0, model=model)
    cases = project.generate("deepfool", seeds=20)["failures"]
    grey = torch.tensor(np.array([Image.open(case["path"]).convert("L") for case in cases]))[:, None] / 255
    assert [CLASSES[code] for code in model(grey).argmax(dim=1)] == [case["predicted"] for case in cases]
    assert (len(cases), {int(np.ptp(pixels(case["path"]), axis=2).max()) for case in cases}) == (20, {0})


def test_a_round_learns_accepted_cases_with_their_sources_label_and_no_evaluation_image(task):
    trained_on, model = set(), task.module()

    def spy(_, inputs):
        if torch.is_grad_enabled() and not inputs[0].requires_grad:
            trained_on.update(image.tobytes() for image in (inputs[0] * 255).round().byte().permute(0, 2, 3, 1).numpy())

    model.register_forward_pre_hook(spy)
    save(task.root / "train" / "r" / "copy.png", task.holdout[0])
    project = task.project(model=model, labels=12)
    pool, train, holdout = (
        project.generate("fgsm", source=source, seeds=150, epsilon=1)["failures"]
        for source in ("pool", "train", "holdout")
    )
    assert all(weight.grad is None for weight in model.parameters())
    audited = project.audit(40)
    project.label({item: task.truth[item] for item in audited})
    estimate = project.estimate()
    labeled = [case for case in pool if case["label"]]
    accept(project, pool + train + holdout)
    project.review_cases({labeled[0]["id"]: False, labeled[1]["id"]: None})
    project.label({labeled[2]["source"]: Answer.BAD_IMAGE})
    record = project.retrain(steps=30, batch=64, augment=False)

    allowed = labeled[3:] + [case for case in train if case["source"] != "r/copy.png"]
    assert len(allowed) == len(labeled[3:] + train) - 1 > len(train) > 0 < len(holdout)
    assert [case for case in pool + train + holdout if pixels(case["path"]).tobytes() in trained_on] == allowed
    assert (record["images"]["cases"], record["images"]["kept_out_cases"]) == (len(allowed), 1)
    assert {case["barred"] for case in project.cases() if case["source"] in audited and case["origin"] == "pool"} == {
        "it was made from an audit image"
    }
    project.undo()
    assert project.estimate() == estimate


def test_training_on_cases_fixes_them_and_a_control_leaves_them_out(task):
    def foggy_is_blue(weights=None):
        head = nn.Linear(3, 3)
        head.weight.data, head.bias.data = (
            torch.tensor([[10.0, 0, 0], [0, 10, 0], [12, 12, 12]]),
            torch.tensor([0, 0, -12.0]),
        )
        model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
        model.load_state_dict(load_file(weights) if weights else model.state_dict())
        return model

    project, quick = task.project(model=foggy_is_blue()), {"steps": 80, "learning_rate": 0.1, "soft_labels": False}
    cases = accept(project, project.generate(source="train", seeds=60, calls=0, transformations="fog")["failures"])
    records = [project.retrain(**quick), project.retrain(control=True, **quick), project.retrain(cases=False, **quick)]
    images, labels = np.array([pixels(c["path"]) for c in cases]), [CLASSES.index(c["label"]) for c in cases]
    right = [np.mean(predictions(foggy_is_blue(record["weights"]), images) == labels) for record in records]
    assert [record["images"]["cases"] for record in records] == [len(cases), 0, 0]
    assert right[0] > max(0.8, right[2])
    assert project.versions()[0]["against_control"]["version"] == 2
    assert len({(record["robustness"]["key"], record["robustness"]["before"]) for record in records}) == 1
    project.promote(1)
    assert project.retrain(steps=1)["control"]
    more = accept(project, project.generate("fgsm", seeds=3, epsilon=1)["failures"])
    later = project.retrain(steps=1)
    assert (later["control"], later["new_labels"], later["new_cases"]) == (False, 0, len(more))
    assert later["robustness"]["before"] == pytest.approx(records[0]["robustness"]["after"])
    project.label({"149.png": "b"})
    project.retrain(cases=False, steps=1)
    assert project.retrain(control=True)["cases"] == 0
    (task.root / "train" / cases[0]["source"]).unlink()
    assert project.cases()[0]["barred"] == "its source has left the training set"


def test_cases_follow_a_renamed_source_and_a_moved_project_and_are_never_synced_in(task):
    project = task.project("pool", train=None, holdout=None)
    (case,) = project.generate("fgsm", seeds=1, epsilon=1)["failures"]
    (task.root / "pool" / case["source"]).rename(task.root / "pool" / "renamed.png")
    assert project.sync()["added"] == []
    (moved,) = Project.open(shutil.copytree(project.path, task.root / "copy")).cases()
    assert (moved["source"], moved["label"]) == ("renamed.png", case["label"])
    assert Path(moved["path"]).is_relative_to(task.root / "copy")
    assert np.array_equal(pixels(moved["path"]), pixels(case["path"]))


def test_the_command_reviews_and_deletes_and_a_cancelled_run_leaves_nothing(task, capsys, monkeypatch):
    project = task.project()

    def cases(*arguments):
        return main(["cases", str(project.path), *arguments]), "".join(capsys.readouterr())

    assert "failrank generate" in cases()[1]
    assert main(["generate", str(project.path), "--method", "pgd", "--seeds", "3", "--epsilon", "1"]) == 0
    assert cases("--accept", "1", "99")[0] == 1
    assert {case["decision"] for case in project.cases()} == {"pending"}
    assert "2 accepted cases can join" in cases("--run", "1", "--reject", "2", "--accept", "1", "--accept", "3")[1]
    assert [case["decision"] for case in project.cases()] == ["accepted", "rejected", "accepted"]
    project.generate("fgsm", seeds=1, epsilon=1)
    assert "run 1 has no case 4" in cases("--run", "1", "--reject", "4")[1]
    assert "3 accepted cases" in cases("--accept", "all")[1]
    project.delete_run(2)
    assert cases("--run", "1", "--delete")[0] == 0

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "measure_distance", interrupt)
    assert main(["generate", str(project.path), "--method", "fgsm", "--epsilon", "1"]) == 130
    assert (project.runs(), list((project.path / "inputs" / "cases").iterdir())) == ([], [])


@EXPORTING
def test_a_model_without_gradients_gets_the_transformations_and_a_reason(task):
    torch.onnx.export(task.module(), (torch.rand(1, 3, SIDE, SIDE),), task.root / "net.onnx", dynamo=False)
    project = task.project(model=task.root / "net.onnx")
    run = project.generate(**QUICK)
    assert (len(run["failures"]) > 0, run["figures"]["coverage"]) == (True, None)
    assert project.generate("deephunter", seeds=2, calls=2)["figures"]["coverage"] is None
    for method in ("pgd", "deepxplore"):
        with pytest.raises(FailrankError, match=f"{method} needs gradients, which ONNX does not give"):
            project.generate(method)
    detached = nn.Sequential(task.module())
    detached.register_forward_pre_hook(lambda _, inputs: inputs[0].detach())
    with pytest.raises(FailrankError, match="none reaches the image"):
        task.project("detached", model=detached).generate("fgsm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "gan"}, "one of deeptest"),
        ({"seeds": 0}, "seeds: must be"),
        ({"stacking": "greedy"}, "one of random, guided"),
        ({"method": "deephunter", "calls": 0}, "calls: must be"),
        ({"epsilon": 8}, "epsilon"),
        ({"epsilon": 0.001}, "least step"),
        ({"transformations": ["snow"]}, "not 'snow'"),
        ({"transformations": []}, "choose from"),
        ({}, "needs the model, and this project has only its probabilities"),
    ],
)
def test_a_run_that_cannot_start_says_why(project, arguments, message):
    with pytest.raises(FailrankError, match=message):
        project.generate(**arguments)


def test_other_models_outvote_a_prediction_and_a_learned_label_is_no_vote(task):
    project = task.project()
    assert "second model" in project.selectors()["disagreement"]
    with pytest.raises(FailrankError, match="deepxplore needs a second model"):
        project.generate("deepxplore")
    own = predictions(task.module(), task.pool)
    taught = predictions(task.module(project.retrain(steps=80, learning_rate=0.02)["weights"]), task.pool)
    assert (taught != own)[:30].any()
    project.add_model(**rival(task, "red", 99))
    project.label(dict.fromkeys(project.labels()))
    votes = np.column_stack([np.where(np.arange(150) < 30, own, taught), 0 * own, own])
    lead = [max(sum(row == c) for c in range(3) if c != row[2]) - sum(row == row[2]) for row in votes]
    scores = {entry.item: entry.score for entry in project.queue(150, "disagreement")}
    assert [np.floor(3 * scores[item] + 1e-9) for item in project.items] == lead

    project.forget_model("model.py:build with red.safetensors")
    with pytest.raises(FailrankError, match="retrained versions know the real labels"):
        project.compare("disagreement", truth=task.root / "truth.csv")
    for red in (-99, 99):
        project.add_model(**rival(task, "red", red))
        assert (scores == {entry.item: entry.score for entry in project.queue(150, "disagreement")}) == (red > 0)
    assert project.status()["further_models"] == ["model.py:build with red.safetensors"]
    with pytest.raises(FailrankError, match="'7' is not one of its other models; choose from version 1, model"):
        project.generate("deepxplore", against=[7])
    (task.root / "red.safetensors").unlink()
    assert len(project.generate("deepxplore", seeds=2)["figures"]["models"]) == 3
    project.forget_model("model.py:build with red.safetensors")
    assert [each["name"] for each in project.generate("deepxplore", seeds=2)["figures"]["models"]] == [
        "version 0",
        "version 1",
    ]


def test_a_further_model_must_have_the_projects_classes(task):
    (task.root / "two.py").write_text(
        "from torch import nn\ndef load(): return nn.Sequential(nn.Flatten(), nn.Linear(432, 2))"
    )
    with pytest.raises(FailrankError, match="gives 2 classes; the project has 3"):
        task.project().add_model(f"{task.root / 'two.py'}:load")
