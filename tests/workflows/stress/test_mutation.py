"""The mutation score and the selector `mutation`, against copies of the model with really changed weights."""

import json

import numpy as np
import pytest

from blind_task import CLASSES, as_tensor, predictions
from failrank import FailrankError
from failrank.cli import main
from failrank.models.loaded import Loaded
from failrank.models.mutants import MutantRunner
from failrank.models.mutation_plan import MutationPlan
from failrank.workspace import Workspace


def sound_predictions(task):
    """Return the model's predictions for the pool, and those of each mutant that keeps four fifths of them."""
    classifier = Loaded("m", task.module()).classifier((12, 12), None, None)
    own = predictions(task.module(), task.pool)
    module = task.module().requires_grad_(False)
    weights = {name: value.clone() for name, value in module.state_dict().items()}
    found = []
    for mutant in MutantRunner(classifier, as_tensor(task.pool[:2]), MutationPlan()).mutants:
        module.load_state_dict(weights)
        layer = module[0 if mutant.layer == 1 else -1]
        layer.weight[mutant.rows[:, None], mutant.columns] += mutant.weight
        if mutant.bias is not None:
            layer.bias[mutant.rows] += mutant.bias
        found.append(predictions(module, task.pool))
    return own, [each for each in found if (each != own).mean() <= 0.2]


def test_the_score_and_the_selector_are_what_changed_copies_give(task, capsys):
    project = task.project(labels=0)
    own, mutants = sound_predictions(task)
    scores = {entry.item: entry.score for entry in project.queue(150, "mutation")}
    assert [scores[item] for item in project.items] == pytest.approx(np.not_equal(mutants, own).mean(0), abs=2e-6)
    # These labels make close calls count, which tell the mutants apart.
    labels = np.where(np.arange(150) % 5, own, task.pool_truth)[:90]
    project.label({item: CLASSES[code] for item, code in zip(project.items, labels, strict=False)})
    right = np.flatnonzero(own[:90] == labels)
    killed = [{labels[row] for row in right if each[row] != labels[row]} for each in mutants]

    assert main(["mutation-score", str(project.path), "--json"]) == 0

    result = json.loads(capsys.readouterr().out)
    assert 0 < result["killed"] == sum(map(bool, killed)) < len(mutants) < 50
    assert (result["mutants"], result["left_out"]) == (len(mutants), 50 - len(mutants))
    assert (result["labeled"], result["right"]) == (90, len(right))
    assert result["score"] == pytest.approx(sum(map(len, killed)) / (3 * len(mutants)))
    assert result["error_rate"] == pytest.approx(np.mean([each[right] != labels[right] for each in mutants]))
    assert sum(each["killed"] for each in result["operators"].values()) == result["killed"]
    assert Workspace(project.path).last_mutation_score()["score"] == result["score"]
    assert main(["mutation-score", str(project.path), "--source", "holdout", "--mutants", "4"]) == 0
    assert "No such image tests 1 of 3 classes: b." in capsys.readouterr().out


def test_a_score_that_cannot_be_had_says_what_to_do(task, project):
    with pytest.raises(FailrankError, match="mutation score needs the model, and this project has only its prob"):
        project.mutation_score()
    blind = task.project("blind", labels=0)
    with pytest.raises(FailrankError, match="label some first, or score the holdout"):
        blind.mutation_score()
    blind.label({"002.png": "b"})
    with pytest.raises(FailrankError, match="needs images that the model gets right"):
        blind.mutation_score()
    with pytest.raises(FailrankError, match="source: must be one of"):
        blind.mutation_score(source="test")
