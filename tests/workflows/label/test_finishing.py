"""Finishing a pool, through the facade and the command."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from failrank import Answer, FailrankError, Project
from failrank.cli import main
from failrank.finish_records import FINISH, Lapse, Outlook, Stage
from failrank.ranking.kernel_votes import corrected
from failrank.ranking.true_class import Suggestions
from failrank.records import UNANSWERED
from failrank.workspace import Workspace
from pools import CLASSES, blind_spot_pool, checking_sample, write_images

POOL = blind_spot_pool(440, seed=1)
SIZE = 400
TARGET = 0.95


def answer(item):
    return CLASSES[POOL.truth[int(item.removesuffix(".png"))]]


def finish(project, accuracy=TARGET, answer=answer, seed=0):
    """Returns the items that were asked for."""
    asked = []
    while not (step := project.finish(accuracy, seed)).done:
        assert step.items
        asked += step.items
        project.label({item: answer(item) for item in step.items})
    assert len(set(asked)) == len(asked)
    return asked


def opened(project):
    return Workspace(project.path)


def made(path, size=SIZE, **options):
    arrays = {"probs": POOL.probs[:size], "embeddings": POOL.embeddings[:size], "classes": CLASSES}
    return Project.create(path, **arrays | options)


def add_images(root, rows):
    return write_images(root, {f"{row:03}.png": (row % 256, row // 256, 0) for row in rows}, (4, 4))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    finish(made(root / "project", images=add_images(root / "images", range(SIZE))))
    return root


@pytest.fixture
def done(original, tmp_path):
    return Project.open(shutil.copytree(original, tmp_path / "copy") / "project")


def machine_items(project):
    workspace = opened(project)
    return [workspace.names[row] for row in np.flatnonzero(workspace.machine_labels() >= 0)]


def test_the_machine_labels_the_rest_and_its_labels_are_nobodys(done):
    workspace = opened(done)
    machine = workspace.machine_labels()
    people = workspace.answers().codes
    assert np.array_equal(machine >= 0, people == UNANSWERED)
    assert np.mean(np.maximum(machine, people) == POOL.truth[:SIZE]) >= workspace.promise().bound >= TARGET
    assert done.status()["unlabeled"] == np.sum(machine >= 0) > SIZE / 3
    assert {(event.source, event.selector) for event in workspace.log.standing()} == {("hunted", FINISH)}
    step = done.finish(TARGET)
    assert (step.done, step.items, step.remaining, step.machine_labels) == (True, [], 0, np.sum(machine >= 0))
    assert [each.machine for each in step.classes] == np.bincount(machine[machine >= 0]).tolist()
    assert [each.people for each in step.classes] == np.bincount(people[people >= 0]).tolist()
    assert sum(each.checked for each in step.classes) == checking_sample(workspace).sum() > 0


def test_a_persons_answer_outranks_a_machine_label_and_an_error_found_raises_the_bound(done):
    before = opened(done).promise()
    item = machine_items(done)[0]
    done.label({item: Answer.NONE_OF_THESE})
    after = opened(done).promise()
    assert item not in machine_items(done)
    assert after.stands
    assert after.bound == pytest.approx(before.bound + 1 / SIZE)


def test_a_rename_a_merge_and_a_promotion_keep_the_promise(done):
    before = opened(done).promise()
    done.promote(done.add_version(probs=POOL.probs[:SIZE, ::-1]))
    done.rename_class("ant", "wasp")
    done.merge_classes(["wasp", "dog"], into="other")
    after = opened(done).promise()
    assert after.stands
    assert after.bound >= before.bound
    assert [each.name for each in done.finish(TARGET).classes] == done.classes
    assert sum(each.machine for each in done.finish(TARGET).classes) == before.machine_labels


def test_a_new_class_needs_a_new_check_unless_it_is_undone(done):
    done.add_class("fox")
    assert opened(done).promise().lapse is Lapse.CLASS_ADDED
    done.undo()
    assert opened(done).promise().stands
    done.add_class("fox")
    assert finish(done)
    assert opened(done).promise().stands
    attempts = [batch.check.attempt for batch in opened(done).folder.finishing.ledger().batches if batch.check]
    assert attempts[-1] > attempts[0]


def test_removing_a_class_takes_its_machine_labels(done):
    done.remove_class("bee")
    assert opened(done).promise().lapse is Lapse.CLASS_REMOVED
    assert opened(done).promise().uncovered > 0
    finish(done, answer=lambda item: Answer.NONE_OF_THESE if answer(item) == "bee" else answer(item))
    assert opened(done).promise().stands


def test_an_undone_or_corrected_answer_of_the_sample_ends_the_promise_until_it_is_made_good(done):
    workspace = opened(done)
    row = np.flatnonzero(checking_sample(workspace) & (workspace.predicted == POOL.truth[:SIZE]))[0]
    item = workspace.names[row]
    done.label({item: None})
    assert opened(done).promise().lapse is Lapse.ANSWERS_CHANGED
    assert finish(done) == [item]
    done.label({workspace.names[row]: Answer.NONE_OF_THESE for row in np.flatnonzero(checking_sample(workspace))[:9]})
    assert opened(done).promise().lapse is Lapse.ANSWERS_CHANGED
    done.undo()
    assert opened(done).promise().stands


def test_new_images_are_not_covered_and_take_few_labels(done):
    add_images(done.path.parent / "images", range(SIZE, 440))
    done.sync(probs=POOL.probs, embeddings=POOL.embeddings)
    promise = opened(done).promise()
    assert (promise.lapse, promise.uncovered) == (Lapse.NEW_IMAGES, 40)
    assert 0 < len(finish(done)) < 40
    assert len(machine_items(done)) + len(done.labels()) == 440


def test_a_checked_image_that_leaves_still_counts_and_a_smaller_pool_allows_fewer_errors(done):
    workspace = opened(done)
    errors = (1 - workspace.promise().bound) * SIZE
    gone = np.flatnonzero(checking_sample(workspace))
    for row in gone:
        (done.path.parent / "images" / workspace.names[row]).unlink()
    done.sync()
    promise = opened(done).promise()
    assert (1 - promise.bound) * (SIZE - len(gone)) == pytest.approx(errors)
    assert promise.lapse is Lapse.IMAGES_REMOVED
    assert len(finish(done)) < len(gone)


def test_no_seed_target_or_restart_draws_another_sample(tmp_path):
    project = made(tmp_path / "project")
    workspace = opened(project)
    while (step := project.finish(TARGET)) and workspace.finish_state().stage is Stage.ASKING:
        project.label({item: answer(item) for item in step.items})
    project.stop_finish(discard=True)
    assert workspace.finish_state().stage is Stage.OFF
    assert project.finish(0.96, seed=5).items == project.finish(TARGET, seed=6).items == step.items
    project.label({item: answer(item) for item in step.items[:0:-1]})
    assert project.finish(TARGET).items == step.items[:1]


def test_discarded_labels_come_back_without_more_work_and_a_higher_target_builds_on_them(done):
    items = machine_items(done)
    done.stop_finish()
    assert machine_items(done) == items
    done.stop_finish(discard=True)
    assert (machine_items(done), opened(done).promise()) == ([], None)
    assert finish(done) == finish(done, 0.9) == []
    assert machine_items(done) == items
    assert not done.finish(0.98).done
    assert opened(done).promise().accuracy == 0.9
    assert len(finish(done, 0.98)) < len(items)


def test_open_audit_images_are_answered_as_the_audits(tmp_path):
    project = made(tmp_path / "project")
    audit = project.audit(40)
    assert project.finish(TARGET).items[:40] == audit
    finish(project)
    estimate = project.estimate()
    assert (estimate.audit_labels, estimate.from_queue) == (40, 0)


def test_a_few_skips_count_as_wrong_and_too_many_are_told_early(tmp_path):
    project = made(tmp_path / "project")
    with pytest.raises(FailrankError, match="cannot reach 95%, as skipped images count as wrong"):
        finish(project, answer=lambda item: Answer.SKIP if int(item) % 2 else answer(item))
    assert len(project.answers()) < 80
    assert opened(project).finish_state().forecast.outlook is Outlook.OUT_OF_REACH
    assert machine_items(project) == []
    project.stop_finish()
    others = {0: Answer.SKIP, 1: Answer.BAD_IMAGE, 2: Answer.NONE_OF_THESE}
    finish(project, answer=lambda item: others.get(int(item) % 80) or answer(item))
    assert opened(project).promise().stands


def test_callers_at_once_get_one_batch(tmp_path):
    path = made(tmp_path / "project").path
    with ThreadPoolExecutor(3) as threads:
        steps = list(threads.map(lambda seed: Project.open(path).finish(TARGET, 0).items, range(3)))
    assert steps[0] == steps[1] == steps[2]
    assert len(Workspace(path).folder.finishing.ledger().batches) == 1


@pytest.mark.parametrize(("size", "accuracy"), [(1, 0.98), (2, 0.5), (12, 0.98), (30, 1)])
@pytest.mark.parametrize("has_model", [True, False])
def test_a_tiny_pool_ends(tmp_path, size, accuracy, has_model):
    project = made(tmp_path / "project", size, **({} if has_model else {"probs": None}))
    finish(project, accuracy)
    assert len(project.labels()) >= accuracy * size
    assert len(project.labels()) + len(machine_items(project)) == size


def test_without_a_model_or_classes_there_is_no_forecast_at_first(tmp_path):
    project = made(tmp_path / "project", probs=None, classes=None)
    assert opened(project).finish_forecast(TARGET).outlook is Outlook.UNKNOWN
    assert project.finish(TARGET).remaining is None
    for name in CLASSES:
        project.add_class(name)
    assert len(finish(project)) < 0.6 * SIZE
    machine = opened(project).machine_labels()
    assert np.sum((machine >= 0) & (machine != POOL.truth[:SIZE])) <= 20


@pytest.mark.parametrize("accuracy", [0, 98, -1, float("nan"), "0.98", None, True])
def test_a_bad_target_is_refused(done, accuracy):
    with pytest.raises(FailrankError, match="accuracy: must be a share"):
        done.finish(accuracy)


def test_the_command(done, capsys):
    def run(*flags):
        assert main(["finish", str(done.path), *flags]) == 0
        return capsys.readouterr().out

    assert "at least 95% of the whole pool has the right class" in run()
    tokens = opened(done).folder.finishing.ledger().tokens
    forecast = json.loads(run("--accuracy", "1", "--dry-run", "--json"))
    left = len(machine_items(done))
    assert forecast == {"remaining": left, "unlabeled": left, "outlook": "nearly_all", "promised": TARGET}
    assert opened(done).folder.finishing.ledger().tokens == tokens
    assert run("--accuracy", "0.99").split() == json.loads(run("--json"))["items"] == done.finish(0.99).items
    run("--discard")
    assert machine_items(done) == []


@pytest.mark.parametrize("is_noise", [False, True])
def test_labels_correct_the_suggestions_nearby_unless_the_embeddings_are_noise(is_noise):
    embeddings = np.random.default_rng(0).normal(size=(440, 24)).astype(np.float32) if is_noise else POOL.embeddings
    found = Suggestions(np.tile(np.arange(4), (440, 1)), np.tile(np.float32([0.4, 0.3, 0.2, 0.1]), (440, 1)))
    result = corrected(found, embeddings, np.arange(440), POOL.truth[:200], 4)
    if is_noise:
        assert np.abs(result.chances - found.chances[200:]).mean() < 0.03
    else:
        assert np.array_equal(result.codes[:, 0], POOL.truth[200:])
