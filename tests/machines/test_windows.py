"""Work on an open project under Windows's rule: no file that is mapped or open is replaced, renamed or deleted."""

import errno
import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from failrank import FailrankError, Project, systems
from failrank.files import atomic_write
from failrank.store import mapping
from failrank.store.mapping import mapped
from failrank.workspace import Workspace
from pools import write_images
from staged_pool import SIZE, StagedPool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the rule is simulated through /proc")


def in_use():
    files = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            files.append(str(descriptor.readlink()))
    return [file for file in files if not os.path.isdir(file)]  # noqa: PTH112


@pytest.fixture
def refused(monkeypatch):
    """The files that the rule has held back, also where the error was passed over."""
    held = []

    def ruled(operation):
        def call(*paths, dir_fd=None, **options):
            folder = f"/proc/self/fd/{dir_fd}" if dir_fd is not None else "."
            busy = [f"{file}/" for file in in_use()]
            for path in (Path(folder, path).resolve() for path in paths):
                if any(file.startswith(f"{path}/") for file in busy):
                    held.append(path.name)
                    raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))
            return operation(*paths, **options, **({} if dir_fd is None else {"dir_fd": dir_fd}))

        return call

    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, ruled(getattr(os, name)))
    monkeypatch.setenv(systems.VARIABLE, "win32")
    monkeypatch.setattr("failrank.files._READER_SECONDS", 2)
    monkeypatch.setattr(mapping, "_copies", {})
    return held


def test_the_rule_stops_the_usual_way(tmp_path, refused, monkeypatch):
    monkeypatch.delenv(systems.VARIABLE)
    np.save(file := tmp_path / "a.npy", np.arange(3))
    held = mapped(file)
    with pytest.raises(FailrankError, match="being used"), atomic_write(file):
        pass
    assert held is not None


def test_an_open_project_is_indexed_synced_retrained_and_promoted(tmp_path, refused, monkeypatch):
    staged = StagedPool(tmp_path)
    project = staged.cut_off(monkeypatch, **staged.arrays)
    assert not (project.path / ".unfinished" / "draft").exists()
    opened = [Workspace(project.path).signals]

    assert project.index() is None
    assert not (project.path / "inputs" / "backlog").exists()
    opened.append(Workspace(project.path).signals)
    truth = dict(zip(staged.names, staged.pool.truth, strict=True))
    project.label({name: project.classes[truth[name]] for name in staged.names[:120]})
    project.retrain(steps=2)
    assert project.promote() == 1
    opened.append(Workspace(project.path).signals)

    write_images(staged.images, {"new.png": [1, 2, 3]})
    assert project.sync(probs=staged.pool.probs[:1], embeddings=staged.pool.embeddings[:1])["added"] == ["new.png"]
    queue = project.queue(SIZE)
    assert len(queue) == SIZE + 1 - 120
    assert [len(signals.probs) for signals in opened] == [32, SIZE, SIZE]
    monkeypatch.delenv(systems.VARIABLE)
    assert Project.open(shutil.copytree(project.path, tmp_path / "copy")).queue(SIZE) == queue
    shutil.rmtree(project.path)
    assert set(refused) <= {"lock"}  # The draft's, which Windows deletes when it is freed.


def test_a_write_waits_for_a_reader(tmp_path, refused):
    (file := tmp_path / "run.json").write_text("old")
    threading.Timer(0.2, file.open().close).start()
    with atomic_write(file) as stream:
        stream.write(b"new")
    assert refused and file.read_text() == "new"


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3), np.arange(6).reshape(2, 3).T, np.zeros((0, 4))])
def test_a_copy_is_made_once_and_follows_its_file(tmp_path, refused, array):
    np.save(file := tmp_path / "a.npy", array)
    np.testing.assert_array_equal(first := mapped(file), array, strict=True)
    assert mapped(file).ctypes.data == first.ctypes.data and not first.flags.writeable
    with atomic_write(file) as stream:
        np.save(stream, np.arange(9))
    assert mapped(file).tolist() == list(range(9))
    np.testing.assert_array_equal(first, array)
    for damaged in (file.read_bytes()[:-1], b"", b"text"):
        file.write_bytes(damaged)
        assert mapped(file) is None
    np.save(file, np.array([{}]))
    assert mapped(file) is None


def test_a_full_temporary_folder_does_not_pass_for_a_damaged_file(tmp_path, refused, monkeypatch):
    np.save(file := tmp_path / "a.npy", np.arange(3))
    monkeypatch.setattr(mapping, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(FailrankError, match=r"a\.npy: cannot be copied to the temporary folder: No space left"):
        mapped(file)
