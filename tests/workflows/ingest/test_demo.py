import csv

import pytest

from failrank import FailrankError, Project
from failrank.bundle import ASSETS
from failrank.records import no_progress
from failrank.workflows.ingest.demo import create_demo


def test_the_assets_fit_in_ten_megabytes():
    assert sum(file.stat().st_size for file in ASSETS.rglob("*") if file.is_file()) <= 10_000_000


def test_simulated_labeling_finds_the_demo_models_blind_spot_and_a_round_mends_it(tmp_path):
    create_demo(tmp_path, no_progress)
    project = Project.open(tmp_path)
    truth = dict(csv.reader((tmp_path / "fashion-mnist/truth.csv").read_text().splitlines()))
    assert project.labels() == {}
    assert project.status()["notes"] == []

    pictures = {
        split: {file.read_bytes() for file in (tmp_path / "fashion-mnist" / split).rglob("*.png")}
        for split in ("pool", "train", "holdout")
    }
    assert not pictures["train"] & (pictures["holdout"] | pictures["pool"])

    by_uncertainty = sum(truth[entry.item] != entry.predicted for entry in project.queue(200, "deepgini"))
    for _ in range(20):
        project.label({entry.item: truth[entry.item] for entry in project.queue(10)})
    assert project.status()["failures"] > 1.2 * by_uncertainty
    cases = project.generate()["failures"]
    project.review_cases({case["id"]: True for case in cases})
    record = project.retrain(steps=80)
    assert record["holdout"]["gain"]["verdict"] == "better"
    assert record["cases"] == len(cases) - sum(each["cases"] for each in record["cases_left_out"]) > 0.9 * len(cases)
    before = {entry.item for entry in project.queue(20)}
    project.promote()
    assert len(before & {entry.item for entry in project.queue(20)}) < 10

    create_demo(tmp_path, no_progress)
    assert len(project.labels()) == 200


def test_the_demo_never_writes_over_a_users_folder(tmp_path):
    (tmp_path / "fashion-mnist").mkdir()
    with pytest.raises(FailrankError, match="already exists"):
        create_demo(tmp_path, no_progress)
    assert (tmp_path / "fashion-mnist").is_dir()
