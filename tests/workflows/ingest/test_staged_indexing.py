"""A project that is labeled while the rest of its pool is indexed."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import failrank
from app_server import wait_until
from failrank import FailrankError, Project
from failrank.cli import commands, main
from failrank.records import no_progress
from failrank.state import maps
from failrank.state.module_predictor import ModulePredictor
from failrank.state.signals import is_ready_to_rank
from failrank.store.backlog import Run
from failrank.store.folder import ProjectFolder
from failrank.store.metadata import stored_metadata
from failrank.workflows.ingest import creation
from failrank.workflows.ingest.staged import control, first_slice, stages
from failrank.workflows.ingest.sync import growing
from failrank.workspace import Workspace
from pools import CLASSES, write_images
from staged_pool import FIRST, SIZE, StagedPool, indexer_id


@pytest.fixture
def staged(tmp_path, monkeypatch):
    monkeypatch.setenv("FAILRANK_DEVICE", "")
    return StagedPool(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def by_name(project):
    folder = ProjectFolder(project.path)
    truth = folder.inputs.get("truth")
    return {
        "labels": project.labels(),
        "truth": None if truth is None else dict(zip(folder.names, truth.tolist(), strict=True)),
        "metadata": {
            field: {folder.names[row]: value for row, value in cells.items()}
            for field, cells in stored_metadata(folder.database).items()
        },
        "status": project.status() | {"path": None},
    }


def given_files(staged):
    truth = [(name, CLASSES[code]) for name, code in zip(staged.names, staged.pool.truth, strict=True)]
    return {
        "images": staged.table(
            "list.csv", ["path", "day", "camera"], [(f"images/{n}", n[3], "?") for n in staged.names]
        ),
        "labels": staged.table("labels.csv", ["item", "label"], [(f"images/{n}", c) for n, c in truth[::5]]),
        "truth": staged.table("truth.csv", ["item", "label"], [(f"images/{n}", c) for n, c in truth]),
        "metadata": staged.table("meta.csv", ["item", "camera"], [(f"images/{n}", n[0]) for n in staged.names[::2]]),
    }


def assert_alike(project, plain):
    assert by_name(project) == by_name(plain)
    ours, theirs = ({e.item: (e.predicted, e.score) for e in each.queue(SIZE)} for each in (project, plain))
    assert ours == {item: (name, pytest.approx(score, abs=2e-3)) for item, (name, score) in theirs.items()}


@pytest.mark.parametrize("unreadable_has_row", [True, False])
def test_the_finished_project_is_that_of_a_plain_init(staged, monkeypatch, tmp_path, unreadable_has_row):
    (staged.images / staged.names[7]).write_text("no image")
    inputs = given_files(staged) | staged.arrays
    if not unreadable_has_row:
        inputs |= {kind: np.delete(inputs[kind], 7, axis=0) for kind in ("probs", "embeddings")}
    plain, project = Project.create(tmp_path / "plain", **inputs), staged.cut_off(monkeypatch, **inputs)
    assert len(project.items) == FIRST
    assert project.items != plain.items[:FIRST]
    assert project.labels() == plain.labels()
    own = {project.queue(1)[0].item: "dog"}
    for each in (project, plain):
        each.label(own)
    for name in ("labels", "truth", "metadata"):
        inputs[name].unlink()
    assert project.index() is None
    assert_alike(project, plain)
    assert not (project.path / "inputs" / "backlog").exists()
    assert len(list(project.path.glob("cache/*.npy"))) == len(list(plain.path.glob("cache/*.npy")))

    # A later sync takes rows in sorted order, and leaves the column that the user put in place of the source's.
    for each in (project, plain):
        assert each.sync()["added"] == []
    assert_alike(project, plain)
    assert by_name(project)["metadata"]["camera"]["images/a/000.png"] == "a"
    exports = []
    for each in (project, plain):
        each.export_labels(each.path / "out.csv")
        exports.append([line.split(",")[:5] for line in (each.path / "out.csv").read_text().splitlines()])
    assert exports[0] == exports[1]
    assert project.undo() == list(own)
    assert sorted(project.undo()) == sorted(plain.labels().keys() - own.keys())


def test_a_sync_finishes_the_indexing_first_and_takes_nameless_rows_in_sorted_order(staged, monkeypatch, tmp_path):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    moved = write_images(staged.images.rename(tmp_path / "moved"), {"a/000b.png": (1, 2, 3)})
    with pytest.raises(FailrankError, match="no longer holds this project's images"):
        project.index()
    failed = project.status()["indexing"]
    assert (failed["state"], failed["ready"], project.status()["set_aside"]) == ("failed", FIRST, {})
    assert "sync --images" in failed["error"]
    probs = np.insert(staged.pool.probs, 1, [0, 0, 1, 0], axis=0)
    changes = project.sync(moved, probs=probs, embeddings=np.insert(staged.pool.embeddings, 1, 1, axis=0))
    assert changes["added"] == ["a/000b.png"]
    predicted = {entry.item: entry.predicted for entry in project.queue(SIZE + 1)}
    assert predicted == {item: CLASSES[code] for item, code in zip(project.items, probs.argmax(axis=1), strict=True)}


def test_a_part_of_the_pool_never_speaks_for_the_whole(staged, monkeypatch):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    ready, late = project.items, min(set(staged.names) - set(project.items))
    truth = staged.table("truth.csv", ["item", "label"], [(name, "ant") for name in staged.names])
    for result in (project.compare("deepgini", truth=truth), project.compare("deepgini"), project.report()):
        assert f"only the {FIRST} images that were indexed" in result["notes"][0]
    with pytest.raises(FailrankError, match=rf"{late}' is not indexed yet; `failrank index`"):
        project.image(late)
    # Its namesake in the other folder is still to come, and must not lose the label to this one.
    alone = next(name for name in ready if sum(other[1:] == name[1:] for other in ready) == 1)
    with pytest.raises(FailrankError, match="ambiguous"):
        project.import_labels(staged.table("bare.csv", ["item", "label"], [(alone[2:], "ant")]))
    assert project.labels() == {}
    assert project.import_labels(staged.table("ready.csv", ["item", "label"], [(n, "ant") for n in ready])) == FIRST
    refused = (lambda: project.audit(5), project.estimate, project.retrain, project.simulate, project.finish)
    for call in refused:
        with pytest.raises(FailrankError, match=f"needs the whole pool, and {FIRST} of {SIZE} .*`failrank index`"):
            call()
    assert (project.report()["estimate"], project.report()["classes"]) == (None, [])
    project.index()
    assert len(project.audit(5)) == 5
    assert project.compare("deepgini")["notes"] == []


def test_what_is_given_later_for_waiting_images_is_kept_as_in_a_whole_pool(staged, monkeypatch, tmp_path, caplog):
    inputs = given_files(staged) | staged.arrays
    plain, project = Project.create(tmp_path / "plain", **inputs), staged.cut_off(monkeypatch, **inputs)
    late = sorted(set(plain.items) - set(project.items))
    relabeled = staged.table("more.csv", ["item", "label"], [(item, "ant") for item in plain.items[::3]])
    lenses = staged.table("lens.csv", ["item", "day", "lens"], [(item, "x", item[-5]) for item in plain.items[::7]])
    steps = [
        lambda each: each.import_labels(relabeled),
        lambda each: each.import_labels(relabeled),
        lambda each: each.label({late[0]: "dog", late[1]: failrank.Answer.SKIP, plain.items[::3][-1]: None}),
        lambda each: each.label({late[0]: "ant", project.items[0]: "ant"}),
        lambda each: sorted(each.undo()),
        lambda each: each.attach(metadata=lenses),
    ]
    for step in steps:
        assert (step(project), project.answers()) == (step(plain), plain.answers())
    with pytest.raises(FailrankError, match="has no item 'nowhere'"):
        project.label({late[2]: "ant", "nowhere": "ant"})
    exported = project.export_labels(tmp_path / "out.csv")
    assert f"not indexed yet were left out: {len(plain.answers()) - exported}." in caplog.text
    project.index()
    assert_alike(project, plain)
    for _ in range(3):
        assert (sorted(project.undo()), project.answers()) == (sorted(plain.undo()), plain.answers())
    assert project.answers() == {}


def test_a_label_finds_an_image_that_came_in_meanwhile_or_was_unreadable(staged, monkeypatch):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    broken, late = sorted(set(staged.names) - set(project.items))[:2]
    project.label({broken: "dog"})
    content, stale = (staged.images / broken).read_bytes(), Workspace(project.path, steady=True)
    (staged.images / broken).write_text("no image")
    project.index()
    assert "takes them in with their labels" in project.status()["notes"][0]
    assert Project(stale).import_labels(staged.table("late.csv", ["item", "label"], [(late, "ant")])) == 1
    assert project.labels() == {late: "ant"}
    (staged.images / broken).write_bytes(content)
    project.sync(probs=staged.pool.probs, embeddings=staged.pool.embeddings)
    assert project.labels() == {late: "ant", broken: "dog"}


@pytest.mark.parametrize("by", ["stages", "sync"])
def test_new_rows_can_be_ranked_and_have_a_place_on_the_map_when_they_appear(staged, monkeypatch, by):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    if by == "sync":
        project.index()
        write_images(staged.images, {"c.png": (1, 2, 3)})
    first = Workspace(project.path, steady=True)
    monkeypatch.setattr(maps, "lay_out", lambda context, *_: np.array(context[:, :2]))
    maps.compute_map(first.folder, "umap", no_progress)
    before, found = np.array(maps.cached_map(first.folder, "umap")), []

    def look(folder, drop=stages.drop_outgrown):
        now = ProjectFolder(project.path)
        found.append((len(now.names), is_ready_to_rank(now), maps.map_is_outgrown(now, "umap")))
        assert np.array_equal(maps.cached_map(now, "umap")[: len(before)], before)
        drop(folder)

    if by == "sync":
        monkeypatch.setattr("failrank.workflows.ingest.sync.syncing.get_ready_to_rank", lambda folder, _: look(folder))
        project.sync(probs=staged.pool.probs[:1], embeddings=staged.pool.embeddings[:1])
        assert found == [(SIZE + 1, True, True)]
    else:
        monkeypatch.setattr(stages, "drop_outgrown", look)
        project.index()
        assert found == [(96, True, False), (288, True, True), (SIZE, True, True)]
    latest = first.latest()
    assert (len(first.refresh().names), len(latest.names)) == (len(before), found[-1][0])
    assert latest.folder.naming == first.folder.naming
    maps.compute_map(latest.folder, "umap", no_progress)
    assert not maps.map_is_outgrown(latest.folder, "umap")
    assert np.array_equal(maps.cached_map(latest.folder, "umap"), latest.signals.context[:, :2])


def test_a_region_takes_in_the_new_images_of_its_cluster(staged, monkeypatch):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    project.index()
    workspace = Workspace(project.path)
    blind = staged.pool.blind_spot[[staged.names.index(name) for name in workspace.names]]
    assert np.array_equal(workspace.widened(blind[:200]), blind)


@pytest.mark.usefixtures("warm_jobs")
def test_a_kill_loses_no_label_and_little_work_and_a_pause_lasts(staged, monkeypatch, run, tmp_path):
    monkeypatch.setattr(first_slice, "MAX_IMAGES", FIRST)
    served = []
    monkeypatch.setattr(commands, "run_server", lambda path, *_: served.append(path))
    staged.allow(96)
    path, spec = tmp_path / "project", staged.model["model"]
    made = run(
        "init", path, "--images", staged.images, "--model", spec, "--encoder=none", "--background", "--device=cpu"
    )
    project = Project.open(path)
    try:
        assert (made["items"], made["indexing"]["state"], made["indexing"]["total"]) == (FIRST, "running", SIZE)
        assert made["indexing"]["seconds_left"] is not None
        labels = {project.queue(1)[0].item: "2"}
        project.label(labels)
        with pytest.raises(FailrankError, match="is being indexed"):
            project.sync()
        with pytest.raises(FailrankError, match="another device or cluster"):
            project.index(background=True, ray="ray://127.0.0.1:1")
        first = indexer_id(project)
        assert (run("index", path, "--background")["indexing"]["state"], indexer_id(project)) == ("running", first)

        (tmp_path / "delay").write_text("0.7")
        staged.allow(SIZE - 130)
        wait_until(lambda: len(project.items) > FIRST, seconds=120)
        wait_until(lambda: staged.seen() > SIZE // 2 and any(path.glob("cache/indexed*/*.npz")), seconds=120)
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: run("status", path)["indexing"]["state"] == "interrupted")

        staged.allow(0)
        (tmp_path / "delay").write_text("")
        (tmp_path / "device").write_text("")
        monkeypatch.setenv("FAILRANK_DEVICE", "")
        assert main(["serve", str(path)]) == 0
        assert project.status()["indexing"]["state"] == "running"
        assert run("index", path, "--stop")["indexing"]["state"] == "paused"
        assert not ProjectFolder(path).backlog.is_claimed()
        assert (main(["serve", str(path)]), project.status()["indexing"]["state"]) == (0, "paused")
        assert served == [path, path]
    finally:
        project.pause_indexing()
    left, seen = SIZE - len(project.items), staged.seen()
    staged.allow(10 * SIZE)
    assert run("index", path) == {"items": SIZE, "indexing": None}
    assert staged.seen() - seen < left
    assert ((tmp_path / "device").read_text(), os.environ.get("FAILRANK_DEVICE", "")) == ("cpu", "")
    assert project.labels() == labels
    predicted = {entry.item: entry.predicted for entry in project.queue(SIZE)}
    assert predicted == {name: str(np.argmax(colour)) for name, colour in staged.colours.items() if name not in labels}


@pytest.mark.parametrize("step", ["prepare_growth", "add_stage", "drop_outgrown"])
def test_a_stage_can_be_cut_off_at_any_step(staged, monkeypatch, tmp_path, step):
    inputs = given_files(staged) | staged.arrays
    project = staged.cut_off(monkeypatch, **inputs)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(stages, step, lambda *_: sys.exit())
        project.index()
    assert is_ready_to_rank(ProjectFolder(project.path))
    assert project.status()["indexing"]["state"] == "interrupted"
    shutil.rmtree(project.path / "cache")
    assert project.index() is None
    assert_alike(project, Project.create(tmp_path / "plain", **inputs))


def test_the_model_is_checked_and_loaded_once_and_a_lost_cache_does_no_harm(staged, monkeypatch):
    swapped = [(name, "grb"[np.argmax(colour)]) for name, colour in staged.colours.items()]
    labels = staged.table("labels.csv", ["item", "label"], swapped[:300])
    project, loads = staged.cut_off(monkeypatch, **staged.model, labels=labels), []
    load = ModulePredictor.load_own
    monkeypatch.setattr(ModulePredictor, "load_own", lambda *arguments: loads.append(1) or load(*arguments))
    add = stages.add_stage
    monkeypatch.setattr(stages, "add_stage", lambda *given: (add(*given), shutil.rmtree(project.path / "cache")))
    project.index()
    assert loads == [1]
    assert "swaps" in project.status()["warnings"][0]
    predicted = {entry.item: entry.predicted for entry in project.queue(SIZE)}
    assert predicted == {name: "rgb"[np.argmax(staged.colours[name])] for name in staged.names[300:]}


@pytest.mark.parametrize("background", [False, True])
def test_a_wrong_address_is_refused_at_once_and_not_remembered(staged, monkeypatch, background):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    with pytest.raises(FailrankError, match=r"HOST:PORT.*--ray none"):
        project.index(background=background, ray="127.0.0.1:abc")
    assert project.index() is None


def test_the_cluster_is_remembered_but_not_by_a_copy(staged, monkeypatch, tmp_path, run):
    clusters, address = [], "ray://127.0.0.1:1"
    for module in (creation, stages, growing):
        index = module.index_images
        monkeypatch.setattr(module, "index_images", lambda *a, index=index: clusters.append(a[7]) or index(*a[:7]))

    for module in (creation, control):
        monkeypatch.setattr(module, "check_cluster", lambda _: None)
    monkeypatch.setattr(stages, "connected", nullcontext)

    def used(call):
        clusters.clear()
        call()
        return set(clusters)

    project = staged.cut_off(monkeypatch, **staged.arrays, ray=address)
    copy = Project.open(shutil.copytree(project.path, tmp_path / "copy"))
    assert control.chosen_run(ProjectFolder(project.path), "none").cluster is None
    assert (used(copy.index), used(project.index)) == ({None}, {address})
    plain = tmp_path / "plain"
    assert used(lambda: Project.create(plain, staged.images, **staged.model, ray=address)) == {address}
    write_images(staged.images, {"c.png": (1, 2, 3)})
    assert used(lambda: run("sync", plain, "--ray", address)) == {address}


def test_a_lost_backlog_has_a_way_out(staged, monkeypatch):
    project = staged.cut_off(monkeypatch, **staged.arrays)
    (project.path / "inputs" / "backlog" / "names.json").write_text("[")
    with pytest.raises(FailrankError, match=r"names\.json: is missing or damaged; .*run `failrank sync`"):
        project.index()
    shutil.rmtree(project.path / "inputs" / "backlog")
    assert project.sync(probs=staged.pool.probs, embeddings=staged.pool.embeddings)["items"] == SIZE
    assert project.status()["indexing"] is None


def test_a_small_pool_is_simply_complete_and_a_module_in_memory_is_refused(tmp_path, images, model_file):
    project = Project.create(tmp_path / "small", images, f"{model_file}:load", encoder="none", background=True)
    assert (len(project.items), project.status()["indexing"], project.pause_indexing()) == (12, None, None)
    with pytest.raises(FailrankError, match="passed in memory"):
        Project.create(tmp_path / "module", images, torch.nn.Flatten(), background=True)
    assert not (tmp_path / "module").exists()


@given(st.integers(32, 10_000), st.integers(1, 10**7), st.floats(0.5, 10**5))
def test_stages_reach_the_end_and_add_little_work(ready, waiting, rate):
    """In simulated time, with a graph that takes 0.1 ms for each item."""
    adding = spent = 0.0
    waiting = min(waiting, int(rate * 10**5) + 1)
    total = ready + waiting
    while ready < total:
        size = stages.stage_size(ready, total - ready, Run(rate=rate, adding_seconds=adding))
        assert 0 < size <= total - ready
        assert size / rate <= 1.5 * max(64, 15 * adding)
        ready += size
        spent += (adding := ready * 1e-4)
    assert spent <= 2.5 * adding + 0.1 * waiting / rate


def test_results_of_an_earlier_run_do_not_count_as_speed():
    pace = stages.Pace(known=900)
    reports = [(0, 0.0), (500, 4.0), (900, 5.0), (910, 6.0), (1000, 15.0)]
    assert [pace.rate_at(reached, now, last=False) for reached, now in reports] == [None, None, None, None, 10]


def test_the_device_is_checked_and_costs_nothing_when_absent(project, monkeypatch, capsys):
    monkeypatch.setenv("FAILRANK_DEVICE", "")
    assert main(["queue", str(project.path), "--device", "cuda:99"]) == 1
    assert "finds no cuda:99" in capsys.readouterr().err
    failrank.use_device("cpu")
    assert os.environ["FAILRANK_DEVICE"] == "cpu"
    script = "import sys; from failrank.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "status", project.path], check=True)
