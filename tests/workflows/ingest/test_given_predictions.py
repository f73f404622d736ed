"""Projects that are made from saved predictions, and grow by them."""

import numpy as np
import pandas as pd
import pytest

from failrank import FailrankError, Project
from failrank.cli import main
from failrank.ranking.selector import Options
from failrank.workflows.ingest.row_orders import order_warnings
from failrank.workflows.label.card import _cards
from failrank.workspace import Workspace
from pools import write_images

RGB = list("rgb")
NAMES = [f"{folder}/{i}.png" for folder in "bgr" for i in range(4)]


def top_1(path, names):
    rows = [f"s3://bucket/day 1/{name},{name[0]},0.{6 + int(name[2]) % 4}" for name in names]
    path.write_text("\n".join(["url,prediction,confidence", *rows]))
    return path


def predictions(project):
    return {entry.item: entry.predicted for entry in project.queue(100)}


def test_a_dataframe_goes_by_its_index_and_its_columns(tmp_path, images):
    names = NAMES[::-1]
    table = pd.DataFrame({name: [float(item[0] == name) for item in names] for name in "gbr"}, index=names)
    embeddings = pd.DataFrame(np.arange(24.0).reshape(12, 2), index=names)
    project = Project.create(tmp_path / "p", images, probs=table, classes=RGB, embeddings=embeddings)
    assert predictions(project) == {name: name[0] for name in NAMES}
    assert np.load(project.path / "inputs/embeddings.npy")[0].tolist() == [22, 23]


def test_a_top_1_project_shows_no_share_that_it_was_not_given(tmp_path, images):
    classes = [*RGB, *"stuvwxyz"]
    Project.create(tmp_path / "p", images, probs=top_1(tmp_path / "p.csv", NAMES), classes=classes, encoder="none")
    workspace = Workspace(tmp_path / "p")
    cards = _cards(workspace, np.arange(12), workspace.rank(12, "failrank", Options()), workspace.answers(), None)
    assert [card["top"] for card in cards[:2]] == [[(2, pytest.approx(0.6))], [(2, pytest.approx(0.7))]]
    # With nothing but its class to go by, every image would be a copy of the others in that class.
    assert [card["duplicates"] for card in cards] == [None] * 12


def test_a_sync_takes_a_grown_log_and_says_what_it_did_not_use(tmp_path, images, capsys):
    log = top_1(tmp_path / "p.csv", NAMES[1:])
    assert main(["init", str(tmp_path / "p"), "--images", str(images), "--probs", str(log), "--encoder", "none"]) == 0
    assert "Classes         b · g · r" in capsys.readouterr().out
    project = Project.open(tmp_path / "p")
    assert project.status()["set_aside"] == {"b/0.png": "has no row in p.csv"}
    assert Workspace(project.path).arrays_for_sync() == {"probs": log}

    write_images(images, {"r/7.png": (200, 1, 2)})
    changes = project.sync(probs=top_1(log, [*NAMES, "r/7.png"]))
    assert changes["added"] == ["b/0.png", "r/7.png"]
    assert not any("not used" in note for note in changes["notes"])
    assert predictions(project) == {name: name[0] for name in [*NAMES, "r/7.png"]}

    log.write_text(log.read_text().replace(",g,", ",r,"))
    assert "other predictions for 4 of the images" in project.sync(probs=log)["notes"][-1]
    assert predictions(project)["g/0.png"] == "g"


def test_a_bad_file_leaves_the_pool_as_it_was(tmp_path, images):
    project = Project.create(tmp_path / "p", images, probs=top_1(tmp_path / "p.csv", NAMES), encoder="none")
    (images / "b/0.png").unlink()
    write_images(images, {"x/1.png": (1, 2, 3)})
    with pytest.raises(FailrankError, match="line 2: unknown class 'x'"):
        project.sync(probs=top_1(tmp_path / "p.csv", ["x/1.png"]))
    assert project.items == NAMES


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["Pear Williams/0.png", "Pear/0.png"], "ImageFolder"),
        (["10.png", "2.png"], "By number"),
        (["B.png", "a.png"], "Regardless of case"),
        (["cat/01.png", "cat/02.png", "dog/01.png"], None),
    ],
)
def test_rows_without_names_get_a_warning_where_the_usual_orders_differ(tmp_path, names, order):
    images = write_images(tmp_path / "images", {name: (at, 0, 0) for at, name in enumerate(names)})
    project = Project.create(tmp_path / "p", images, probs=np.eye(len(names)), encoder="none")
    warnings = [note for note in project.status()["notes"] if "wrong images" in note]
    assert [order in warning for warning in warnings] == [True] * bool(order) if order else not warnings


def test_a_large_pool_is_sampled_throughout():
    names = [f"{folder}/{at:06}.png" for folder in ("Apple", "Pear Williams", "Pear") for at in range(30_000)]
    assert "ImageFolder" in order_warnings("probs", sorted(names))[0]


def test_an_index_that_is_about_something_else_goes_by_position(tmp_path, images):
    table = pd.DataFrame(np.eye(3)[np.repeat([2, 1, 0], 4)], index=[f"sample {at}" for at in range(12)])
    project = Project.create(tmp_path / "p", images, probs=table, classes=RGB, encoder="none")
    assert predictions(project) == {name: name[0] for name in NAMES}
    assert "'sample 0', match no image" in project.status()["notes"][0]


def test_a_file_without_names_is_not_offered_for_another_pool(tmp_path, images):
    np.save(tmp_path / "p.npy", np.eye(12))
    project = Project.create(tmp_path / "p", images, probs=tmp_path / "p.npy", encoder="none")
    assert Workspace(project.path).arrays_for_sync() == {"probs": None}
