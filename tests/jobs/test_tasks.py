"""The table of tasks: one declaration serves in place and in a worker."""

import json
from dataclasses import asdict

import pytest

from failrank import FailrankError
from failrank.evaluation.comparison import Protocol
from failrank.generation.plan import Generation
from failrank.jobs import tasks
from failrank.jobs.background import Job
from failrank.jobs.task import request_from
from failrank.ranking.selector import Options
from failrank.training.plan import Training
from failrank.workflows.certify.request import Certification
from failrank.workflows.compare.request import ComparisonRequest
from failrank.workflows.ingest.request import Recipe
from failrank.workflows.label.request import SignalRequest
from failrank.workflows.retrain.request import Promotion, Round, Simulation
from failrank.workspace import Workspace


@pytest.mark.parametrize(
    "original",
    [
        Round(Training("scratch", steps=7, learning_rate=0.5), control=True, parent=2),
        Simulation(["maxp"], "truth.csv", 2, 30, 1, Training(augment=False), Options(3, 4, 5)),
        ComparisonRequest(["all"], "picks", None, Protocol(9, 2, 1, 4), Options(k=7)),
        SignalRequest("bald", Options(passes=3)),
        Generation("fgsm", 4, "train", transformations=("fog",), against=("version 1",)),
        Certification(["a.png"], versions="all", epsilon=0.1),
        Recipe(images="photos", model="m.py:load", size=32, background=True),
    ],
    ids=lambda original: type(original).__name__,
)
def test_a_request_reaches_a_worker_as_it_was(original):
    assert request_from(type(original), json.loads(json.dumps(asdict(original)))) == original


@pytest.mark.usefixtures("warm_jobs")
@pytest.mark.parametrize(
    ("task", "asked", "reason"),
    [
        (tasks.RETRAIN, Round(Training("scratch")), "training from scratch needs the model"),
        (tasks.SIMULATE, Simulation(training=Training("scratch")), "training from scratch needs the model"),
        (tasks.GENERATE, Generation(), "deeptest needs the model"),
        (tasks.CERTIFY, Certification(), "certifying needs the model"),
        (tasks.PROMOTE, Promotion(3), "has no model version 3"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.usefixtures("warm_jobs")
def test_a_precondition_holds_in_place_on_the_page_and_in_the_worker(project, task, asked, reason):
    workspace = Workspace(project.path)
    with pytest.raises(FailrankError, match=reason) as in_place:
        workspace.run(task, asked)
    with pytest.raises(FailrankError) as on_the_page:
        workspace.start(task, asked)
    in_worker = Job(task.name, path=str(project.path), **asdict(asked)).wait(60)
    assert str(in_place.value) == str(on_the_page.value) == in_worker.error
    assert workspace.job(task) is None


@pytest.mark.usefixtures("warm_jobs")
def test_a_worker_caches_what_the_task_returns_in_place(project):
    workspace = Workspace(project.path)
    asked = ComparisonRequest(["maxp", "random"], "picks", None, Protocol(5), Options())
    in_place = workspace.run(tasks.COMPARE, asked)
    assert workspace.last_comparison("picks") is None
    assert workspace.start(tasks.COMPARE, asked).wait(60).state == "done"
    assert workspace.last_comparison("picks") == in_place
