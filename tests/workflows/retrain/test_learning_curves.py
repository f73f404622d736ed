"""Simulated rounds."""

import pytest

from failrank import FailrankError, Project
from pools import CLASSES

QUICK = {"steps": 40, "learning_rate": 0.02}


@pytest.mark.parametrize("selector", ["failrank", "kl_p"])
def test_simulated_rounds_are_the_rounds_that_a_user_would_get(task, selector):
    project = task.project(labels=0, truth=task.root / "truth.csv")
    (curve,) = project.simulate(selector, rounds=2, labels=10, seeds=1, passes=5, **QUICK)["selectors"]
    assert (project.labels(), project.versions()) == ({}, [])
    for _ in range(2):
        project.label({entry.item: task.truth[entry.item] for entry in project.queue(10, selector, passes=5)})
        project.promote(project.retrain(**QUICK)["version"])
    first, second = (record["holdout"] for record in project.versions())
    for measure in ("accuracy", "loss"):
        expected = [figures[measure] for figures in (first["before"], first["after"], second["after"])]
        assert curve[measure]["mean"] == pytest.approx(expected, rel=1e-2)


def test_without_a_holdout_part_of_the_pool_is_set_aside(tmp_path, pool):
    truth = tmp_path / "truth.csv"
    truth.write_text("".join(f"{item},{label}\n" for item, label in pool.true_labels(range(600)).items()))
    project = Project.create(tmp_path / "p", probs=pool.probs, embeddings=pool.embeddings, classes=CLASSES)
    result = project.simulate(["badge", "random"], truth=truth, rounds=2, labels=30, seeds=2, steps=30)
    assert (result["kind"], result["holdout"]) == ("head", 150)
    for entry in result["selectors"]:
        assert entry["loss"]["low"][0] == entry["loss"]["high"][0]
        assert entry["loss"]["low"][2] < entry["loss"]["mean"][2] < entry["loss"]["high"][2]
    with pytest.raises(FailrankError, match="at most the 450 items that can be offered"):
        project.simulate("random", truth=truth, rounds=1, labels=451)
    with pytest.raises(FailrankError, match="holds no true labels"):
        project.simulate()
