"""Projects as earlier formats stored them, in stored/."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from failrank import Answer, Project
from failrank.store.database import FORMAT_VERSION


def schema(project):
    with closing(sqlite3.connect(project.path / "failrank.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        return connection.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def test_a_project_of_format_1_opens_whole_and_takes_an_audit(tmp_path, project):
    old = Project.open(
        shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "old"), annotator="user"
    )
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
