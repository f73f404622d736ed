"""Audits through the API and the commands, and their part in retraining and comparing."""

import csv
import json
import shutil

import numpy as np
import pytest

from blind_task import CLASSES as COLOURS
from blind_task import predictions, save
from failrank import Answer, FailrankError, Project
from failrank.cli import main
from failrank.records import UNUSED
from pools import CLASSES


def hunt(project, pool, count):
    project.label(pool.true_labels(np.flatnonzero(pool.blind_spot)[:8]))
    project.label(pool.true_labels(entry.item for entry in project.queue(count - 8)))


def test_without_audit_answers_there_is_no_figure_but_the_way_to_one(project, pool):
    hunt(project, pool, 100)
    with pytest.raises(FailrankError, match=r"no accuracy figure.*failrank audit"):
        project.estimate()
    assert project.report()["estimate"] is None
    items = project.audit(30)
    project.label({items[0]: Answer.SKIP})
    with pytest.raises(FailrankError, match=f"the next is {items[1]}"):
        project.estimate()


def test_an_audit_is_stored_seeded_and_of_unlabeled_items(tmp_path, project, pool):
    hunt(project, pool, 60)
    twin, other = (Project.open(shutil.copytree(project.path, tmp_path / name)) for name in "ab")
    items = project.audit(100)
    assert twin.audit(100) == items != other.audit(100, seed=1)
    assert twin.audit(100) != items
    assert len(set(items) - set(project.labels())) == 100
    project.label(pool.true_labels(items[:70]))
    reopened = Project.open(project.path)
    assert reopened.audit_queue() == items[70:]
    estimate = reopened.estimate()
    assert (estimate, estimate.audit_labels) == (project.estimate(), 70)
    assert estimate.low < 1 - pool.wrong.mean() < estimate.high < estimate.low + 0.2
    assert estimate.unfound_low < pool.wrong.sum() - project.status()["failures"] < estimate.unfound_high
    project.export_labels(tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert {row["item"] for row in rows if row["source"] == "audited"} == set(items[:70])
    project.undo()
    assert project.audit_queue() == items


@pytest.mark.parametrize("audited", [True, False])
def test_a_pool_that_is_labeled_throughout_has_its_exact_accuracy(project, pool, audited):
    project.label(pool.true_labels(project.audit(10**9) if audited else project.items))
    estimate = project.estimate()
    assert [estimate.accuracy, estimate.low, estimate.high] == pytest.approx([1 - pool.wrong.mean()] * 3)
    assert (estimate.unfound_high, project.audit(5)) == (0, [])


def test_other_answers_are_counted_in_the_open(project, pool):
    items = project.audit(100)
    project.label(pool.true_labels(items))
    plain = project.estimate()
    project.label(dict.fromkeys(items[:10], Answer.SKIP))
    skipped = project.estimate()
    assert skipped.low < plain.low < plain.high < skipped.high
    project.label({items[10]: Answer.BAD_IMAGE, items[11]: Answer.BAD_IMAGE, items[12]: Answer.NONE_OF_THESE})
    mixed = project.estimate()
    assert (mixed.unanswered, mixed.bad_images, mixed.none_of_these, mixed.audit_labels) == (10, 2, 1, 90)
    assert len(mixed.notes) == 3
    again = project.audit(600)
    assert set(items[:10]) < set(again) == set(project.audit_queue())


@pytest.mark.parametrize("arguments", [(-1,), (1.5,), (5, -1), ("9",)])
def test_a_bad_size_or_seed_is_refused(project, arguments):
    with pytest.raises(FailrankError, match="whole number"):
        project.audit(*arguments)


def test_the_commands_draw_take_an_import_and_estimate(tmp_path, capsys, project, pool):
    def run(command, *more):
        assert main([command, str(project.path), *map(str, more), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert main(["estimate", str(project.path)]) == 1
    items = run("audit", "-n", 80)
    (tmp_path / "done.csv").write_text("".join(f"{i},{label}\n" for i, label in pool.true_labels(items[:60]).items()))
    run("import", tmp_path / "done.csv")
    assert run("audit") == items[60:]
    assert run("estimate")["accuracy"] == project.estimate().accuracy
    assert main(["estimate", str(project.path)]) == 0
    assert f"{project.estimate().low:.1%} to" in capsys.readouterr().out


def test_audit_images_and_their_copies_never_train_and_serve_as_the_holdout(task):
    for row in range(75):
        save(task.root / "pool" / f"{row + 75:03}.png", task.pool[row][:, ::-1])
    project = task.project(labels=0, holdout=None)
    items = project.audit(30)
    drawn = np.array([int(item[:3]) for item in items])
    project.label({item: task.truth[item] for item in project.items if item not in items[24:]})
    record = project.retrain(steps=60)
    use = np.load(project.path / "versions/1/use.npy")
    assert set(np.flatnonzero(use == UNUSED)) == {*(drawn % 75), *(drawn % 75 + 75)}

    holdout, kept = record["holdout"], np.load(project.path / "versions/1/holdout.npz")
    assert (holdout["audit"], sorted(kept["names"])) == (True, sorted(items[:24]))
    pixels = np.array([np.asarray(project.image(str(name))) for name in kept["names"]])
    truth = [COLOURS.index(task.truth[name]) for name in kept["names"]]
    for stage, weights in (("before", None), ("after", record["weights"])):
        right = predictions(task.module(weights), pixels) == truth
        assert holdout[stage]["accuracy"] == pytest.approx(np.average(right, weights=kept["weights"]))
    assert holdout["before"]["accuracy"] == pytest.approx(project.estimate().accuracy)


def test_a_holdout_folder_comes_first_and_the_audit_still_stays_out(task):
    project = task.project(labels=0)
    project.label({item: task.truth[item] for item in project.audit(20)})
    record = project.retrain(steps=5)
    assert (record["holdout"]["audit"], record["holdout"]["images"]) == (False, 90)
    assert (record["labels"], record["images"]["labels"], record["images"]["soft"]) == (0, 0, 130)


def test_a_head_is_measured_on_an_audit_that_grows_and_the_estimate_follows_a_promotion(project, pool):
    hunt(project, pool, 30)
    items = project.audit(200)
    project.label(pool.true_labels(items[:150]) | {items[0]: Answer.NONE_OF_THESE, items[1]: Answer.SKIP})
    record = project.retrain()
    assert (record["holdout"]["images"], record["holdout"]["gain"]["verdict"]) == (149, "better")
    assert "skipped or passed over: 1" in record["notes"][1]
    project.label(pool.true_labels(items[150:]))
    project.retrain(control=True)
    assert project.versions()[0]["against_control"]["version"] == 2
    before = project.estimate()
    project.promote(1)
    assert project.estimate().accuracy > before.accuracy
    assert project.retrain(steps=5)["holdout"]["original"]["accuracy"] < 0.95


def test_an_abandoned_audit_makes_nothing_of_hunted_labels_and_can_be_closed(project, pool):
    items = project.audit(600)
    hunted = [entry.item for entry in project.queue(150) if entry.item not in items[:3]]
    project.label(pool.true_labels(hunted))
    with pytest.raises(FailrankError, match="no accuracy figure"):
        project.estimate()
    with pytest.raises(FailrankError, match="audit --close"):
        project.retrain()
    project.label(pool.true_labels(items[:3]))
    assert project.report()["classes"] == []
    project.label(pool.true_labels(items[:40]))
    before = project.estimate()
    assert project.close_audits() == 600 - len(project.labels())
    assert (project.audit_queue(), project.estimate().accuracy) == ([], before.accuracy)
    assert project.retrain(steps=5)["holdout"]["images"] == before.audit_labels < 45


def test_an_audit_image_that_the_parent_learned_is_no_test_of_its_child(project, pool):
    project.label(pool.true_labels(range(300)))
    project.promote(project.retrain(steps=5)["version"])
    project.undo()
    project.label(pool.true_labels(items := project.audit(100)))
    assert project.retrain(steps=5)["holdout"]["images"] == sum(int(item) >= 300 for item in items)


def test_selectors_are_scored_on_an_audit_whose_answers_they_never_see(project, pool):
    with pytest.raises(FailrankError, match="no audit labels"):
        project.compare(audit=True)
    hunt(project, pool, 40)
    order = [entry.item for entry in project.queue(600)]
    items = project.audit(600)
    project.label(pool.true_labels(items))
    ours, chance = project.compare(["failrank", "random"], audit=True)["selectors"]
    places = np.flatnonzero(pool.wrong[[int(item) for item in order]])
    assert ours["apfd"] == pytest.approx(100 * (1 - (places.mean() + 0.5) / len(order)))
    assert (ours["standing"], chance["standing"]) == ("best", "worse")


def test_an_export_of_audit_labels_is_no_random_sample(tmp_path, project, pool):
    project.label(dict.fromkeys(project.audit(100), CLASSES[0]))
    project.export_labels(tmp_path / "audit.csv")
    with pytest.raises(FailrankError, match="compare on the audit"):
        project.compare("maxp", truth=tmp_path / "audit.csv")
