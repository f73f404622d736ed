"""Users' text reaches a terminal with its control characters escaped."""

import contextlib
import json
import sys
import unicodedata

import numpy as np
import pytest

from failrank import Project
from failrank.cli import main
from failrank.cli.tables import aligned
from failrank.jobs.terminal import terminal_progress
from pools import write_images

RAW = "\x1b]0;t\x07\x9b2J\u202e\r\nx"
SHOWN = r"\x1b]0;t\x07\x9b2J\u202e\r\nx"
ORDINARY = "caf\u00e9 \u732b 9.41\u202fAM \U0001f469\u200d\U0001f52c.png"


@pytest.fixture
def run(capsys, caplog, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        caplog.clear()
        with contextlib.suppress(SystemExit):
            main(arguments)
        return "".join([*capsys.readouterr(), *caplog.messages])

    return run


@pytest.fixture
def made(run, tmp_path):
    write_images(tmp_path / "images", {f"{RAW}.png": (9, 0, 0), ORDINARY: (0, 9, 0)})
    (tmp_path / "images" / f"empty{RAW}.png").touch()
    probs = np.array([[0.9, 0.1], [0.4, 0.6]])
    Project.create("p", "images", probs=probs, embeddings=np.eye(2), classes=[f"a{RAW}", "b"])


def test_names_are_escaped_in_results_errors_and_notes(run, made, tmp_path):
    np.save(tmp_path / "probs.npy", np.full((2, 2), 0.5))
    for arguments, shown in (
        (["queue", "p"], f"a{SHOWN}  {SHOWN}.png"),
        (["status", "p"], f"Set aside empty{SHOWN}.png"),
        (["sync", "p"], f"Set aside empty{SHOWN}.png"),
        (["import", "p", RAW], f"{SHOWN}: No such file"),
        (["status", "p", RAW], f"unrecognized arguments: {SHOWN}"),
        (["export", "p", "\x1b[2J.csv"], r"to \x1b[2J.csv"),
        (["audit", "p"], r"\x1b]0;t\x07\x9b2J\u202e\r"),
        (["init", "q", "--images", "images", "--probs", "probs.npy", "--encoder", "none"], f"empty{SHOWN}.png"),
    ):
        text = run(*arguments)
        assert shown in text
        assert not set(text) & set("\x1b\x07\x9b\u202e")


def test_json_is_exact_and_ordinary_names_are_unchanged(run, made):
    assert {entry["item"] for entry in json.loads(run("queue", "p", "--json"))} == {f"{RAW}.png", ORDINARY}
    assert ORDINARY in run("audit", "p").splitlines()


def test_a_table_stays_aligned():
    assert aligned([["a\tb", "1"], ["c", "2"]]).splitlines() == [r"a\tb  1", "c     2"]


def test_every_control_character_is_escaped():
    steering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    for character in map(chr, range(0x10000)):
        if (
            unicodedata.category(character) in {"Cc", "Zl", "Zp", "Cs"}
            or unicodedata.bidirectional(character) in steering
        ):
            shown = aligned([[character]])
            assert shown.isprintable()
            assert shown.encode("ascii").decode("unicode_escape") == character


def test_progress_is_escaped(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with terminal_progress() as progress:
        progress(f"Scoring with {RAW}", 0, 0)
    assert f"Scoring with {SHOWN}" in capsys.readouterr().err


def test_running_out_of_memory_is_one_line(run, monkeypatch):
    monkeypatch.setattr(Project, "open", lambda path: np.empty(2**60, np.uint8))
    assert run("status", "p") == "failrank: error: there is not enough free memory for this\n"
