"""A job that never ended is told of by the next server, and no other job is."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from failrank.jobs import tasks
from failrank.workflows.compare.request import Scoring
from failrank.workspace import Workspace

WAITS = "import sys; sys.stdin.read(); sys.exit(1)"


@pytest.fixture
def begin(project, monkeypatch):
    """Starts a job whose worker runs the given code."""

    def begin(code, task=tasks.SCORE):
        def popen(_, **options):
            return subprocess.Popen([sys.executable, "-I", "-S", "-c", code], **options)

        monkeypatch.setattr("failrank.jobs.background.subprocess", SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE))
        workspace = Workspace(project.path)
        return workspace, workspace.start(task, Scoring([]))

    return begin


def test_a_killed_worker_is_told_of_once_by_its_server_and_by_the_next_until_dismissed(project, begin):
    first, job = begin(WAITS)
    second = Workspace(project.path)
    second.dismiss_cut_off("score")
    assert second.cut_off_jobs() == {}
    job._process.kill()
    assert "The worker" in job.wait(30).error
    assert (first.cut_off_jobs(), list(second.cut_off_jobs())) == ({}, ["score"])
    second.dismiss_cut_off("score")
    assert Workspace(project.path).cut_off_jobs() == {}


def test_doing_the_task_again_ends_the_notice(project, begin):
    begin("raise SystemExit(1)")[1].wait(30)
    workspace = Workspace(project.path)
    assert list(workspace.cut_off_jobs()) == ["score"]
    workspace.run(tasks.SCORE, Scoring([]))
    assert workspace.cut_off_jobs() == {}


def test_a_job_that_was_cancelled_gave_its_reason_or_starts_by_itself_leaves_none(project, begin):
    job = begin(WAITS)[1]
    job.cancel()
    assert job.wait(30).state == "cancelled"
    assert Workspace(project.path).cut_off_jobs() == {}
    assert begin("""print('{"error": "no such file"}'); raise SystemExit(1)""")[1].wait(30).error == "no such file"
    assert begin("raise SystemExit(1)", tasks.REPORT)[1].wait(30).state == "failed"
    assert Workspace(project.path).cut_off_jobs() == {}
