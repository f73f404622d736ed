"""Promoting, rolling back and exporting model versions, and rounds that do not finish."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import torch

from app_server import wait_until
from blind_task import CLASSES, as_tensor
from failrank import FailrankError, Project
from failrank.jobs import tasks
from failrank.training.plan import Training
from failrank.workflows.retrain.request import Round
from failrank.workspace import Workspace

QUICK = {"steps": 80, "learning_rate": 0.02}


def test_a_promotion_re_ranks_every_open_project_and_a_roll_back_restores_it(task):
    project = task.project()
    other, labels, queue = Project.open(project.path), project.labels(), project.queue(200)
    activity, failures = other.queue(200, "nc"), other.status()["failures"]
    record = project.retrain(**QUICK)
    assert other.queue(200) == queue

    project.promote(1)
    probs = task.module(record["weights"])(as_tensor(task.pool)).softmax(dim=1)
    for entry in other.queue(200, "maxp"):
        top, code = probs[project.items.index(entry.item)].max(dim=0)
        assert (entry.predicted, entry.score) == (CLASSES[code], pytest.approx(1 - top.item(), abs=1e-5))
    assert other.queue(200, "nc") != activity
    # The new model has learned these labels, which must not pass for its being right.
    assert (other.labels(), other.status()["failures"], failures) == (labels, failures, 10)
    other.label({"149.png": "b"})
    with closing(sqlite3.connect(project.path / "failrank.db")) as database:
        assert database.execute("SELECT model_version FROM actions").fetchall() == [(0,), (1,)]
    other.undo()

    second = project.retrain(**QUICK)
    assert (second["parent"], second["control"], second["holdout"]["before"]) == (1, True, record["holdout"]["after"])
    project.promote(2)
    assert [project.roll_back(), project.roll_back()] == [1, 0]
    assert (other.queue(200), other.queue(200, "nc"), other.labels()) == (queue, activity, labels)
    with pytest.raises(FailrankError, match="has no promotion to roll back"):
        project.roll_back()
    with pytest.raises(FailrankError, match="has no model version 7; it has 0, 1, 2"):
        project.promote(7)


def test_versions_survive_a_move_and_a_deleted_cache_and_damage_has_a_way_out(task, tmp_path):
    project = task.project()
    project.retrain(**QUICK)
    project.promote()
    queue = project.queue(50)
    moved = shutil.move(task.root, tmp_path / "moved") / "project"
    shutil.rmtree(moved / "cache")
    assert Project.open(moved).queue(50) == queue

    (moved / "versions" / "1" / "probs.npy").write_bytes(b"")
    with pytest.raises(FailrankError, match=r"probs\.npy: is missing or damaged"):
        Project.open(moved).queue(1)
    Project.open(moved).promote(1)
    assert Project.open(moved).queue(50) == queue
    (moved / "versions" / "1" / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(FailrankError, match=r"weights\.safetensors: is damaged"):
        Project.open(moved).export_model(tmp_path / "out.safetensors")
    (moved / "versions" / "1" / "round.json").write_text("{}")
    assert (Project.open(moved).versions(), Project.open(moved).version) == ([], 1)
    shutil.rmtree(moved / "versions" / "1")
    assert Project.open(moved).roll_back() == 0
    assert len(Project.open(moved).labels()) == 30


def test_an_export_loads_into_the_users_module_and_overwrites_nothing(task):
    project, own = task.project(), task.root / "model.safetensors"
    with pytest.raises(FailrankError, match="has no retrained version yet"):
        project.export_model(own)
    record, original = project.retrain(steps=3), own.read_bytes()
    assert project.export_model(own) == 1
    assert own.with_name("model.safetensors.bak").read_bytes() == original
    assert torch.equal(task.module()[0].weight, task.module(record["weights"])[0].weight)
    with pytest.raises(FailrankError, match=r"must end in \.safetensors"):
        project.export_model(task.root / "model.pt")


@pytest.mark.usefixtures("warm_jobs")
@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_round_that_is_cancelled_or_killed_leaves_the_project_as_it_was(task, ending):
    project = task.project()
    files, workspace = set(project.path.rglob("*")), Workspace(project.path)
    job = workspace.start(tasks.RETRAIN, Round(Training(steps=5000)))
    wait_until(lambda: len(job.status.curve) > 1 or not job.status.active, seconds=120)
    project.label({"149.png": "b"})
    job.cancel() if ending == "cancelled" else job._process.kill()
    assert job.wait(60).state == ending
    # The job's own marks there tell a later server whether it was cut off.
    assert {path for path in project.path.rglob("*") if not path.is_relative_to(project.path / "cache/jobs")} == files
    assert (project.versions(), len(project.labels())) == ([], 31)
