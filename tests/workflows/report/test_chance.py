"""The report names only what beats chance."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest, fisher_exact

from failrank import Project
from failrank.evaluation import label_review
from failrank.evaluation.chance import chance_of_count, chance_of_overlap
from failrank.formats.report.words import findings
from failrank.ranking.true_class import FailRank


def labeled_project(path, truth, said, classes, rows=None, sites=None):
    """Each class is a cluster. The answers are the truth, for `rows` or for all."""
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(classes, 48))[truth] + random.normal(0, 0.5, (len(truth), 48))
    probs = softmax(random.normal(size=(len(truth), classes)) + 12 * np.eye(classes)[said], axis=1)
    project = Project.create(path / "p", probs=probs, embeddings=embeddings)
    if sites is not None:
        (path / "sites.csv").write_text("item,site\n" + "".join(f"{row},s{site}\n" for row, site in enumerate(sites)))
        project.attach(metadata=path / "sites.csv")
    project.label({str(row): str(truth[row]) for row in (range(len(truth)) if rows is None else rows)})
    return project


def scattered(size, classes, failures, seed=0):
    """The model is wrong on the first rows, with random answers."""
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=size)
    return truth, (truth + (np.arange(size) < failures) * random.integers(1, classes, size)) % classes


def test_ten_failures_among_a_thousand_classes_are_no_pattern(tmp_path):
    project = labeled_project(tmp_path, *scattered(500, 1000, 10), 1000, range(40))
    report = project.report(tmp_path / "out.html")
    assert (report["groups"], report["review"]) == ([], [])
    assert [line[:14] for line in findings(report)] == ["No pattern yet", "No label has c"]
    assert (tmp_path / "out.html").read_text(encoding="utf-8").count("No pattern yet") == 2


def test_three_of_one_confusion_among_them_are_a_group(tmp_path):
    truth, said = scattered(500, 1000, 10)
    truth[:3], said[:3] = 5, 7
    (group,) = labeled_project(tmp_path, truth, said, 1000, range(40)).report()["groups"]
    assert (group["true"], group["predicted"][0]["class"], group["found"]) == ([{"class": "5", "share": 1}], "7", 3)


def test_a_large_group_does_not_hide_a_small_one(tmp_path):
    truth = np.arange(1000) % 10
    said = np.where(truth == 0, 1, truth)
    said[np.flatnonzero(truth == 5)[:5]] = 6
    groups = labeled_project(tmp_path, truth, said, 10).report()["groups"]
    assert [(group["true"][0]["class"], group["found"]) for group in groups] == [("0", 100), ("5", 5)]


def test_a_rare_class_is_not_outvoted_by_the_class_that_is_least_unlike_it(tmp_path):
    truth = np.concatenate([np.arange(10, 20), np.arange(300) % 10])
    said = np.concatenate([np.arange(10), truth[10:]])
    project = labeled_project(tmp_path, truth, said, 20, range(100))
    project.label({"10": "3"})
    assert [entry["item"] for entry in project.report()["review"]] == ["10"]


@pytest.mark.parametrize("seed", range(3))
def test_scattered_failures_make_no_class_or_slice_weak_however_small(tmp_path, seed):
    sites = np.random.default_rng(seed).integers(15, size=400)
    sites[:2] = 99
    report = labeled_project(tmp_path, *scattered(400, 10, 60, seed), 10, sites=sites).report()
    assert [line[:14] for line in findings(report)] == ["No pattern yet"]


def test_a_small_slice_that_fails_throughout_is_named_and_no_other(tmp_path):
    sites = np.random.default_rng(0).integers(15, size=400)
    sites[:6] = 99
    report = labeled_project(tmp_path, *scattered(400, 10, 60), 10, sites=sites).report()
    assert findings(report) == ["By site, the model does worse than overall on s99."]
    assert [entry["name"] for entry in report["slices"][0]["slices"] if entry["weak"]] == ["s99"]


def test_an_audit_names_the_class_with_the_blind_spot(project, pool):
    project.label(pool.true_labels(project.audit(150)))
    assert [entry["class"] for entry in project.report()["classes"] if entry["weak"]] == ["dog"]


def test_the_chances_are_scipys():
    assert chance_of_count(4, 20, 0.1) == pytest.approx(binomtest(4, 20, 0.1, alternative="greater").pvalue)
    assert chance_of_count(0, 20, 0.1) == 1
    assert chance_of_overlap(4, 6, 10, 50) == pytest.approx(fisher_exact([[4, 2], [6, 38]], "greater").pvalue)


def test_no_fit_grows_with_the_labels_and_a_slip_is_still_found(project, pool, monkeypatch):
    slip = int(np.flatnonzero(~pool.wrong)[0])
    project.label(pool.true_labels(project.items) | {str(slip): project.classes[(pool.truth[slip] + 1) % 4]})
    fitted = []
    for name in ("fit", "beliefs"):

        def counting(ranker, labels, *rows, method=getattr(FailRank, name)):  # noqa: B008
            fitted.append(np.sum(labels >= 0))
            return method(ranker, labels, *rows)

        monkeypatch.setattr(FailRank, name, counting)
    monkeypatch.setattr(label_review, "_MAX_FITTED", 200)
    assert project.report()["review"][0]["item"] == str(slip)
    assert set(fitted) == {200}
