"""A project that is made without a model, from its first label to the models that join it."""

import csv
import shutil

import numpy as np
import pytest
import torch
import transformers

from blind_task import CLASSES as RGB
from failrank import Answer, FailrankError, Project, Selector, register_selector
from failrank.ranking import registry
from failrank.ranking.plugins import Plugins
from failrank.store.database import Database
from pools import CLASSES, blind_spot_pool, write_images
from staged_pool import FIRST, SIZE, StagedPool

POOL = blind_spot_pool(200)


@pytest.fixture
def bare(tmp_path):
    return Project.create(tmp_path / "bare", embeddings=POOL.embeddings)


@pytest.fixture
def taught(tmp_path):
    project = Project.create(tmp_path / "taught", embeddings=POOL.embeddings, classes=CLASSES)
    project.label(POOL.true_labels(range(40)))
    return project


def queued(project, *arguments):
    return [(entry.item, entry.score, entry.predicted) for entry in project.queue(200, *arguments)]


def exported(project):
    project.export_labels(file := project.path.with_name("out.csv"))
    with file.open(encoding="utf-8-sig") as stream:
        return {row["item"]: (row["predicted"], row["outcome"]) for row in csv.DictReader(stream)}


def test_the_queue_is_teachs_and_shows_the_heads_guess_once_there_is_one(bare):
    assert not bare.has_predictions and queued(bare) == queued(bare, "teach")
    assert {entry.predicted for entry in bare.queue(5)} == {""}
    for name in CLASSES:
        bare.add_class(name)
    bare.label(POOL.true_labels(range(40)))
    assert np.mean([guess == CLASSES[POOL.truth[int(item)]] for item, _, guess in queued(bare)]) > 0.9
    assert [name for name, lack in bare.selectors().items() if not lack] == ["teach", "kcenter", "random"]
    with pytest.raises(FailrankError, match="the selector failrank needs a model's predictions"):
        bare.queue(1, "failrank")


@pytest.mark.parametrize("probs", [None, POOL.probs], ids=["no model", "a model"])
def test_teach_depends_on_no_audit_answer_and_offers_none_again(tmp_path, probs):
    project = Project.create(tmp_path / "p", probs=probs, embeddings=POOL.embeddings, classes=CLASSES)
    project.label(POOL.true_labels(range(20)))
    drawn = project.audit(60)
    project.label(POOL.true_labels(drawn))
    before = queued(project, "teach"), project.compare("teach")["selectors"] if probs is not None else None
    project.label(dict.fromkeys(drawn, "ant"))
    assert before == (queued(project, "teach"), project.compare("teach")["selectors"] if probs is not None else None)
    assert len(before[0]) == 120


def test_a_users_selector_gets_no_made_up_prediction(taught, monkeypatch):
    monkeypatch.setattr(registry, "_plugins", Plugins(reserved=set()))
    seen = []

    @register_selector
    class Own(Selector):
        name = "own"
        summary = "By the first axis"
        needs = ("embeddings",)

        def scores(self, labels, fit):
            seen.append(self.signals)
            return self.signals.context[:, 0]

    assert len(taught.queue(3, "own")) == 3
    assert seen[0].probs.shape == (200, 4) and np.isnan(seen[0].probs).all() and (seen[0].predicted < 0).all()


def test_no_label_is_a_failure_or_a_success(taught):
    taught.label({"50": Answer.NONE_OF_THESE})
    assert list(exported(taught).values()) == [("", "")] * 41
    assert (taught.status()["failures"], taught.status()["has_predictions"]) == (0, False)


def test_the_figure_is_the_heads_accuracy_on_the_images_that_it_has_not_learned(tmp_path):
    noisy = POOL.embeddings + np.random.default_rng(1).normal(0, 2, POOL.embeddings.shape)
    project = Project.create(tmp_path / "p", embeddings=noisy, classes=CLASSES)
    project.label(POOL.true_labels(range(40)))
    right = np.mean([guess == CLASSES[POOL.truth[int(item)]] for item, _, guess in queued(project)])
    project.label(POOL.true_labels(project.audit(160)))
    estimate = project.estimate()
    assert 0.3 < right < 0.95 and [estimate.low, estimate.accuracy, estimate.high] == pytest.approx([right] * 3)
    assert "the classifier that 40 labels taught, on the 160 images that it has not learned from" in estimate.notes[0]
    report = project.report(tmp_path / "report.html")
    assert (report["labels"], report["failures"]) == (160, round(160 * (1 - right)))
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Among 160 audit answers." in text and "160 of the images have an audit answer" in text
    assert "probably wrong" not in text and "labeled first" not in text


def test_classes_change_down_to_none_and_back(taught):
    labels = taught.labels()
    taught.rename_class("ant", "emmet")
    taught.merge_classes(["emmet", "bee"], into="insect")
    assert {entry.predicted for entry in taught.queue(160)} == {"insect", "cat", "dog"}
    for name in taught.classes:
        taught.remove_class(name)
    assert taught.classes == [] and set(taught.answers().values()) == {Answer.NONE_OF_THESE}
    assert {entry.predicted for entry in taught.queue(5)} == {""} and len(taught.audit(5)) == 5
    for _ in range(5):
        taught.undo()
    assert taught.classes == CLASSES and taught.labels() == labels


def test_an_empty_class_file_is_not_taken_for_a_choice_of_no_classes(tmp_path):
    (file := tmp_path / "classes.txt").write_text("\n")
    with pytest.raises(FailrankError, match=r"classes\.txt: names no class"):
        Project.create(tmp_path / "project", embeddings=np.eye(4), classes=file)


def test_classes_come_from_the_labels_and_the_class_folders(task, tmp_path):
    (tmp_path / "labels.csv").write_text("item,label\n0,zebra\n1,R\n2,b\n3,none of these\n")
    project = Project.create(
        tmp_path / "p", embeddings=POOL.embeddings, train=task.root / "train", labels=tmp_path / "labels.csv"
    )
    assert project.classes == ["g", "r", "b", "zebra"]
    assert project.answers() == {"0": "zebra", "1": "r", "2": "b", "3": Answer.NONE_OF_THESE}
    assert any("the classifier learns only from the pool" in note for note in project.status()["notes"])
    assert Project.create(tmp_path / "one", embeddings=POOL.embeddings, classes=["ant"]).classes == ["ant"]


def test_a_fixed_head_is_hunted_without_the_labels_that_it_learned(taught):
    taught.label(POOL.true_labels(taught.audit(30)))
    record = taught.retrain(steps=40)
    assert record["holdout"]["after"]["accuracy"] > 0.9 and "without a model" in " ".join(record["notes"])
    taught.promote()
    assert taught.has_predictions and taught.status()["trained_on"] == record["images"]["labels"] > 30
    assert {item for item, *_ in queued(taught, "failrank")} == set(taught.items) - set(taught.labels())
    assert sum(outcome != "" for _, outcome in exported(taught).values()) == 70 - record["images"]["labels"]
    failures = taught.status()["failures"]
    taught.label({"0": CLASSES[POOL.truth[0] - 1]})
    assert taught.status()["failures"] == failures
    with pytest.raises(FailrankError, match="version 0 is no model"):
        taught.check()
    assert taught.add_version(probs=POOL.probs) == 2 and taught.check()["gain"] < 0


@pytest.mark.parametrize("known", [[], ["dog"], ["dog", "bee"], ["dog", "fox", "cat", "bee", "ant"]])
def test_a_model_joins_by_the_names_of_its_classes(bare, tmp_path, known):
    for name in known:
        bare.add_class(name)
    labels = {item: name for item, name in POOL.true_labels(range(30)).items() if name in known}
    bare.label(labels)
    drawn = bare.audit(5)
    np.savetxt(tmp_path / "probs.csv", POOL.probs, delimiter=",", header=",".join(CLASSES), comments="")
    bare.promote(bare.add_version(probs=tmp_path / "probs.csv", add_classes=len(known) == 2))
    assert set(bare.classes) == {*CLASSES, *known} and bare.labels() == labels and bare.audit_queue() == drawn
    assert all(guess == CLASSES[POOL.probs[int(item)].argmax()] for item, _, guess in queued(bare))
    assert bare.status()["failures"] == POOL.wrong[list(map(int, labels))].sum()
    assert bare.roll_back() == 0 and queued(bare) == queued(bare, "teach") and bare.labels() == labels


def test_a_model_in_use_keeps_two_classes(bare):
    bare.promote(bare.add_version(probs=POOL.probs, classes=CLASSES))
    with pytest.raises(FailrankError, match="fewer than 2 classes would be left"):
        bare.undo_class_change()
    bare.roll_back()
    bare.undo_class_change()
    with pytest.raises(FailrankError, match="needs two classes, and the project has 0"):
        bare.promote(1)
    assert bare.version == 0


def test_a_pool_is_indexed_in_stages_and_synced(tmp_path, monkeypatch):
    staged = StagedPool(tmp_path)
    project = staged.cut_off(monkeypatch, embeddings=staged.pool.embeddings)
    assert len(project.queue(SIZE)) == FIRST
    project.index()
    write_images(staged.images, {"new.png": (1, 2, 3)})
    assert project.sync(embeddings=staged.pool.embeddings[:1])["added"] == ["new.png"]
    assert len(project.queue(2 * SIZE)) == SIZE + 1 and not project.status()["warnings"]


def test_an_encoders_project_outlasts_its_cache_and_takes_in_a_model(task, tmp_path, monkeypatch):
    torch.manual_seed(0)
    config = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    transformers.Dinov2Model(transformers.Dinov2Config(**config)).save_pretrained(tmp_path / "encoder")
    transformers.ViTImageProcessorPil().save_pretrained(tmp_path / "encoder")
    pool = task.root / "pool"
    project = Project.create(tmp_path / "p", images=pool, encoder=str(tmp_path / "encoder"), encoder_size=28)
    shutil.copytree(task.root / "train", pool / "train")  # As the note on a training set advises.
    assert len(project.sync()["added"]) == project.import_labels(pool / "train", add_classes=True) == 60
    before = [item for item, *_ in queued(project)[:5]]
    shutil.rmtree(project.path / "cache")
    with monkeypatch.context() as patch:
        patch.setattr(Database, "is_read_only", lambda database: database.path.parent == project.path)
        assert [entry.item for entry in Project.open(project.path).queue(5)] == before
    assert project.embed(encoder_size=42)["encoder_size"] == 42
    project.promote(project.add_version(f"{task.root / 'model.py'}:load", classes=RGB, add_classes=True))
    write_images(pool, {"new.png": (200, 9, 9)})
    assert project.sync()["added"] == ["new.png"]
    assert [entry.predicted for entry in project.queue(1, among=["new.png"])] == ["r"]
    assert project.generate("fgsm", seeds=2)["sources"] == 2
    assert project.roll_back() == 0 and len(project.queue(500)) == 151
