"""A project that cannot be written, as a user meets it whom permissions bind."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from failrank import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")

STORED = Path(__file__).parents[1] / "stored"
# Root is bound by permissions once it has no capabilities.
BOUND = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if sys.platform == "linux" and os.getuid() == 0 else []
REFUSAL = "is read-only, so nothing can be stored in it"
SESSION = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout
from failrank import FailrankError, Project
from failrank.cli import main
from failrank.jobs import tasks
from failrank.workflows.ingest.request import SyncRequest
from failrank.workspace import Workspace
from pathlib import Path

def cli(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        failed = main([*arguments, "--json"])
    return errors.getvalue() if failed else json.loads(out.getvalue())

for line in sys.stdin:
    try:
        result = eval(line)
    except Exception as error:
        result = str(error) if isinstance(error, FailrankError) else type(error).__name__
    print(json.dumps(result, default=str), flush=True)
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """It gives an expression's value, or its error, in one process that permissions bind."""
    temporary = tmp_path_factory.mktemp("temporary")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([*BOUND, sys.executable, "-c", SESSION], env=environment, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        (locked := tmp_path_factory.mktemp("locked")).chmod(0o555)
        assert evaluate(f"Path('{locked}/file').touch()") == "PermissionError"
        yield evaluate
    assert not list(temporary.glob("failrank*"))


def cli(user, *arguments):
    return user(f"cli(*{list(map(str, arguments))})")


def lock(path, what="all", writable=False):
    for file in {"all": [path, *path.rglob("*")], "database": [path / "failrank.db"], "folder": [path]}[what]:
        file.chmod(file.stat().st_mode | 0o200 if writable else file.stat().st_mode & ~0o222)


def content(path):
    files = (file for file in path.rglob("*") if "__pycache__" not in file.parts)
    return {file: file.is_file() and file.read_bytes() for file in files}


@pytest.mark.parametrize(
    ("stored", "what"), [("format-1", "all"), ("format-2", "database"), ("format-3", "all"), (None, "folder")]
)
def test_it_reads_as_a_writable_copy_does_and_is_left_as_it_was(tmp_path, user, project, stored, what):
    project.label(dict.fromkeys(project.audit(20), "ant"))
    path = shutil.copytree(STORED / stored if stored else project.path, tmp_path / "a/p")
    twin = shutil.copytree(path, tmp_path / "b/p")
    lock(path, what)
    before = content(path)
    status = cli(user, "status", path)
    assert (status["labeled"], status["warnings"][-1][:26]) == (
        len(Project.open(twin).labels()),
        "This project is read-only.",
    )
    assert cli(user, "queue", path) == cli(user, "queue", twin)
    if stored != "format-1":  # It has no audit.
        assert cli(user, "estimate", path)["accuracy"] == Project.open(twin).estimate().accuracy
    report = cli(user, "report", path)
    assert (report["path"], report["groups"]) == (None, cli(user, "report", twin)["groups"])
    assert Path(cli(user, "report", path, "--html", tmp_path / "r.html")["path"]).stat().st_size
    for folder in (path, twin):
        cli(user, "export", folder, folder.parent / "labels.csv")
    assert (tmp_path / "a/labels.csv").read_text() == (tmp_path / "b/labels.csv").read_text()

    for command in (["sync"], ["retrain"], ["promote", "0"], ["audit", "-n", "3"], ["team", "--overlap", "0.5"]):
        assert f"{path}: {REFUSAL}" in cli(user, command[0], path, *command[1:])
    user(f"(p := Project.open('{path}'))")
    assert REFUSAL in user("p.label({p.items[-1]: 'ant'})")
    assert REFUSAL in user("Workspace(p.path).start(tasks.SYNC, SyncRequest())")
    assert content(path) == before

    lock(path, what, writable=True)
    assert user("p.label({p.items[-1]: 'cat'})") is None
    assert "read-only" not in user("'Warnings: ' + ' '.join(p.status()['warnings'])")
    assert Project.open(path).labels()[user("p.items[-1]")] == "cat"


@pytest.mark.parametrize("left", [["-wal"], ["-wal", "-shm"]])
def test_labels_that_are_still_in_the_log_are_read(tmp_path, user, project, left):
    with closing(sqlite3.connect(project.path / "failrank.db")) as other:
        other.execute("PRAGMA user_version")  # The log stays while a connection is open.
        project.label({"7": "bee"})
        subprocess.run(["cp", "-r", project.path, path := tmp_path / "copy"], check=True)
    if "-shm" not in left:
        (path / "failrank.db-shm").unlink()
    with closing(sqlite3.connect(f"file:{path}/failrank.db?immutable=1", uri=True)) as without_log:
        assert without_log.execute("SELECT * FROM events").fetchall() == []
    lock(path)
    before = content(path)
    assert (user(f"Project.open('{path}').labels()"), content(path)) == ({"7": "bee"}, before)

    for what in ("folder", "database"):  # The files beside it stay read-only.
        lock(path, what, writable=True)
    assert user(f"(p := Project.open('{path}')).label({{'8': 'cat'}}) or p.labels()") == {"7": "bee", "8": "cat"}


def test_a_reader_follows_someone_who_may_write(user, project):
    lock(project.path, "folder")
    assert user(f"(p := Project.open('{project.path}')).labels()") == {}
    for count in range(1, 4):
        lock(project.path, "folder", writable=True)
        project.label({str(count): "bee"})
        lock(project.path, "folder")
        assert len(user("p.labels()")) == count


@pytest.mark.skipif(not BOUND, reason="only root can make another user's file")
def test_another_users_index_file_is_named_with_the_way_out(user, project):
    (index := project.path / "failrank.db-shm").write_bytes(bytes(32768))
    os.chown(index, 65534, 65534)
    refusal = user(f"Project.open('{project.path}').label({{'1': 'bee'}})")
    assert refusal.startswith(f"{index}: is read-only") and "delete it while nobody" in refusal


def test_images_that_are_away_are_set_aside_without_being_stored(tmp_path, user, images, model_file):
    path = Project.create(tmp_path / "p", images, f"{model_file}:load", encoder="none").path
    shutil.rmtree(path / "cache")
    (images / "r/0.png").unlink()
    lock(path)
    before = content(path)
    assert len(cli(user, "queue", path, "-n", 99)) == 11
    assert (list(cli(user, "status", path)["set_aside"]), content(path)) == (["r/0.png"], before)


def test_its_cache_is_used_and_a_workers_results_reach_the_app(tmp_path, user, images, model_file):
    path = Project.create(tmp_path / "p", images, f"{model_file}:load", encoder="none").path
    for file in (model_file, *path.glob("cache/*neighbors*")):
        file.unlink()
    lock(path)
    assert user(f"(w := Workspace(Path('{path}'), steady=True)).is_ready(), w.read_only") == [False, True]
    assert user("w.rebuild_job().wait().state, w.is_ready()") == ["done", True]


def test_a_cut_database_is_refused_under_its_own_name(user, project):
    (database := project.path / "failrank.db").write_bytes(database.read_bytes()[:-100])
    lock(project.path)
    assert f"{database}: is cut short" in cli(user, "status", project.path)
