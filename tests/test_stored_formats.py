"""Projects as earlier formats stored them, in stored/."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from failrank import Answer, Project
from failrank.store.database import FORMAT_VERSION
from failrank.wording.rounds import round_facts


def schema(project):
    with closing(sqlite3.connect(project.path / "failrank.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        return connection.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def opened(name, tmp_path):
    return Project.open(shutil.copytree(Path(__file__).with_name("stored") / name, tmp_path / "old"), annotator="user")


def test_a_project_of_format_2_opens_whole_with_its_audit_and_version(tmp_path, project):
    old = opened("format-2", tmp_path)
    assert schema(old) == schema(project)
    assert (len(old.answers()), old.answers()["02.png"], old.labels()["19.png"]) == (9, Answer.BAD_IMAGE, "dog")
    assert (old.estimate().accuracy, old.estimate().audit_labels) == (pytest.approx(16 / 23), 6)
    (record,) = old.versions()
    assert (old.version, record["cases"], record["robustness"], old.cases()) == (1, 0, None, [])
    assert "2 labeled" in round_facts(record)["Images"]
    assert len(old.queue(99, "disagreement")) == 15
    assert old.retrain(steps=2)["parent"] == 1


def test_a_project_of_format_1_opens_whole_and_takes_an_audit(tmp_path, project):
    old = opened("format-1", tmp_path)
    assert schema(old) == schema(project)
    assert old.answers() == {
        "a/00.png": "ant",
        "a/02.png": "dog",
        "b/01.png": "cat",
        "b/03.png": Answer.NONE_OF_THESE,
        "b/05.png": Answer.BAD_IMAGE,
        "b/07.png": Answer.SKIP,
    }
    assert (old.version, old.versions()[0]["labels"], len(old.queue(99))) == (1, 3, 19)
    assert old.image("a/02.png").getpixel((0, 0)) == (20, 235, 77)
    assert (old.undo(), old.labels()["a/02.png"]) == (["a/02.png"], "bee")
    old.label(dict.fromkeys(old.audit(6), "ant"))
    assert old.estimate().audit_labels == 6
