import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from blind_task import save
from failrank import Answer, FailrankError, Project
from failrank.cli import main
from failrank.evaluation import slices
from failrank.evaluation.failure_groups import calibrated
from failrank.formats.report.words import percent, roughly
from pools import CLASSES, blind_spot_pool, write_images


def test_the_blind_spot_is_the_first_group_with_its_share(project, pool):
    project.label(pool.true_labels(np.flatnonzero(pool.blind_spot)[:10]))
    project.label(pool.true_labels(project.audit(100)))
    group = project.report()["groups"][0]
    assert (group["true"][0]["class"], group["predicted"][0]["class"]) == ("dog", "ant")
    assert pool.blind_spot[[int(item) for item in group["items"]]].mean() > 0.85
    assert group["share"] == pytest.approx(pool.blind_spot.mean(), abs=0.03)
    assert {example["found"] for example in group["examples"]} == {True, False}


def test_an_unanswered_audit_image_is_no_groups_example(project, pool):
    project.label(pool.true_labels(project.items[::3]))
    waiting = set(project.audit(len(project.items) // 2))
    groups = project.report()["groups"]

    assert waiting & set(groups[0]["items"])
    assert not waiting & {example["item"] for group in groups for example in group["examples"]}


def test_a_fully_labeled_pool_has_scikit_learns_figures(project, pool):
    project.label(pool.true_labels(project.items))
    report, predicted = project.report(), pool.probs.argmax(axis=1)
    precision, recall, *_ = metrics.precision_recall_fscore_support(pool.truth, predicted)
    assert [entry["precision"]["low"] for entry in report["classes"]] == pytest.approx(precision)
    assert [entry["recall"]["high"] for entry in report["classes"]] == pytest.approx(recall)
    matrix = np.zeros((4, 4))
    for cell in report["confusion"]:
        matrix[CLASSES.index(cell["true"]), CLASSES.index(cell["predicted"])] = cell["share"]
    assert matrix == pytest.approx(metrics.confusion_matrix(pool.truth, predicted, normalize="all"))


def test_flipped_labels_lead_the_review_queue_and_leave_it_once_reviewed(project, pool):
    flipped = {str(row): CLASSES[(pool.truth[row] + 1) % 4] for row in np.flatnonzero(~pool.wrong)[:8]}
    project.label(pool.true_labels(range(300)) | flipped)
    first, second, *rest = queue = project.report()["review"]
    assert {entry["item"]: entry["suggested"] for entry in queue[:8]} == pool.true_labels(flipped)
    assert len(queue) < 12
    project.review({first["item"]: first["label"], second["item"]: second["suggested"]})
    assert {entry["item"] for entry in project.report()["review"]} >= {entry["item"] for entry in rest[:6]}
    assert not {entry["item"] for entry in project.report()["review"]} & {first["item"], second["item"]}
    project.undo()
    assert project.report()["review"] == queue


def test_slices_by_folder_and_column_and_users_text_stays_text(tmp_path):
    pool, markup = blind_spot_pool(200), "<script>alert(1)</script>"
    names = sorted(f"all/{'night' if dark else 'day'}/{row:03}&.png" for row, dark in enumerate(pool.blind_spot))
    rows = [int(name[-8:-5]) for name in names]
    images = write_images(tmp_path / "images", dict.fromkeys(names, (9, 9, 9)), size=(2, 2))
    table = [f"{name};{markup if row % 2 else 'Süd'};{row},5" for name, row in zip(names, rows, strict=True)]
    (tmp_path / "about.csv").write_text("\n".join(["Shots", "File;Site;Lux", *table, "x.png;a;1"]), encoding="cp1252")
    classes = [markup, *CLASSES[1:]]
    given = {"probs": pool.probs[rows], "embeddings": pool.embeddings[rows], "metadata": tmp_path / "about.csv"}
    project = Project.create(tmp_path / "p", images, classes=classes, **given)
    assert "name no item were left out: 1" in project.status()["notes"][0]
    project.label({item: classes[pool.truth[int(item[-8:-5])]] for item in project.audit(120)})
    report = project.report(tmp_path / "out.html")
    by = {slicing["by"]: {entry["name"]: entry for entry in slicing["slices"]} for slicing in report["slices"]}
    assert (list(by["Site"]), next(iter(by["Lux"]))) == ([markup, "Süd"], "0.5 to 49.5")
    night, day = by["Sub-folder"]["all/night"], by["Sub-folder"]["all/day"]
    assert (night["images"], night["accuracy"]["value"]) == (pool.blind_spot.sum(), 0)
    assert day["accuracy"]["low"] < 1 - pool.wrong[~pool.blind_spot].mean() < day["accuracy"]["high"]
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert "worse than overall on all/night" in html
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:"}
    assert str(tmp_path) not in html


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("camera,lux\na,1", "needs a header row"),
        ("item,a,a\n0,1,2", "'a' appears 2 times"),
        ("item,a\n0,x\n0,y", "line 3: the item has other values on line 2"),
        ("item,a\nnone,x", "no value for any item"),
        ("item,a\n0,x\n1,y\n2,x,y", "line 4: more cells"),
    ],
)
def test_a_bad_metadata_file_is_refused_whole(tmp_path, project, content, cause):
    (tmp_path / "about.csv").write_text(content)
    with pytest.raises(FailrankError, match=f"about.csv.*{cause}"):
        project.attach(metadata=tmp_path / "about.csv")
    assert project.status()["metadata"] == []


def test_copies_in_both_the_training_set_and_the_holdout_are_paired(task):
    project = task.project()
    assert project.report()["shared"] == {"train_images": 60, "holdout_images": 90, "pairs": []}
    save(task.root / "holdout/r/copy.png", task.train[4][:, ::-1])
    assert project.report(task.root / "r.html")["shared"]["pairs"] == [{"holdout": "r/copy.png", "train": "r/004.png"}]
    (task.root / "train").rename(task.root / "moved")
    assert "no such folder" in project.report()["notes"][0]


def test_the_command_writes_the_file_and_keeps_a_users_own(capsys, project, pool):
    (project.path / "report.html").write_text("mine")
    assert main(["report", str(project.path)]) == 0
    assert "not known yet" in capsys.readouterr().out
    project.label(pool.true_labels(project.audit(50)))
    assert main(["report", str(project.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"]["accuracy"] == project.estimate().accuracy
    assert [file.read_text() for file in project.path.glob("report.html.bak*")] == ["mine"]
    assert f"{project.estimate().accuracy:.1%}" in (project.path / "report.html").read_text(encoding="utf-8")
    assert main(["report", str(project.path), "--html", str(project.path / "failrank.db")]) == 1


@pytest.mark.parametrize(("size", "classes"), [(1, 2), (3, 2), (80, 300)])
@pytest.mark.parametrize("answer", ["0", Answer.NONE_OF_THESE, Answer.BAD_IMAGE, Answer.SKIP])
def test_tiny_pools_many_classes_and_odd_answers_get_a_report(tmp_path, size, classes, answer):
    probs = np.random.default_rng(0).dirichlet(np.ones(classes), size)
    project = Project.create(tmp_path / "p", probs=probs)
    project.label(dict.fromkeys(project.audit(size // 2 + 1), answer))
    report = project.report(tmp_path / "out.html")
    assert (report["estimate"] is None) == (answer in (Answer.BAD_IMAGE, Answer.SKIP))
    json.dumps(report, allow_nan=False)


@given(st.lists(st.text("0123456789.,-e aN", max_size=4) | st.dates().map(str), min_size=1, max_size=60))
def test_any_column_gives_few_slices_that_share_out_the_items(values):
    if slicing := slices.by_value(values):
        names, places = slicing
        assert sorted(set(places.tolist())) == list(range(len(names)))
        assert len(names) <= slices.MAX_SLICES + 1
        assert len({(value, place) for value, place in zip(values, places, strict=True)}) == len(set(values))


@pytest.mark.parametrize("spelling", ["{}000.5", "{},000.5", "{}.000,5", "{}\xa0000,5", "{}'000.50"])
def test_numbers_go_by_quartile_however_they_are_spelled(spelling):
    names, _ = slices.by_value([*map(spelling.format, range(1, 13)), "n/a", "inf"])
    assert (names[0], names[-1], len(names)) == ("1000.5 to 3000.5", "(no value)", 5)


def test_spellings_of_one_value_share_a_slice():
    assert slices.by_value(["Süd", "SÜD", "Su\u0308d", "Süd", "west"])[0] == ["Süd", "west"]


def test_dates_go_by_month_and_names_that_all_differ_give_no_slices():
    days = [f"2024-{month:02}-{day:02}T10:00" for month in (1, 2) for day in range(1, 28)]
    assert slices.by_value([*days, ""])[0] == ["(no value)", "2024-01", "2024-02"]
    assert slices.by_value([f"id{number}" for number in range(50)]) is None


def test_scaled_chances_and_rounded_figures():
    assert calibrated(np.array([0.1, 0.5]), 1.0) == pytest.approx([0.25, 0.75])
    assert [percent(share) for share in (0, 1e-5, 0.9999, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
    assert [roughly(count) for count in (0.2, 17.4, 100, 754, 3477)] == ["0", "17", "100", "750", "3,480"]


def test_a_blind_spot_is_far_from_any_label_until_it_has_some(project, pool, capsys):
    assert project.report()["unreached"]["share"] == 1
    hidden = np.flatnonzero(pool.blind_spot)
    project.label(pool.true_labels(np.flatnonzero(~pool.blind_spot)))
    project.label({str(hidden[0]): Answer.BAD_IMAGE, str(hidden[1]): Answer.SKIP})
    far, count = project.report()["unreached"], len(hidden) - 1
    (entry,) = far["classes"]
    assert (far["images"], far["share"], far["exact"]) == (count, count / 599, True)
    assert (entry["class"], entry["share"]) == ("ant", count / (np.sum(pool.probs.argmax(axis=1) == 0) - 1))
    assert pool.blind_spot[[int(item) for item in entry["examples"]]].tolist() == [True] * 8
    main(["report", str(project.path)])
    for text in (capsys.readouterr().out, (project.path / "report.html").read_text(encoding="utf-8")):
        assert f"No label has come near {count} images, {count / 599:.1%} of the pool" in text
        assert f"The model most often calls them ant ({count})" in text
    project.label(pool.true_labels(hidden[2:12]))
    assert project.report()["unreached"]["images"] < count / 4


def test_reach_by_the_models_own_probabilities_is_no_all_clear(tmp_path):
    project = Project.create(tmp_path / "p", probs=np.eye(2)[np.arange(20) % 2], classes=["a", "b"])
    project.label(dict(zip(project.items[:2], "ab", strict=True)))
    report = project.report(tmp_path / "out.html")
    assert "<code>failrank audit</code>" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert report["unreached"]["images"] == 0
    assert any("A blind spot would not show" in note for note in report["notes"])
