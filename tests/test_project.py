"""The public API of an existing project, and its store."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import failrank
from failrank import Answer, FailrankError, Project
from pools import CLASSES, write_images


def test_the_public_names():
    assert failrank.__all__ == sorted(
        name for name in failrank._HOMES | {"FailrankError": ""} if getattr(failrank, name)
    )
    assert set(failrank.__all__) == {
        *("Answer", "Estimate", "FailrankError", "Project", "QueueEntry", "check_learner", "use_device", "verify"),
        *("Relation", "RelationResult", "same_class", "transformation", "within_mse"),
        *("Selector", "Signals", "register_selector"),
    }


def test_labeling_with_the_default_selector_loads_no_heavy_library(project):
    code = (
        "import sys, failrank; project = failrank.Project.open(sys.argv[1]); project.label({'0': 'ant'});"
        "project.queue(5); print(sorted({'torch', 'streamlit', 'umap', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, project.path], text=True) == "[]\n"


def test_ranking_works_while_another_thread_is_importing_torch(project):
    code = (
        "import sys, failrank; sys.modules['torch'] = type(sys)('torch'); project = failrank.Project.open(sys.argv[1]);"
        "project.label({'0': 'ant'}); print([len(project.queue(5, name)) for name in ('failrank', 'entropy')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, project.path], text=True) == "[5, 5]\n"


def test_queue_entries_name_the_item_its_score_and_its_prediction(project, pool):
    (entry,) = project.queue(1, "maxp")
    row = pool.probs.max(axis=1).argmin()
    assert (entry.item, entry.predicted) == (str(row), CLASSES[pool.probs[row].argmax()])
    assert entry.score == pytest.approx(1 - pool.probs[row].max(), abs=1e-6)


@pytest.mark.parametrize("selector", ["failrank", "testrank"])
def test_the_queue_is_the_same_after_reopening_and_after_an_undo(project, pool, selector):
    def items(opened):
        return [entry.item for entry in opened.queue(20, selector)]

    project.label(pool.true_labels(range(100)))
    before = items(project)
    project.label(pool.true_labels(before[:3]))
    assert not set(before[:3]) & set(items(project))
    assert items(Project.open(project.path)) == items(project)
    assert sorted(project.undo()) == sorted(before[:3])
    assert items(project) == before


def test_the_queue_reflects_labels_stored_by_another_handle(project):
    first = project.queue(1)[0].item
    Project.open(project.path).label({first: "cat"})
    assert first not in [entry.item for entry in project.queue(600)]


answers = st.sampled_from([*CLASSES, *Answer, None])


@given(st.lists(st.just("undo") | st.dictionaries(st.sampled_from("0123"), answers, min_size=1), max_size=10))
def test_any_labels_and_undos_behave_like_a_stack_of_dictionaries(tmp_path_factory, steps):
    project = Project.create(tmp_path_factory.mktemp("stack"), probs=np.eye(4), embeddings=np.eye(4), classes=CLASSES)
    stack = []
    for step in steps:
        if step == "undo":
            assert sorted(project.undo()) == sorted(stack.pop() if stack else [])
        else:
            project.label(step)
            stack.append(step)
        merged = {item: answer for labels in stack for item, answer in labels.items()}
        expected = {item: answer for item, answer in merged.items() if answer is not None}
        assert project.answers() == Project.open(project.path).answers() == expected
        assert project.labels() == {item: answer for item, answer in expected.items() if answer in CLASSES}


def test_status_keeps_the_kinds_of_answer_apart(project, pool):
    right, wrong = np.flatnonzero(~pool.wrong), np.flatnonzero(pool.wrong)
    project.label(pool.true_labels([*right[:3], *wrong[:2]]))
    project.label({str(row): answer for row, answer in zip(right[3:], Answer, strict=False)})
    expected = {"labeled": 5, "failures": 3, "none_of_these": 1, "bad_images": 1, "skipped": 1, "unlabeled": 593}
    assert project.status().items() >= expected.items()


@pytest.mark.parametrize(("bad", "message"), [({"1": "eel"}, "no class named 'eel'"), ({"x": "ant"}, "no item 'x'")])
def test_one_bad_label_stores_none(project, bad, message):
    with pytest.raises(FailrankError, match=message):
        project.label({"0": "ant"} | bad)
    assert project.labels() == {}


@pytest.mark.parametrize(("arguments", "message"), [((-1,), "n: must be"), ((5, "best"), "unknown selector 'best'")])
def test_bad_queue_arguments(project, arguments, message):
    with pytest.raises(FailrankError, match=message):
        project.queue(*arguments)


def test_concurrent_writers_lose_nothing(project):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: Project.open(project.path).label({str(row): "bee"}), range(60)))
    assert project.labels() == {str(row): "bee" for row in range(60)}


def test_a_label_is_on_disk_when_the_call_returns(project):
    code = "import os, sys, failrank; failrank.Project.open(sys.argv[1]).label({'7': 'dog'}); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, project.path]).returncode == 9
    assert project.labels() == {"7": "dog"}


def test_a_newer_format_is_refused_untouched(project):
    database = project.path / "failrank.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = database.read_bytes()
    with pytest.raises(FailrankError, match="format 99"):
        Project.open(project.path)
    assert database.read_bytes() == before


def test_opening_something_else_names_it(tmp_path):
    with pytest.raises(FailrankError, match="nothing: not a failrank project"):
        Project.open(tmp_path / "nothing")
    (tmp_path / "failrank.db").write_text("not a database, but long enough to be taken for one" * 10)
    with pytest.raises(FailrankError, match=r"failrank\.db: file is not a database"):
        Project.open(tmp_path)


@pytest.mark.parametrize("damage", ["delete", "truncate"])
@pytest.mark.parametrize("source", ["model", "arrays"])
def test_the_cache_is_safe_to_lose(tmp_path, images, model_file, source, damage):
    given = {"model": f"{model_file}:load"} if source == "model" else {"probs": np.tile(np.eye(3), (4, 1))}
    project = Project.create(tmp_path / "project", images, **given, encoder="none")
    project.label({"r/0.png": "1"})
    before = project.queue(20)
    if damage == "delete":
        shutil.rmtree(project.path / "cache")
    for file in project.path.glob("cache/*"):
        file.write_bytes(file.read_bytes()[:130])
    assert Project.open(project.path).queue(20) == before


def test_an_image_gone_at_a_rebuild_keeps_its_label_and_leaves_the_queue(tmp_path, images, model_file):
    project = Project.create(tmp_path / "project", images, f"{model_file}:load", classes=list("rgb"), encoder="none")
    project.label({"b/0.png": "g"})
    shutil.rmtree(project.path / "cache")
    for name in ("b/0.png", "b/1.png"):
        (images / name).unlink()
    project = Project.open(project.path)
    assert {entry.item: entry.predicted for entry in project.queue(20)} == {item: item[0] for item in project.items[2:]}
    assert project.labels() == {"b/0.png": "g"}
    assert list(project.status()["set_aside"]) == ["b/0.png", "b/1.png"]


def test_labels_come_out_when_the_cache_and_the_model_are_gone(tmp_path, images, model_file):
    project = Project.create(tmp_path / "project", images, f"{model_file}:load", classes=list("rgb"), encoder="none")
    project.label({"b/0.png": "g"})
    shutil.rmtree(project.path / "cache")
    model_file.unlink()
    Project.open(project.path).export_labels(tmp_path / "out.csv")
    assert "b/0.png,g,class,,," in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("moved", [["project"], ["project", "images", "colour_model.py"]])
def test_a_project_moves_alone_or_with_its_files(tmp_path, images, model_file, moved):
    before = Project.create(tmp_path / "project", images, f"{model_file}:load", encoder="none").queue(20)
    target = tmp_path / "else where #1" / "100%"
    target.mkdir(parents=True)
    for name in moved:
        shutil.move(tmp_path / name, target)
    shutil.rmtree(target / "project" / "cache")
    project = Project.open(target / "project")
    assert project.queue(20) == before
    assert project.image("r/0.png").getpixel((0, 0)) == (250, 0, 20)


def test_a_copy_reads_its_own_images_and_never_a_strangers(tmp_path, images, model_file):
    project = Project.create(tmp_path / "project", images, f"{model_file}:load", encoder="none")
    for place in ("together", "alone"):
        shutil.copytree(project.path, tmp_path / place / "project")
    shutil.copytree(images, tmp_path / "together/images")
    write_images(tmp_path / "alone/images", dict.fromkeys(project.items, (1, 2, 3)))
    assert Project.open(tmp_path / "together/project").status()["images"] == str(tmp_path / "together/images")
    shutil.rmtree(images)
    with pytest.raises(FailrankError, match="No such file"):
        Project.open(tmp_path / "alone/project").image("r/0.png")


def test_a_rebuild_says_so_if_the_model_has_changed(tmp_path, images, model_file):
    project = Project.create(
        tmp_path / "project", images, f"{model_file}:load", embeddings=np.eye(12), classes=list("rgb")
    )
    shutil.rmtree(project.path / "cache")
    assert Project.open(project.path).status()["notes"] == []
    model_file.write_text(model_file.read_text().replace("10 *", "2 *"))
    shutil.rmtree(project.path / "cache")
    (note,) = Project.open(project.path).status()["notes"]
    assert "model changed" in note


def test_an_open_project_follows_a_restored_backup(project):
    project.label({"0": "ant"})
    backup = (project.path / "failrank.db").read_bytes()
    project.label({"1": "bee"})
    assert len(project.labels()) == 2
    (project.path / "failrank.db").write_bytes(backup)
    project.label({"2": "cat"})
    assert project.labels() == {"0": "ant", "2": "cat"}
