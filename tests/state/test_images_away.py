"""Nothing rests on a prediction for an image that the model has not seen."""

import csv
import shutil

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from blind_task import as_tensor
from failrank import FailrankError, Project
from failrank.state.open_project import OpenProject
from failrank.workflows.label.card import MiniMap, reply_to
from failrank.workflows.label.leases import Leases
from failrank.workflows.label.request import Seat
from ticking import grid_of_page

BLUE = [f"b/{number}.png" for number in range(4)]


@pytest.fixture
def perfect(tmp_path, images, model_file):
    return Project.create(tmp_path / "project", images, f"{model_file}:load", classes=list("rgb"), encoder="none")


def rebuilt(project):
    shutil.rmtree(project.path / "cache")
    project = Project.open(project.path)
    project.status()
    return project


def exported(project, path):
    project.export_labels(path)
    with path.open(encoding="utf-8-sig") as stream:
        return {row["item"]: (row["label"], row["predicted"]) for row in csv.DictReader(stream)}


def test_a_perfect_model_stays_perfect_through_a_rebuild_without_some_images(tmp_path, images, perfect):
    labels = {item: item[0] for item in perfect.items}
    perfect.label(labels)
    (images / "b").rename(tmp_path / "away")
    project = rebuilt(perfect)
    for _ in ("away", "back"):
        assert (project.status()["failures"], project.estimate().accuracy, project.labels()) == (0, 1, labels)
        assert "left out: 4 known" in project.estimate().notes[0]
        assert [exported(project, tmp_path / "out.csv")[item] for item in BLUE] == [("b", "")] * 4
        for work in (project.report, lambda: project.retrain(steps=1)):
            with pytest.raises(FailrankError, match=r"4 of its images, such as b/0\.png, .* run `failrank sync`"):
                work()
        shutil.copytree(tmp_path / "away", images / "b", dirs_exist_ok=True)
    project.sync()
    assert (project.estimate().accuracy, project.estimate().notes) == (1, ())
    assert exported(project, tmp_path / "out.csv") == {item: (item[0], item[0]) for item in labels}


def test_the_label_of_an_image_without_a_prediction_does_not_steer_the_queue(task):
    project = task.project(labels=60, embeddings=None, encoder="none")
    for item in project.items[:20]:
        (task.root / "pool" / item).unlink()
    queue = rebuilt(project).queue(50)
    project.label(dict.fromkeys(project.items[:20], "b"))
    assert Project.open(project.path).queue(50) == queue


@pytest.mark.parametrize("synced", [False, True])
def test_most_of_the_pool_can_return_and_ranks_as_if_it_had_never_left(tmp_path, images, perfect, synced):
    selectors = [(), ("nc",), ("maxp",)]
    perfect.label({"r/0.png": "g", "b/0.png": "b"})
    queues = [perfect.queue(20, *selector) for selector in selectors]
    away = perfect.items[:9] if not synced else perfect.items[:4]
    for number, item in enumerate(away):
        (images / item).rename(tmp_path / str(number))
    if synced:
        perfect.sync()
    project = rebuilt(perfect)
    assert not {entry.item for entry in project.queue(20, "nc")} & set(away)
    for number, item in enumerate(away):
        (tmp_path / str(number)).rename(images / item)
    project.sync()
    for selector, queue in zip(selectors, queues, strict=True):
        scores = {entry.item: entry.score for entry in project.queue(20, *selector)}
        assert scores == pytest.approx({entry.item: entry.score for entry in queue}, abs=1e-4)


def test_an_image_that_is_away_for_a_signal_is_not_queued_until_it_is_measured(tmp_path, images, perfect):
    (images / "b").rename(tmp_path / "away")
    assert not {entry.item for entry in perfect.queue(20, "nc")} & set(BLUE)
    (tmp_path / "away").rename(images / "b")
    perfect.sync()
    assert perfect.queue(20, "nc") == rebuilt(perfect).queue(20, "nc")


def test_a_promotion_waits_for_images_that_are_away(task):
    project = task.project()
    weights = project.retrain(steps=2)["weights"]
    (task.root / "pool/101.png").rename(task.root / "away.png")
    with pytest.raises(FailrankError, match=r"such as 101\.png, cannot be read; put them back, or run `failrank sync`"):
        project.promote(1)
    assert (project.version, project.status()["set_aside"]) == (0, {})
    (task.root / "away.png").rename(task.root / "pool/101.png")
    project.promote(1)
    expected = task.module(weights)(as_tensor(task.pool[101:102])).softmax(dim=1)[0].tolist()
    assert np.load(project.path / "versions/1/probs.npy")[101] == pytest.approx(expected, abs=1e-5)


def test_a_learned_image_that_returns_takes_the_original_prediction(task):
    project = task.project()
    project.retrain(steps=2)
    row = np.flatnonzero(project._workspace.predictor.of_version(1).learned())[0]
    (file := task.root / "pool" / project.items[row]).rename(task.root / "away.png")
    project.sync()
    project = rebuilt(project)
    project.promote(1)
    (task.root / "away.png").rename(file)
    project.sync()
    expected = task.module()(as_tensor(task.pool[row : row + 1])).softmax(dim=1)[0].tolist()
    assert np.load(project.path / "versions/1/probs.npy")[row] == pytest.approx(expected, abs=1e-5)


def history(path):
    from failrank.ui.label.history import show_history
    from failrank.workspace import Workspace

    show_history(Workspace(path))


def test_no_page_shows_a_prediction_for_an_image_that_was_away(tmp_path, images, perfect, monkeypatch):
    perfect.label({item: item[0] for item in perfect.items[1:]})
    (images / "b").rename(tmp_path / "away")
    project = OpenProject(rebuilt(perfect).path)
    request = {"project": project.folder.identity, "id": "1", "tab": "a", "browser": "a", "showing": "b/1.png"}
    positions = np.arange(24.0).reshape(12, 2)
    reply = reply_to(project, Leases(), request, Seat(project.log.annotator), MiniMap("umap", positions))
    cards = {card["item"]: card for card in reply["cards"]}
    assert cards["b/1.png"]["top"] == []
    assert not {near["item"] for card in cards.values() for near in card["near"]} & set(BLUE)
    assert reply["map"]["failures"] == []

    grid = grid_of_page(monkeypatch)
    app = AppTest.from_function(history, args=(project.folder.path,), default_timeout=30).run()
    shown = {tile["item"]: (tile["predicted"], tile["outcome"]) for tile in grid.tiles}
    assert shown == {item: ("no prediction", "") if item in BLUE else (item[0], "right") for item in perfect.items[1:]}
    assert "No answer matches" in app.selectbox[0].select("Model wrong").run().get("html")[-1].proto.body


def test_images_that_were_away_change_nothing_in_the_graph_of_the_rest(task):
    project = task.project(labels=60, embeddings=None, encoder="none")
    for item in project.items[:20]:
        (task.root / "pool" / item).unlink()
    project = rebuilt(project)
    with_gaps = OpenProject(project.path).signals
    without = OpenProject(task.project("rest", labels=0, embeddings=None, encoder="none").path).signals
    assert np.allclose(with_gaps.context[20:], without.context, atol=1e-3)
    assert not with_gaps.context[:20].any()
    assert (with_gaps.neighbors[20:] >= 20).all()
    for selector in ("failrank", "testrank"):
        assert np.isfinite([entry.score for entry in project.queue(10, selector)]).all()


def test_status_says_that_the_image_folder_is_gone_until_a_sync_is_given_its_place(tmp_path, images):
    project = Project.create(tmp_path / "moved-pool", images=images, probs=np.eye(12), embeddings=np.eye(12))
    moved = images.rename(tmp_path / "elsewhere")
    (warning,) = Project.open(project.path).status()["warnings"]
    assert f"{images} is gone" in warning
    assert "sync --images" in warning
    project.sync(moved)
    assert project.status()["warnings"] == []
