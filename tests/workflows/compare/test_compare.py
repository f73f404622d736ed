"""Replaying the labeling loop, its measures, and the comparison of a project's selectors."""

import csv
import json

import numpy as np
import pytest
from dnn_tip.apfd import apfd_from_order
from hypothesis import given
from hypothesis import strategies as st

from failrank import FailrankError, Project
from failrank.cli import main
from failrank.evaluation import metrics
from failrank.evaluation.replay import replay
from failrank.formats.comparison_csv import main_table
from pools import CLASSES
from rankers import every_signal, ranker


def truth_file(folder, labels):
    path = folder / "truth.csv"
    path.write_text("item,label\n" + "".join(f"{item},{label}\n" for item, label in labels.items()))
    return path


@pytest.fixture
def truth(tmp_path, pool):
    return truth_file(tmp_path, pool.true_labels(range(600)))


def test_the_measures_match_a_worked_example():
    wrong = np.array([1, 0, 1, 1, 0], dtype=bool)
    assert [metrics.trc(wrong, budget) for budget in (1, 2, 4)] == [100, 50, 100]
    assert metrics.atrc(wrong) == pytest.approx(100 * (1 + 1 / 2 + 2 / 3) / 3)
    # Of six pairs of a failure and a success, four are in order; ten pairs in all, four of them tied in outcome.
    assert metrics.kendall_tau(np.array([5, 4, 3, 2, 1]), wrong) == pytest.approx((4 - 2) / np.sqrt(10 * 6))
    assert metrics.distinct_confusions(np.array([0, 0, 1, 2]), np.array([1, 1, 0, 2])) == 2
    assert metrics.calibration_error(np.array([0.9, 0.9, 0.2, 0.2, 1]), wrong) == pytest.approx(100 * (1.8 + 1.6) / 5)


@given(st.lists(st.booleans(), min_size=1).filter(any))
def test_apfd_matches_dnn_tip(wrong):
    assert metrics.apfd(np.array(wrong)) == pytest.approx(100 * apfd_from_order(np.array(wrong), np.arange(len(wrong))))


def test_replay_shows_a_selector_only_the_truth_of_its_picks(pool):
    signals = every_signal(pool)
    first = replay(ranker("failrank", signals), pool.truth, budget=25, batch=10)
    other_truth = np.random.default_rng(1).integers(4, size=600)
    other_truth[first.order[:25]] = pool.truth[first.order[:25]]
    second = replay(ranker("failrank", signals), other_truth, budget=25, batch=10)
    assert sorted(first.order) == list(range(600))
    assert np.array_equal(first.order, second.order)
    assert np.array_equal(first.scores, second.scores)


def test_a_replay_finds_what_labeling_through_the_api_finds(project, pool, truth):
    (entry,) = project.compare("failrank", truth=truth, budget=120, batch=20)["selectors"]
    assert project.labels() == {}
    for _ in range(6):
        project.label(pool.true_labels(queued.item for queued in project.queue(20)))
    assert entry["failures"] == project.status()["failures"]
    assert project.compare("failrank", truth=truth, budget=120, batch=20)["selectors"][0]["curve"] == entry["curve"]


def test_figures_match_brute_force_and_only_chance_gives_a_band(project, pool, truth):
    result = project.compare(["maxp", "random"], truth=truth, budget=100, seeds=4)
    maxp, random = result["selectors"]
    wrong = pool.wrong[np.argsort(pool.probs.max(axis=1))]
    assert (result["items"], result["failures"]) == (600, wrong.sum())
    assert maxp["curve"]["low"] == maxp["curve"]["high"] == np.cumsum(wrong[:100]).tolist()
    assert maxp["atrc"] == pytest.approx(np.mean([100 * wrong[:b].mean() for b in range(1, wrong.sum() + 1)]))
    assert [sum(maxp["histogram"][outcome]) for outcome in ("wrong", "right")] == [wrong.sum(), (~wrong).sum()]
    assert (maxp["runs"], random["runs"]) == (1, 4)
    assert random["curve"]["low"][-1] < random["failures"] < random["curve"]["high"][-1]


def test_random_starting_labels_are_outside_the_budget_and_vary_with_the_seed(project, truth):
    result = project.compare("maxp", truth=truth, budget=10_000, start=200)
    (entry,) = result["selectors"]
    assert (result["items"], result["budget"], entry["runs"]) == (400, 400, 3)
    assert entry["failures"] == pytest.approx(result["failures"])
    assert entry["curve"]["low"] != entry["curve"]["high"]


def test_a_model_that_is_never_wrong_gives_valid_json(tmp_path, project, pool):
    truth = truth_file(tmp_path, {row: CLASSES[c] for row, c in enumerate(pool.probs.argmax(axis=1))})
    (entry,) = json.loads(json.dumps(project.compare("maxp", truth=truth), allow_nan=False))["selectors"]
    assert (entry["failures"], entry["atrc"], entry["tau"]) == (0, None, None)


def test_labels_that_a_selector_chose_are_refused_as_truth(tmp_path, project, pool, truth):
    hunted = pool.true_labels(entry.item for entry in project.queue(60))
    project.label(hunted)
    project.export_labels(tmp_path / "export.csv")
    elsewhere = Project.create(tmp_path / "elsewhere", probs=pool.probs, classes=CLASSES)
    assert project.compare("maxp", truth=truth)["notes"] == []
    for judged, file in ((elsewhere, tmp_path / "export.csv"), (project, truth_file(tmp_path, hunted))):
        with pytest.raises(FailrankError, match=r"\.csv: holds labels that a selector chose"):
            judged.compare(truth=file)
    sample = project.compare("maxp", truth=truth_file(tmp_path, pool.true_labels(range(150))))
    assert sample["selectors"][0]["failures"] == pool.wrong[:150].sum()
    assert "covers 150 of 600" in sample["notes"][0]


def test_without_truth_picks_are_the_queues_and_nothing_is_scored(project, pool):
    project.label(pool.true_labels(range(30)))
    result = project.compare(["failrank", "margin"], budget=40)
    queues = [[entry.item for entry in project.queue(40, name)] for name in ("failrank", "margin")]
    assert [[pick["item"] for pick in entry["picks"]] for entry in result["selectors"]] == queues
    assert result["selectors"][0]["overlap"] == {"failrank": 40, "margin": len(set(queues[0]) & set(queues[1]))}
    assert set(result["selectors"][0]) == {"selector", "picks", "overlap"}


def test_names_stay_text_in_the_table_of_picks(tmp_path, pool):
    project = Project.create(tmp_path / "odd", probs=pool.probs, classes=["=1+1", "+2", "@3", "-4"])
    rows = list(csv.DictReader(main_table(project.compare("maxp")).decode().splitlines()))
    assert {row["predicted"][0] for row in rows} == {"'"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"selectors": ["nope"]}, "unknown selector 'nope'"),
        ({"selectors": []}, "name at least one"),
        ({"selectors": ["maxp", "bald"]}, "bald needs the model"),
        ({"budget": 0}, "budget: must be a whole number"),
        ({"seeds": 1000}, "seeds: must be a whole number from 1 to 100"),
        ({"start": 600}, "start: must be fewer than the 600"),
        ({"truth": "no-such.csv"}, "no-such.csv: No such file"),
        ({"truth": True}, "holds no true labels"),
    ],
)
def test_bad_requests_are_refused(project, truth, arguments, message):
    with pytest.raises(FailrankError, match=message):
        project.compare(**{"truth": truth} | arguments)


def test_the_command_prints_json_and_writes_csv_without_losing_a_file(tmp_path, project, truth, capsys):
    out = tmp_path / "figures.csv"
    out.write_text("precious")
    command = ["compare", str(project.path), "--truth", str(truth), "--selectors", "mcp,kcenter", "--budget", "30"]
    assert main([*command, "--json", "--csv", str(out)]) == 0
    entries = json.loads(capsys.readouterr().out)["selectors"]
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [(row["selector"], float(row["atrc"])) for row in rows] == [(e["selector"], e["atrc"]) for e in entries]
    assert (tmp_path / "figures.csv.bak").read_text() == "precious"
    assert main(command) == 0
    assert f"{entries[0]['atrc']:.1f}" in capsys.readouterr().out
    assert main(["compare", str(project.path), "--selectors", "all", "--budget", "5"]) == 0
    assert "Left out var, weighted_var" in capsys.readouterr().out


def test_hunted_labels_are_refused_as_a_new_projects_truth_and_a_random_queue_passes(tmp_path, project, pool):
    def exported(selector):
        project.label(pool.true_labels(entry.item for entry in project.queue(100, selector)))
        project.export_labels(tmp_path / f"{selector}.csv")
        return tmp_path / f"{selector}.csv"

    assert project.compare("maxp", truth=exported("random"))["items"] == 100
    with pytest.raises(FailrankError, match=r"maxp\.csv: holds labels that a selector chose"):
        Project.create(tmp_path / "again", probs=pool.probs, classes=CLASSES, truth=exported("maxp"))
    with pytest.raises(FailrankError, match="unknown selector 5"):
        project.compare(5)
