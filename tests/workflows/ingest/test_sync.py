import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blind_task import CLASSES, as_tensor, draw, predictions, save
from failrank import FailrankError, Project
from failrank.cli import main
from failrank.models.classifier import Classifier
from failrank.workflows.ingest.sync.matching import match_files
from pools import write_images

RGB = list("rgb")


@pytest.fixture
def live(tmp_path, images, model_file):
    project = Project.create(tmp_path / "project", images, f"{model_file}:load", classes=RGB, encoder="none")
    project.label({"r/0.png": "g", "r/1.png": "b", "g/0.png": "r", "g/1.png": "b"})
    return project


def predicted(project):
    return {entry.item: entry.predicted for entry in project.queue(1000)}


def test_labels_follow_content_and_only_new_images_are_computed(tmp_path, monkeypatch, images, live):
    predicted(other := Project.open(live.path))
    (images / "r/0.png").rename(images / "moved é.png")
    (images / "r/1.png").rename(tmp_path / "away.png")
    first = (images / "g/0.png").read_bytes()
    write_images(images, {"g/0.png": (0, 0, 99), "a/new.png": (0, 99, 0)})
    (images / "a/bad.png").write_bytes(first[:40])
    seen, predict = [], Classifier.predict
    monkeypatch.setattr(Classifier, "predict", lambda *a, **k: seen.append(a[1]) or predict(*a, **k))
    changes = live.sync()
    assert list(changes.pop("set_aside")) == ["a/bad.png"]
    assert changes == {
        "items": 12,
        "added": ["a/new.png"],
        "changed": ["g/0.png"],
        "moved": {"r/0.png": "moved é.png"},
        "removed": ["r/1.png"],
        "resaved": [],
        "labels_put_by": 2,
        "labels_unproven": [],
        "notes": [],
    }
    assert len(seen[-1]) == 2
    for project in (live, other, Project.open(live.path)):
        assert project.labels() == {"moved é.png": "g", "g/1.png": "b"}
        assert [predicted(project)[name] for name in ("g/0.png", "a/new.png")] == ["b", "g"]
        assert project.items == sorted({*predicted(project), *project.labels()})
        assert (project.status()["items"], project.export_labels(tmp_path / "out.csv")) == (12, 2)
    seen.clear()
    assert not any(live.sync()[kind] for kind in ("added", "moved", "changed", "removed"))
    assert seen == []

    shutil.rmtree(live.path / "cache")
    predicted(Project.open(live.path))
    (tmp_path / "away.png").rename(images / "back.png")
    (images / "g/0.png").write_bytes(first)
    live.sync()
    assert live.labels() == {"moved é.png": "g", "g/1.png": "b", "back.png": "b", "g/0.png": "r"}
    live.undo()
    assert [predicted(live)[name] for name in ("back.png", "g/0.png")] == ["r", "g"]


def test_swapped_names_swap_their_labels(images, live):
    for old, new in (("r/0.png", "x"), ("g/1.png", "r/0.png"), ("x", "g/1.png")):
        (images / old).rename(images / new)
    shutil.rmtree(live.path / "cache")
    for stale in (lambda: live.image("r/0.png"), lambda: Project.open(live.path).queue(1), live.retrain):
        with pytest.raises(FailrankError, match="run `failrank sync`"):
            stale()
    live.sync()
    assert (live.labels()["r/0.png"], live.labels()["g/1.png"]) == ("b", "g")
    live.undo()
    assert (predicted(live)["r/0.png"], predicted(live)["g/1.png"]) == ("g", "r")


@pytest.mark.parametrize("kind", ["folders", "hf-parquet", "hf-jsonl", "fiftyone"])
def test_an_export_with_images_is_matched_by_content_after_a_sync(tmp_path, kind):
    images = write_images(tmp_path / "images", {"0.png": (9, 0, 0), "1.png": (0, 9, 0), "2.png": (0, 0, 9)})
    project = Project.create(tmp_path / "p", images, probs=np.eye(3), classes=RGB, encoder="none")
    project.label({"0.png": "r", "1.png": "g"})
    project.export_labels(export := tmp_path / ("out.parquet" if "parquet" in kind else "out.zip"), kind)
    for old, new in (("0.png", "x"), ("1.png", "0.png"), ("x", "1.png")):
        (images / old).rename(images / new)
    project.sync()
    project.undo()
    project.import_labels(export)
    assert project.labels() == {"0.png": "g", "1.png": "r"}
    write_images(images, {"0.png": (5, 5, 5)})
    project.sync(probs=np.eye(3)[:1])
    with pytest.raises(FailrankError, match=export.name):
        project.import_labels(export)


def test_a_removed_images_label_does_not_go_to_its_namesake_nor_an_export_over_the_source(tmp_path):
    images = write_images(tmp_path / "images", {"1.png": (9, 0, 0), "b/1.png": (0, 9, 0)})
    (manifest := images / "metadata.csv").write_text("file_name\n1.png\nb/1.png\n")
    project = Project.create(tmp_path / "p", manifest, probs=np.eye(2), encoder="none")
    project.label({"1.png": "0"})
    with pytest.raises(FailrankError, match="is the source"):
        project.export_labels(manifest)
    project.export_labels(tmp_path / "out.csv")
    (images / "1.png").unlink()
    project.sync()
    # The manifest still lists the file, so it is set aside.
    assert (project.import_labels(tmp_path / "out.csv"), project.labels()) == (0, {})


def test_a_copy_that_is_left_takes_the_deleted_ones_label(images, live):
    shutil.copy(images / "r/0.png", images / "copy.png")
    live.sync()
    (images / "r/0.png").unlink()
    assert (live.sync()["removed"], live.labels()["copy.png"]) == ([], "g")


def test_an_image_that_returns_is_scored_by_a_version_made_in_its_absence(task):
    project = task.project()
    (task.root / "pool/101.png").rename(task.root / "away.png")
    project.sync()
    weights = project.retrain(steps=60)["weights"]
    project.promote()
    (task.root / "away.png").rename(task.root / "pool/101.png")
    project.sync()
    expected = task.module(weights)(as_tensor(task.pool[101:102])).softmax(dim=1)[0].tolist()
    assert np.load(project.path / "versions/1/probs.npy")[101] == pytest.approx(expected, abs=1e-5)


def test_a_copied_project_goes_with_its_own_rearranged_images(tmp_path, tmp_path_factory, live):
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    for colour in RGB:
        (copy / "images" / colour).rename(copy / "images" / f"new-{colour}")
    assert len(Project.open(copy / "project").sync()["moved"]) == 12


def test_a_manifests_columns_do_not_undo_attached_ones_and_unordered_rows_are_refused(tmp_path, images):
    (manifest := images / "list.csv").write_text("item,site\nr/0.png,a\nr/1.png,b\n")
    project = Project.create(tmp_path / "p", manifest, probs=np.eye(2), encoder="none")
    (tmp_path / "better.csv").write_text("item,site\nr/0.png,x\nr/1.png,y\n")
    project.attach(metadata=tmp_path / "better.csv")
    project.sync()
    assert project.report()["slices"][0]["slices"][0]["name"] == "x"
    manifest.write_text(manifest.read_text() + "g/0.png,a\nb/0.png,a\n")
    with pytest.raises(FailrankError, match="two orders"):
        project.sync(probs=np.eye(2))


def test_a_source_without_the_projects_images_is_refused(tmp_path, images, live):
    labels = live.labels()
    with pytest.raises(FailrankError, match="holds none of this project's images"):
        live.sync(write_images(tmp_path / "other", {"r/0.png": (1, 2, 3)}))
    images.rename(tmp_path / "elsewhere")
    with pytest.raises(FailrankError, match="no such folder"):
        live.sync()
    assert live.sync(tmp_path / "elsewhere")["moved"] == {}
    assert (live.labels(), live.image("r/0.png").size) == (labels, (16, 16))


def test_a_project_of_probabilities_takes_new_images_with_their_rows(tmp_path, capsys, images):
    archive = shutil.make_archive(tmp_path / "pool", "zip", images)
    project = Project.create(tmp_path / "p", archive, probs=np.eye(3)[[0] * 12], classes=RGB, encoder="none")
    project.label({"b/0.png": "b"})
    shutil.make_archive(tmp_path / "pool", "zip", write_images(images, {"a.png": (1, 1, 1), "z.png": (2, 2, 2)}))
    assert "sync (--probs)" in project.sync()["set_aside"]["a.png"]
    with pytest.raises(FailrankError, match="has 3 rows for 2 new images, or 14 in all"):
        project.sync(probs=np.eye(3))
    np.save(tmp_path / "all.npy", np.eye(3)[[1, *[0] * 12, 2]])
    assert main(["sync", str(project.path), "--probs", str(tmp_path / "all.npy"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["added"] == ["a.png", "z.png"]
    assert ([predicted(project)[name] for name in ("a.png", "z.png")], project.labels()) == (
        ["g", "b"],
        {"b/0.png": "b"},
    )
    assert [path.name[:7] for path in project.path.glob("inputs/*/")] == ["images-"]
    only_copy = (images / "b/0.png").read_bytes()
    (images / "b/0.png").unlink()
    project.sync(images)
    assert [file.read_bytes() for file in project.path.glob("inputs/**/*.png")] == [only_copy]


def test_versions_audits_and_reports_go_on_after_a_sync(task):
    project = task.project()
    project.label({item: task.truth[item] for item in project.audit(40)})
    record = project.retrain(steps=30)
    project.promote()
    pixels, truth = draw(30, 3, seed=9)
    for row, image in enumerate(pixels):
        save(task.root / f"pool/new/{row:02}.png", image)
    for item in project.items[::10]:
        (task.root / "pool" / item).unlink()
    project.sync(embeddings=np.eye(3, 16)[truth])
    for weights in (record["weights"], None):
        expected = [CLASSES[code] for code in predictions(task.module(weights), pixels)]
        assert [predicted(project)[f"new/{row:02}.png"] for row in range(30)] == expected
        project.promote(0)
    project.roll_back()
    assert project.estimate().not_audited == 30
    assert ".removed" not in json.dumps([project.report(task.root / "r.html"), project.compare("maxp", audit=True)])
    assert not any("removed" in note for note in project.retrain(steps=2)["notes"])


@given(*[st.dictionaries(st.sampled_from(["a/1", "a/2", "b/1", "b/2", "3"]), st.sampled_from("xyz"))] * 2)
def test_matching_keeps_content_and_unchanged_files_and_misses_no_match(old, new):
    names, digests = list(old), list(old.values())
    matches = match_files(names, digests, new, [False] * len(names))
    assert all(digests[row] == new[name] for name, row in matches.items())
    assert all(names[matches[name]] == name for name, _ in old.items() & new.items())
    assert len(set(matches.values())) == sum(min(digests.count(d), list(new.values()).count(d)) for d in "xyz")
