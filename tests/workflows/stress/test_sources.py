"""Which images a run starts from, what a second run brings, and what is said of cases that cannot train."""

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from blind_task import CLASSES, predictions
from failrank import FailrankError
from failrank.case_words import SourceCounts
from failrank.cli import main
from failrank.generation.plan import Generation
from failrank.wording.cases import sources_of
from failrank.workflows.stress import running
from failrank.workspace import Workspace
from pools import checking_sample

ATTACK = {"method": "fgsm", "epsilon": 1}
UNLABELED = "its source has no label"


@pytest.fixture(autouse=True)
def no_distances(monkeypatch):
    monkeypatch.setattr(running, "measure_distance", lambda *_: None)


def sources(run, origin="pool"):
    return {case["source"] for case in run["failures"] if case["origin"] == origin}


def recipes(run):
    steps = ((case["source"], case["parameters"]["steps"]) for case in run["failures"])
    return {(source, *((step["name"], step["severity"]) for step in chain)) for source, chain in steps}


def test_the_default_takes_right_labels_then_the_training_set_and_never_an_audit(task, caplog):
    project = task.project(labels=12)
    audited = project.audit(30)
    project.label({item: task.truth[item] for item in audited})
    expected = Workspace(project.path).expected_sources(Generation("fgsm"))
    run = project.generate(**ATTACK)
    # The model has never seen the third class, so it gets 8 of the 12 right.
    assert expected == SourceCounts(labeled=8, training=60, unlabeled=32, is_exact=False)
    assert [run[key] for key in ("sources", "trainable", "from_training_set")] == [100, 68, 60]
    assert "can be trained on: 68 of 100 (8 labeled images" in caplog.text
    assert not sources(run) & set(audited)
    assert "has learned from the training set, so these rates are not the pool's" in sources_of(run)
    assert {case["barred"] for case in run["failures"]} == {None, UNLABELED}
    for given in ({"source": "pool"}, {"seeds": 10}):
        assert project.generate(**ATTACK, **given)["from_training_set"] == 0
        assert caplog.messages[-1].endswith("--source auto.")


def test_an_image_that_checks_the_machines_labels_is_no_source_and_takes_no_label_on_a_card(task):
    project = task.project(train=None, holdout=None)
    project.generate(**ATTACK, seeds=150)
    while True:
        items = project.finish(0.6).items
        workspace = Workspace(project.path)
        if (sample := checking_sample(workspace)).any():
            break
        assert items
        project.label({item: task.truth[item] for item in items})
    drawn = {project.items[row] for row in np.flatnonzero(sample)}
    cases, to_label = workspace.case_page(1, None, 0, 150)
    assert drawn & {case["source"] for case in cases}
    assert set(to_label) == {case["id"] for case in cases if case["source"] not in drawn}
    assert not sources(project.generate(**ATTACK, seeds=150, seed=0)) & (drawn - set(project.labels()))


def test_a_promoted_version_starts_from_every_label_that_it_gets_right(task):
    project = task.project(train=None, holdout=None)
    weights = project.retrain(steps=80, learning_rate=0.02)["weights"]
    project.promote()
    project.label({"000.png": "g"})
    labels = [CLASSES.index(project.labels()[item]) for item in project.items[:30]]
    right = predictions(task.module(weights), task.pool[:30]) == labels
    assert 20 < right.sum() < 30
    run = project.generate(**ATTACK, seeds=30)
    assert (run["sources"], run["trainable"], run["already_wrong"]) == (30, right.sum(), 0)


def test_a_second_attack_starts_from_other_images_and_saves_no_case_twice(task):
    project = task.project(labels=6, train=None)
    first, second = (project.generate(**ATTACK, seeds=10) for _ in range(2))
    assert sources(first) and sources(second)
    assert not sources(first) & sources(second)
    first, second = (project.generate(**ATTACK, source="holdout") for _ in range(2))
    assert (second["failures"], second["repeats"]) == ([], len(first["failures"]))
    assert second["failed_sources"] == first["failed_sources"] > 0


def test_a_rejected_case_stays_away_even_with_its_seed_and_after_its_run_is_deleted(task):
    project = task.project(labels=0, train=None)
    given = {"seeds": 150, "calls": 0, "keep": 5, "transformations": "fog"}
    first = project.generate(**given, seed=0)
    kept, *rejected = first["failures"]
    project.review_cases({case["id"]: False for case in rejected})
    assert [case["parameters"] for case in project.generate(**given, seed=0)["failures"]] == [kept["parameters"]]
    project.delete_run(1)
    project.delete_run(2)
    later = project.generate(**given)
    assert (later["settings"]["seed"], later["repeats"] > 0) == (1, True)
    assert not recipes(later) & recipes({"failures": rejected})


def test_without_labels_or_a_training_set_every_place_gives_the_count_reason_and_remedy(task, capsys):
    project = task.project(labels=0, train=None, holdout=None)
    first, _pending, *rest = project.generate(**ATTACK, source="auto", seeds=8)["failures"]
    project.review_cases({case["id"]: True for case in (first, *rest)})
    project.label({first["source"]: task.truth[first["source"]]})
    sentence = f"{len(rest)} cases left out of training, each because {UNLABELED}. Label the source on the case's card"
    for command in (["cases"], ["retrain", "--steps", "1"]):
        assert main([command[0], str(project.path), *command[1:]]) == 0
        assert sentence in (printed := capsys.readouterr().out)
    assert "Version 1 was trained on 1 generated case." in printed
    left_out = project.versions()[0]["cases_left_out"]
    assert left_out == Workspace(project.path).next_round().cases_left_out
    assert {each["reason"]: each["cases"] for each in left_out} == {UNLABELED: len(rest), "it has not been reviewed": 1}
    without = project.retrain(steps=1, cases=False)
    assert "1 case left out of training, because the round was set to go without cases" in " ".join(without["notes"])


def test_a_pool_of_known_failures_is_refused_with_the_reason(task):
    project = task.project(labels=0, train=None)
    wrong = (predictions(task.module(), task.pool) + 1) % 3
    project.label(dict(zip(project.items, np.array(CLASSES)[wrong].tolist(), strict=True)))
    with pytest.raises(FailrankError, match="no image to start from: the model gets its labeled ones wrong"):
        project.generate(**ATTACK)


def gallery(path):
    from failrank.ui.stress.case_gallery import case_gallery
    from failrank.workspace import Workspace

    case_gallery(Workspace(path), 1)


def test_the_gallery_keeps_its_page_as_the_list_shrinks(task, monkeypatch):
    monkeypatch.setattr("streamlit.page_link", lambda *_, **__: None)
    project = task.project()
    cases = [case["id"] for case in project.generate(**ATTACK, seeds=60)["failures"]]
    project.review_cases(dict.fromkeys(cases[37:], False))
    app = AppTest.from_function(gallery, args=(project.path,), default_timeout=30)
    app.session_state["show-1"] = "Pending"
    app.session_state[f"cases-{Workspace(project.path).identity}-1-Pending"] = 4
    app.run().button(f"Reject-{cases[36]}").click().run()
    assert [button.key for button in app.button if button.label == "Reject"] == [f"Reject-{id}" for id in cases[24:36]]
