"""Map layouts, lasso regions, and the jobs that compute in the background."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from failrank import Project
from failrank.jobs.background import Job
from failrank.neighbors import reduce_context, unit_length
from failrank.projection.layout import lay_out, place
from failrank.projection.region import inside_polygon
from failrank.state import maps
from failrank.workspace import Workspace
from pools import blind_spot_pool


def class_purity(positions, pool):
    return cross_val_score(KNeighborsClassifier(), positions, pool.truth).mean()


@pytest.mark.parametrize(("method", "size"), [("umap", 60), ("tsne", 300)])
def test_a_map_job_keeps_classes_together(tmp_path, monkeypatch, method, size):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling UMAP takes over a minute, and this pool only seconds.
    pool = blind_spot_pool(size)
    workspace = Workspace(Project.create(tmp_path, probs=pool.probs, embeddings=pool.embeddings).path)
    assert workspace.cached_map(method) is None
    assert workspace.map_job(method).wait(600).state == "done"
    positions = workspace.cached_map(method)
    assert 0 - 1e-6 <= positions.min() < positions.max() <= 1 + 1e-6
    assert class_purity(positions, pool) > 0.95


def test_format_1s_neighbours_and_map_serve_until_the_pool_outgrows_them(project):
    folder = Workspace(project.path).folder
    for file in folder.cache.folder.glob("*-600-*.npy"):
        file.rename(file.with_name(file.name.replace("-600-", "-")))
    assert Workspace(project.path).is_ready()
    folder.cache.put(maps.map_name("tsne"), np.zeros((200, 2), np.float32))
    assert maps.extend_map(folder, "tsne", Workspace(project.path).signals.context)
    assert maps.map_is_outgrown(folder, "tsne")


def test_items_beyond_the_sample_land_in_their_clusters(pool):
    assert class_purity(lay_out(reduce_context(pool.embeddings), "tsne", most=150), pool) > 0.95


def test_a_point_between_two_clusters_is_placed_in_one_and_on_no_other_point():
    random = np.random.default_rng(0)
    anchors, points = unit_length(random.normal(size=(60, 8))), unit_length(random.normal(size=(2000, 8)))
    placed = place(points, anchors, random.random((60, 2)) + 10 * (np.arange(60)[:, None] % 2))
    assert not ((placed > 1) & (placed < 10)).any()
    assert len(np.unique(placed, axis=0)) == 2000


@pytest.mark.parametrize("size", [1, 2, 19, 20])
def test_tiny_pools_get_a_map(size):
    positions = lay_out(unit_length(np.random.default_rng(0).normal(size=(size, 3))), "tsne")
    assert len(np.unique(positions, axis=0)) == size
    assert np.isfinite(positions).all()


@given(st.integers(0, 10_000))
def test_a_convex_lasso_matches_scipy(seed):
    random = np.random.default_rng(seed)
    corners, points = random.random((8, 2)), random.random((200, 2))
    polygon = corners[ConvexHull(corners).vertices]
    assert np.array_equal(inside_polygon(points, polygon), Delaunay(corners).find_simplex(points) >= 0)


def test_a_concave_lasso_leaves_out_its_notch():
    polygon = np.array([[0, 0], [4, 0], [4, 4], [2, 1], [0, 4]])
    assert inside_polygon(np.array([[2, 0.5], [2, 3], [0.5, 2], [5, 1]]), polygon).tolist() == [
        True,
        False,
        True,
        False,
    ]


@pytest.fixture
def endless(tmp_path, images):
    """Arguments for a job that never ends by itself."""
    (tmp_path / "slow.py").write_text("import time\ndef load():\n    while True: time.sleep(0.05)\n")
    return {"path": str(tmp_path / "new"), "images": str(images), "model": f"{tmp_path}/slow.py:load"}


@pytest.mark.usefixtures("warm_jobs")
def test_a_cancelled_job_leaves_nothing(tmp_path, endless):
    job = Job("create", **endless)
    while job.status.stage != "Loading the model":
        assert job.status.active
        time.sleep(0.05)
    job.cancel()
    assert job.wait(60).state == "cancelled"
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("setting", "is_nicer"), [("", True), ("0", False)])
def test_a_job_yields_the_cores_unless_told_not_to(monkeypatch, project, setting, is_nicer):
    monkeypatch.setenv("FAILRANK_NICE", setting)
    job, own = Workspace(project.path).map_job("tsne"), psutil.Process().nice()
    while job.status.stage.startswith("Starting") and job.status.active:
        time.sleep(0.01)
    found = psutil.Process(job._process.pid).nice()
    job.cancel()
    assert (found, psutil.Process().nice()) == (19 if is_nicer else own, own)


def test_a_job_ends_with_the_process_that_started_it(endless):
    code = f"from failrank.jobs.background import Job; Job('create', **{endless}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
    psutil.wait_procs([worker], timeout=15)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


@pytest.mark.usefixtures("warm_jobs")
def test_a_failed_job_says_why(tmp_path):
    status = Job("create", path=str(tmp_path / "new"), probs="gone.npy").wait(60)
    assert (status.state, status.error) == ("failed", "gone.npy: cannot be read: No such file or directory")
