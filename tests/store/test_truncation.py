"""A database that is cut short is refused, and never read in part."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from failrank import FailrankError, Project

PAGE = 4096
ITEMS = 400
REFUSAL = r"failrank\.db: is cut short or damaged"


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "p", probs=np.eye(2)[[0] * ITEMS])


def change_and_crash(project, change):
    """Returns the database and its write-ahead log as a killed process leaves them, and then the two merged."""
    database = project.path / "failrank.db"
    before = database.read_bytes()
    with closing(sqlite3.connect(database)) as other:
        other.execute("PRAGMA user_version")  # The log stays while a connection is open.
        change()
        log = (project.path / "failrank.db-wal").read_bytes()
    return before, log, database.read_bytes()


def test_a_cut_anywhere_is_refused_and_changes_nothing(tmp_path, project):
    project.label(dict.fromkeys(project.items, "1"))
    database = project.path / "failrank.db"
    whole = database.read_bytes()
    for lost in (1, 30, 512, 2048, PAGE - 1, PAGE, PAGE + 1, len(whole) // 2, len(whole) - 200):
        database.write_bytes(whole[:-lost])
        with pytest.raises(FailrankError, match=REFUSAL):
            Project.open(project.path).export_labels(tmp_path / "out.csv")
        with pytest.raises(FailrankError, match=REFUSAL):
            project.export_labels(tmp_path / "out.csv")
        with pytest.raises(FailrankError, match=REFUSAL):
            project.label({"0": "0"})
        assert database.read_bytes() == whole[:-lost]
    assert not (tmp_path / "out.csv").exists()


def test_a_log_that_lacks_the_cut_page_does_not_hide_the_cut(project):
    project.label(dict.fromkeys(project.items, "1"))
    before, log, _ = change_and_crash(project, lambda: project._workspace.folder.add_note("a note"))
    (project.path / "failrank.db").write_bytes(before[:-100])
    (project.path / "failrank.db-wal").write_bytes(log)
    for _ in range(2):
        with pytest.raises(FailrankError, match=REFUSAL):
            Project.open(project.path)
    assert (project.path / "failrank.db-wal").read_bytes() == log


def test_a_page_that_a_full_disk_left_unfinished_is_read_from_the_log(project):
    labels = dict.fromkeys(project.items, "1")
    before, log, merged = change_and_crash(project, lambda: project.label(labels))
    assert len(merged) > len(before)
    (project.path / "failrank.db").write_bytes(merged[:-100])
    (project.path / "failrank.db-wal").write_bytes(log)
    assert Project.open(project.path).labels() == labels
