"""Projects as earlier formats stored them, in stored/."""

import csv
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest
from PIL import Image
from safetensors.numpy import load_file

from failrank import Answer, Project
from failrank.store.database import FORMAT_VERSION
from failrank.wording.rounds import round_facts


def schema(project):
    with closing(sqlite3.connect(project.path / "failrank.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        return connection.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def opened(name, tmp_path):
    return Project.open(shutil.copytree(Path(__file__).with_name("stored") / name, tmp_path / "old"), annotator="user")


def picked(record, *keys):
    return tuple(record[key] for key in keys)


def test_a_project_of_format_4_knows_its_pictures_in_files_that_were_saved_again(tmp_path, project):
    path = shutil.copytree(Path(__file__).with_name("stored") / "format-4", tmp_path / "old")
    for file in (path / "images").iterdir():
        file.write_bytes(file.read_bytes() + b"a trailer")
    old = Project.open(path)
    assert schema(old) == schema(project)
    assert old.sync()["resaved"] == ["0.png", "1.png", "2.jpg", "3.jpg"]
    assert old.labels() == {"0.png": "ant", "2.jpg": "bee"}


def test_a_project_of_format_3_opens_with_its_set_up_and_labels(tmp_path, project):
    old = opened("format-3", tmp_path)
    assert schema(old) == schema(project)
    assert (old.classes, old.items) == (["ant", "bee", "cat"], [f"{row:02}.png" for row in range(24)])
    assert old.image("00.png").getpixel((0, 0)) == (187, 95, 76)
    by_answer = {
        "ant": [0, 3, 6, 18, 21],
        "bee": [4, 13, 16, 22],
        "cat": [1, 2, 5, 11, 20, 23],
        Answer.NONE_OF_THESE: [7],
        Answer.BAD_IMAGE: [8],
        Answer.SKIP: [12],
    }
    assert old.answers() == {f"{row:02}.png": answer for answer, rows in by_answer.items() for row in rows}
    status = old.status()
    assert picked(status, "model", "further_models", "metadata") == ("model.py:load", ["model.py:other"], ["camera"])
    assert picked(status, "images", "failures", "notes", "warnings") == (str(old.path / "images"), 3, [], [])
    (by_camera,) = old.report()["slices"]
    assert [picked(part, "name", "images") for part in by_camera["slices"]] == [("north", 9), ("south", 14)]


def test_a_project_of_format_3_keeps_its_history_and_second_opinions(tmp_path):
    old = opened("format-3", tmp_path)
    old.export_labels(tmp_path / "labels.csv")
    rows = {row["item"]: row for row in csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())}
    columns = ("predicted", "source", "annotator", "time")
    assert picked(rows["05.png"], *columns) == ("bee", "hunted", "user", "2026-12-29T08:49:45.923+00:00")
    assert picked(rows["11.png"], *columns) == ("cat", "audited", "user", "2026-12-29T08:49:46.023+00:00")

    team = old.team()
    labelers = [picked(labeler, "name", "answers", "second_opinions") for labeler in team["labelers"]]
    assert labelers == [("user", 17, 0), ("second", 0, 2)]
    assert (team["overlap"], team["agreement"]["agreement"]) == (0.25, 0.5)
    (conflict,) = team["conflicts"]
    answers = [picked(answer, "annotator", "label") for answer in conflict["answers"]]
    assert (conflict["item"], answers) == ("02.png", [("user", "cat"), ("second", "bee")])

    assert (old.undo(), old.labels()["01.png"]) == (["01.png"], "bee")
    # The label of 10.png came between the last two of these, and was undone before the project was stored.
    assert [len(old.undo()) for _ in range(5)] == [1, 8, 2, 7, 0]
    assert old.labels() == {"00.png": "ant", "02.png": "bee"}


def test_a_project_of_format_3_gives_the_estimate_and_queue_that_it_gave(tmp_path):
    old = opened("format-3", tmp_path)
    estimate = asdict(old.estimate())
    assert picked(estimate, "accuracy", "low", "high") == pytest.approx((0.8563, 15 / 23, 20 / 23), abs=1e-4)
    assert (picked(estimate, "audit_labels", "unanswered"), old.audit_queue()) == ((8, 1), ["17.png"])
    queue = old.queue(99)
    assert [entry.item for entry in queue] == [f"{row:02}.png" for row in (19, 10, 15, 14, 9, 17, 12)]
    assert [entry.predicted for entry in queue] == ["bee", "bee", "ant", "cat", "ant", "cat", "ant"]
    scores = [0.3087, 0.2337, 0.1839, 0.1629, 0.1402, 0.0851, 0.1202]
    assert [entry.score for entry in queue] == pytest.approx(scores, abs=1e-3)
    assert [entry.item for entry in old.queue(3, "disagreement")] == ["14.png", "17.png", "19.png"]


def test_a_project_of_format_3_keeps_its_version_and_cases(tmp_path):
    old = opened("format-3", tmp_path)
    (record,) = old.versions()
    assert (old.version, picked(record, "version", "parent", "kind", "in_use")) == (1, (1, 0, "model", True))
    assert picked(record, "labels", "new_labels", "cases", "new_cases") == (7, 7, 2, 2)
    assert picked(record["settings"], "mode", "steps", "learning_rate") == ("finetune", 10, 0.05)
    assert picked(record["robustness"], "before", "after") == pytest.approx((0.2334, 0.2759), abs=1e-4)
    assert old.export_model(tmp_path / "out.safetensors") == 1
    assert load_file(tmp_path / "out.safetensors")["2.bias"] == pytest.approx([-0.2581, -0.2575, -1.7343], abs=1e-4)

    (run,) = old.runs()
    assert picked(run, "run", "method", "version", "accepted", "rejected", "pending") == (1, "fgsm", 0, 2, 1, 1)
    assert [picked(case, "id", "source", "label", "predicted", "decision", "barred") for case in old.cases()] == [
        (1, "04.png", "bee", "ant", "accepted", None),
        (2, "02.png", "cat", "ant", "accepted", None),
        (3, "06.png", "ant", "bee", "rejected", None),
        (4, "03.png", "ant", "bee", "pending", None),
    ]
    for case in old.cases():
        with Image.open(case["path"]) as changed, Image.open(case["source_path"]) as source:
            assert changed.tobytes() != source.tobytes() == old.image(case["source"]).tobytes()


def test_work_goes_on_in_a_project_of_format_3(tmp_path):
    old = opened("format-3", tmp_path)
    old.label({"17.png": "cat", "19.png": "bee"})
    assert (old.estimate().audit_labels, old.audit_queue()) == (9, [])
    old.review_cases({4: True})
    record = old.retrain(steps=2)
    assert picked(record, "version", "parent", "labels", "cases", "new_cases") == (2, 1, 8, 3, 1)
    assert (old.promote(), old.roll_back(), old.roll_back()) == (2, 1, 0)
    # With no cache stored, the original's predictions come from the model file in the project's new place.
    assert [entry.item for entry in old.queue(2, "margin")] == ["14.png", "10.png"]
    assert (Project.open(old.path).version, len(old.labels())) == (0, 17)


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
