import shutil
from contextlib import nullcontext

import numpy as np
import pytest

from failrank import Project
from failrank.ranking.training_fit import training_fit
from failrank.state import training_fit as state
from failrank.state.open_project import OpenProject
from failrank.workflows.ingest import creation
from failrank.workflows.ingest.staged import first_slice, stages
from pools import write_images

TINTS = {name: np.roll([200, 30, 30], place) for place, name in enumerate("rgb")}


def labeled_set(root, filed_under="rgb"):
    return write_images(
        root,
        {f"{name}/{i}.png": TINTS[tint] + i for tint, name in zip("rgb", filed_under, strict=True) for i in (0, 1)},
    )


def fit_of(project):
    return OpenProject(project.path).signals.training_fit


@pytest.fixture
def create(tmp_path, images, model_file):
    given = {"images": images, "model": f"{model_file}:load", "classes": list("rgb"), "encoder": "none"}
    return lambda **more: Project.create(tmp_path / "p", **given | more)


@pytest.mark.parametrize(
    ("sizes", "pool", "expected"),
    [
        ([900, 900, 3], 3000, [100, 100, 3]),
        ([900] * 10, 10**6, [50] * 10),
        ([6] * 81, 2048, [5] * 81),
        ([3] * 700 + [4] * 250, 10**6, [0] * 700 + [2] * 250),
    ],
)
def test_the_sample_is_bounded_and_balanced(sizes, pool, expected):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    rows = state.balanced_sample(classes, pool)
    assert np.bincount(classes[np.unique(rows)]).tolist() == expected


def test_it_comes_from_the_training_set_alone_and_outlasts_a_sync_and_a_lost_cache(tmp_path, create, images):
    train = shutil.make_archive(tmp_path / "set", "zip", labeled_set(tmp_path / "train", "grb"))
    project = create(train=train, holdout=labeled_set(tmp_path / "holdout"))

    def contradicted():
        names = OpenProject(project.path).names
        return {name[0] for name, fit in zip(names, fit_of(project), strict=True) if fit < 0}

    assert contradicted() == {"r", "g"}
    write_images(images, {"b/new.png": (10, 10, 240)})
    project.sync()
    assert contradicted() == {"r", "g"}
    before = fit_of(project)
    shutil.rmtree(project.path / "cache")
    assert fit_of(project) == pytest.approx(before, abs=1e-5)


def test_an_open_project_follows_each_attachment(tmp_path, create):
    project = create()
    tab = OpenProject(project.path)
    assert tab.signals.training_fit is None
    project.attach(train=labeled_set(tmp_path / "train"))
    assert (tab.refresh().signals.training_fit > 0).all()
    project.attach(train=labeled_set(tmp_path / "train", "gbr"))
    assert (tab.refresh().signals.training_fit < 0).all()


def test_ranking_goes_without_a_sample_and_never_makes_one(tmp_path, create, model_file, caplog):
    project = create(train=labeled_set(tmp_path / "train"))
    (sample,) = project.path.glob("cache/training-sample-*")
    sample.write_bytes(sample.read_bytes()[:200])
    assert fit_of(project) is None
    project.sync()
    assert fit_of(project) is not None
    tab = OpenProject(project.path)
    assert tab.signals.training_fit is not None
    model_file.unlink()
    project.attach(train=labeled_set(tmp_path / "other"))
    assert "cannot draw on the training set" in caplog.text
    assert fit_of(project) is None
    assert tab.refresh().signals.training_fit is None


def test_the_indexer_embeds_it_in_the_background(tmp_path, create, monkeypatch):
    monkeypatch.setattr(first_slice, "MIN_IMAGES", 4)
    monkeypatch.setattr(first_slice, "MAX_IMAGES", 4)
    monkeypatch.setattr(creation, "index_in_background", lambda *_: None)
    project = create(train=labeled_set(tmp_path / "train"), background=True)
    assert fit_of(project) is None
    project.index()
    assert (fit_of(project) > 0).tolist() == [True] * 12


def test_the_indexer_brings_it_back_if_the_cache_goes_meanwhile(tmp_path, create, monkeypatch):
    monkeypatch.setattr(first_slice, "MIN_IMAGES", 4)
    monkeypatch.setattr(first_slice, "MAX_IMAGES", 4)
    monkeypatch.setattr(creation, "index_in_background", lambda *_: None)
    project = create(train=labeled_set(tmp_path / "train"), background=True)
    monkeypatch.setattr(stages, "connected", lambda _: nullcontext(shutil.rmtree(project.path / "cache")))
    project.index()
    assert (fit_of(project) > 0).tolist() == [True] * 12


def test_a_large_pool_caches_it_for_each_version(tmp_path, create, monkeypatch):
    monkeypatch.setattr(state, "LARGE_POOL", 5)
    project = OpenProject(create(train=labeled_set(tmp_path / "train")).path)
    calls = []
    monkeypatch.setattr(state, "training_fit", lambda *given: calls.append(1) or training_fit(*given))
    assert (project.signals.training_fit > 0).all()
    assert not calls
    other_version = np.roll(project.signals.probs, 1, axis=1)
    assert (state.stored_training_fit(project.folder, other_version, lambda *_: None) < 0).all()
