"""The tutorial, followed on the real demo with nothing cut short. It is the suite's one run of the whole demo."""

import csv
import re
from pathlib import Path

import pytest

from failrank import Project
from failrank.cli import main
from manual import TUTORIAL
from page_runner import Reader


def quoted(pattern):
    return float(re.search(pattern, TUTORIAL.read_text(encoding="utf-8"))[1])


def pictures_in(split):
    return {file.read_bytes() for file in Path("failrank-demo/fashion-mnist", split).rglob("*.png")}


def test_the_tutorial_finds_the_demo_models_blind_spot_and_a_round_mends_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("failrank.cli.commands.run_server", lambda *_: None)
    monkeypatch.setattr("failrank.ui.shell.server._try_port", lambda *_: None)
    assert main(["demo"]) == 0
    project = Project.open("failrank-demo")
    assert project.labels() == {}
    assert project.status()["notes"] == []
    assert not pictures_in("train") & (pictures_in("holdout") | pictures_in("pool"))

    truth = dict(csv.reader(Path("failrank-demo/fashion-mnist/truth.csv").read_text().splitlines()))
    wrong = {item for item, predicted in project.table()["predicted"].items() if predicted != truth[item]}
    assert 100 * len(wrong) / len(project.items) == pytest.approx(quoted(r"wrong on (\d+)%"), abs=0.5)
    by_uncertainty = len(wrong & {entry.item for entry in project.queue(200, "deepgini")})

    # The reader checks the output's words. Its figures vary a little by machine.
    reader = Reader(TUTORIAL)
    reader.follow()
    assert reader.names["failures"] == pytest.approx(quoted(r"(\d+) failures in 200"), abs=10)
    assert reader.names["failures"] > 1.2 * by_uncertainty
    gain = project.versions()[0]["holdout"]["gain"]["gain"]
    assert 100 * gain == pytest.approx(quoted(r"better: \+([\d.]+) points"), abs=2)
    assert project.roll_back() == 0
    estimate = project.estimate()
    assert estimate.low < quoted(r"Accuracy +([\d.]+)%") / 100 < estimate.high

    cases = project.generate()["failures"]
    project.review_cases({case["id"]: True for case in cases})
    record = project.retrain(steps=80)
    assert record["holdout"]["gain"]["verdict"] == "better"
    assert record["cases"] == len(cases) - sum(each["cases"] for each in record["cases_left_out"]) > 0.9 * len(cases)
    before = {entry.item for entry in project.queue(20)}
    project.promote()
    assert len(before & {entry.item for entry in project.queue(20)}) < 10

    assert main(["demo"]) == 0
    assert len(project.labels()) == quoted(r"Exported (\d+) answers")
