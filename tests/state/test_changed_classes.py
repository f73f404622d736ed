"""Everything that a project has stored or cached, after its classes change."""

import shutil

import numpy as np
import pytest
import torch
from scipy.special import softmax

from blind_task import BlindTask, as_tensor
from failrank import Answer, Project
from failrank.ranking.registry import SELECTORS
from failrank.state import class_probs
from failrank.state.class_probs import in_classes
from pools import CLASSES

# The change, and what becomes of r, g and b.
CHANGES = {
    "add": (lambda project: project.add_class("grey"), ["r", "g", "b"]),
    "merge": (lambda project: project.merge_classes(["r", "g"], into="warm"), ["warm", "warm", "b"]),
    "remove": (lambda project: project.remove_class("r"), [None, "g", "b"]),
}


def test_probabilities_are_summed_shared_out_or_zero():
    own = np.array([[0.1, 0.2, 0.2, 0.5], [0, 0, 0, 1]], np.float32)
    expected = [[0.6, 0.4, 0], [0.5, 0.5, 0]]
    assert in_classes(own, np.array([0, 1, 0, -2]), 3) == pytest.approx(np.array(expected))


def test_values_that_were_not_given_cannot_add_up_to_a_prediction():
    own = np.array([[0.4, 0.15, 0.15, 0.15, 0.15]], np.float32)
    assert in_classes(own, np.array([0, 1, 1, 1, 2]), 3, is_partial=True)[0] == pytest.approx([0.4, 0.3, 0.3])


def test_a_large_pools_probabilities_are_mapped_once(project, pool, monkeypatch):
    monkeypatch.setattr(class_probs, "_MAX_IN_MEMORY", 0)
    project.add_class("fox")
    project.queue(1)
    project.merge_classes(CLASSES[:2], into="insect")
    first = project.queue(5, selector="maxp")
    merged = np.column_stack([pool.probs[:, :2].sum(axis=1), pool.probs[:, 2:]])
    assert [int(entry.item) for entry in first] == np.argsort(merged.max(axis=1))[:5].tolist()
    monkeypatch.setattr(class_probs, "_parts", None)
    assert Project.open(project.path).queue(5, selector="maxp") == first
    assert len(list((project.path / "cache").glob("probs-*"))) == 1


@pytest.mark.parametrize("selector", ["failrank", "testrank"])
def test_one_label_of_a_new_class_brings_more_of_it(project, pool, selector):
    project.add_class("fox")
    project.label({str(np.flatnonzero(pool.blind_spot)[0]): "fox"})
    assert sum(pool.blind_spot[int(entry.item)] for entry in project.queue(10, selector=selector)) >= 8


@pytest.fixture(scope="module")
def used(tmp_path_factory, task_original):
    """A project with a model, an audit, a version, cases and cached results."""
    task = BlindTask(shutil.copytree(task_original.root, tmp_path_factory.mktemp("used") / "task"))
    project = task.project(truth=task.root / "truth.csv")
    project.label({item: task.truth[item] for item in project.audit(30)})
    project.retrain(steps=20, learning_rate=0.02)
    project.generate("fgsm", source="train", seeds=6, epsilon=0.3)
    project.review_cases({case["id"]: True for case in project.cases()})
    return task, project, seen_in(project)


def seen_in(project, selectors=("failrank", "disagreement", "bald", "dsa")):
    queues = {name: project.queue(5, selector=name, passes=2) for name in selectors}
    report = {key: value for key, value in project.report().items() if key in ("classes", "confusion")}
    cases = [case | {"path": "", "source_path": ""} for case in project.cases()]
    versions = [version | {"weights": ""} for version in project.versions()]
    status = {key: value for key, value in project.status().items() if key in ("classes", "labeled", "failures")}
    return queues, report, project.estimate(), cases, project.runs(), versions, status


@pytest.mark.parametrize("change", CHANGES)
def test_every_figure_follows_a_change_and_its_undoing(tmp_path, used, change):
    task, original, before = used
    apply, names = CHANGES[change]
    project = Project.open(shutil.copytree(original.path, task.root / change))
    apply(project)
    refused = {name for name, obstacle in project.selectors().items() if obstacle}
    assert refused == ({"certified_radius"} if change == "merge" else set())
    # The two slow ones run where a class has only zeros.
    slow = set() if change == "add" else {"testrank_paper", "certified_radius"}
    queues, report, _, cases, runs, versions, status = seen_in(project, set(SELECTORS) - slow)

    # The same pool, made with those classes from probabilities that are worked out here.
    with torch.no_grad():
        own = softmax(task.module()(as_tensor(task.pool)).numpy().astype(float), axis=1)
    probs = own @ np.array([[name == each for each in project.classes] for name in names])
    probs /= probs.sum(axis=1, keepdims=True)
    truth = {item: names[code] for item, code in zip(task.truth, task.pool_truth, strict=True)}
    direct = Project.create(
        tmp_path / "direct", task.root / "pool", probs=probs, embeddings=task.embeddings, classes=project.classes
    )
    direct.label({item: truth[item] or Answer.NONE_OF_THESE for item in original.labels()})
    assert project.answers() == direct.answers()
    assert status["failures"] == direct.status()["failures"]
    for selector in ("deepgini", "entropy", "margin"):
        theirs = direct.queue(5, selector=selector)
        assert [entry.score for entry in queues[selector]] == pytest.approx([each.score for each in theirs], abs=1e-4)
    predicted = dict(zip(task.truth, np.array(project.classes)[probs.argmax(axis=1)], strict=True))
    assert all(entry.predicted == predicted[entry.item] for queue in queues.values() for entry in queue)
    assert {row["class"] for row in report["classes"]} <= set(project.classes)
    wrong = sum(predicted[item] != truth[item] for item in truth)
    assert project.compare(["maxp"], seeds=1, budget=10)["failures"] == wrong

    now = dict(zip("rgb", names, strict=True))
    renamed = [tuple(now[case[key]] for key in ("label", "before", "predicted")) for case in before[3]]
    failures = [case for case in renamed if None not in case and case[1] != case[2]]
    assert [(case["label"], case["before"], case["predicted"]) for case in cases] == failures
    assert runs[0]["accepted"] == sum(runs[0]["spread"]["predicted"].values()) == len(failures)
    assert [row["class"] for row in versions[0]["holdout"]["classes"]] == [*"rgb"]

    (entry,) = project.certify(n=1)["images"]
    assert entry["predicted"] == predicted[entry["item"]] != entry["attacked"]
    if change == "merge":
        assert (entry["radius"], "a merged class is a sum" in entry["no_proof"]) == (None, True)
        assert entry["sampled"]["samples"] == 500
    else:
        assert 0 < entry["radius"] <= (entry["attack"] or 1)
    project.export_labels(tmp_path / "labels.csv")
    project.undo()
    assert seen_in(project) == before

    project.promote(1)
    apply(project)
    for case in project.generate("deepfool", source="holdout", seeds=8)["failures"]:
        assert case["label"] == case["before"] != case["predicted"]
    record = project.retrain(steps=2)
    assert record["new_labels"] == 0
    assert record["holdout"]["images"] == (60 if change == "remove" else 90)
    project.promote(record["version"])
    assert {entry.predicted for entry in project.queue(100)} <= set(project.classes)
