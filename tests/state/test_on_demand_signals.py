"""Selectors that need more than probabilities, in real projects."""

import runpy
import shutil

import numpy as np
import pytest

from failrank import FailrankError, Project
from failrank.ranking.registry import SELECTORS, on_demand_needs
from failrank.ranking.selector import Options
from failrank.workspace import Workspace
from pools import write_images

NEED_TRAINING_SET = {"lsa", "dsa", "silhouette", "anc", "kmnc", "nbc", "snac", "unfamiliar"}


@pytest.fixture
def train(tmp_path):
    colours = {
        f"{name}/{i}.png": np.roll([200 + 5 * i, 8 * i, 30], c) for c, name in enumerate("rgb") for i in range(3)
    }
    return write_images(tmp_path / "train", colours)


@pytest.fixture
def full(tmp_path, images, model_file, train):
    project = Project.create(tmp_path / "full", images, f"{model_file}:load", classes=list("rgb"), train=train)
    project.add_model(f"{model_file}:load", mean=0.5)
    return project


def off(project):
    return {name: reason for name, reason in project.selectors().items() if reason}


def test_every_selector_ranks_and_its_signal_is_kept(full, model_file):
    queues = {name: full.queue(20, name) for name in SELECTORS}
    assert all(sorted(entry.item for entry in queue) == full.items for queue in queues.values())
    model_file.unlink()
    assert {name: Project.open(full.path).queue(20, name) for name in SELECTORS} == queues
    with pytest.raises(FailrankError, match=r"bald needs the model, and .*colour_model\.py is gone"):
        full.queue(1, "bald", passes=7)


def test_dsa_comes_from_the_right_images(full):
    # The features are the mean colours. The nearest red one to (250, 0, 20) is (210, 16, 30), next to (30, 200, 0).
    others = [np.roll([200 + 5 * i, 8 * i, 30], c) for c in (1, 2) for i in range(3)]
    expected = np.linalg.norm([40, 16, 10]) / np.linalg.norm(np.subtract(others, [210, 16, 30]), axis=1).min()
    assert {entry.item: entry.score for entry in full.queue(12, "dsa")}["r/0.png"] == pytest.approx(expected, rel=1e-4)


def test_a_changed_training_set_is_measured_again(full, train):
    assert full.queue(1, "snac")[0].score > 0
    write_images(train, {f"r/pure{c}.png": np.roll([255, 0, 0], c) for c in range(3)})
    assert full.queue(1, "snac")[0].score == 0


@pytest.mark.usefixtures("warm_jobs")
def test_a_job_that_saw_another_training_set_is_not_run_for_ever(full, train):
    workspace = Workspace(full.path)
    assert workspace.on_demand.missing("snac", Options())
    write_images(train, {"r/0.png": (255, 0, 0)}, size=(99, 99))  # Written over, so no folder changes.
    assert workspace.signal_job("snac", Options()).wait(120).state == "done"
    assert workspace.signal_job("snac", Options()) is None


def test_missing_inputs_are_named(tmp_path, project, full, images, model_file, train):
    need_model = {name for name in SELECTORS if set(on_demand_needs(name)) - {"features", "graph"}}
    assert set(off(project)) == need_model
    assert off(project)["dsa"] == "needs the model, and this project has only its probabilities"
    without_train = Project.create(tmp_path / "plain", images, f"{model_file}:load")
    assert set(off(without_train)) == NEED_TRAINING_SET | {"disagreement"}
    assert "--train" in off(without_train)["anc"]
    assert off(full) == {}
    shutil.rmtree(train)
    assert set(off(full).values()) == {f"needs the training set, and {train} is gone"}


def test_a_module_in_memory_serves_until_the_project_is_opened_again(tmp_path, images, model_file):
    project = Project.create(tmp_path / "memory", images, runpy.run_path(str(model_file))["load"]())
    queue, reopened = project.queue(3, "bald"), Project.open(project.path)
    assert reopened.queue(3, "bald") == queue
    assert "passed in memory" in off(reopened)["nc"]
    assert len(reopened.queue(3, "badge")) == 3


def test_a_model_that_changed_is_not_mixed_with_the_old_predictions(full, model_file):
    model_file.write_text(model_file.read_text().replace("10 * torch.eye(3)", "torch.eye(3).flip(0)"))
    with pytest.raises(FailrankError, match="no longer gives this project's predictions"):
        full.queue(1, "var")


def test_an_image_that_has_gone_leaves_the_other_rows_in_place(full, images):
    before = {entry.item: entry.score for entry in full.queue(12, "var")}
    next(full.path.glob("cache/dropout*")).unlink()
    (images / "b/1.png").unlink()
    after = {entry.item: entry.score for entry in Project.open(full.path).queue(12, "var")}
    del before["b/1.png"]
    assert after == pytest.approx(before)


@pytest.mark.usefixtures("warm_jobs")
def test_a_job_computes_the_signal_once_and_can_be_cancelled(full):
    workspace, options = Workspace(full.path), Options(passes=5)
    job = workspace.signal_job("bald", options)
    assert workspace.signal_job("var", options) is job
    job.cancel()
    assert job.wait(60).state == "cancelled"
    assert workspace.signal_job("bald", options, restart=True).wait(120).state == "done"
    assert workspace.signal_job("kl", options) is None
