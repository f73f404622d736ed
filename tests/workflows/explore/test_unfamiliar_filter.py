"""Distance from the training set in real projects: the queue, the table, `--where` and the Map page's filter."""

import json

import numpy as np
import pytest
import transformers

from failrank import FailrankError, Project
from failrank.cli import main
from failrank.ranking.selector import Options
from failrank.state import unfamiliar
from failrank.ui.map.unfamiliar import unfamiliar_state
from failrank.workflows.explore.request import View
from failrank.workspace import Workspace
from pools import write_images

BLUE = [f"b/{i}.png" for i in range(4)]
PROBS = np.tile(np.float32([0.8, 0.1, 0.1]), (12, 1))


@pytest.fixture
def train(tmp_path):
    """It has no blue image."""
    colours = {f"{name}/{i}.png": np.roll([250, 25 * i, 20], c) for c, name in enumerate("rg") for i in range(4)}
    return write_images(tmp_path / "train", colours)


@pytest.fixture
def create(tmp_path, images):
    return lambda **given: Project.create(tmp_path / "p", images, classes=list("rgb"), **given)


def test_where_measures_it_and_then_the_table_and_the_map_have_it(create, model_file, train, capsys):
    project = create(model=f"{model_file}:load", embeddings=np.eye(12), train=train)
    workspace = Workspace(project.path)
    assert project.table()["unfamiliar"].isna().all()
    assert "Measure it first" in workspace.read_view({"unfamiliar": "1.."})[1][0]
    capsys.readouterr()

    assert main(["table", str(project.path), "--where", "unfamiliar=1..", "--json"]) == 0

    assert [row["item"] for row in json.loads(capsys.readouterr().out)] == BLUE
    assert project.table()["unfamiliar"].to_dict() == {
        each.item: each.score for each in project.queue(12, "unfamiliar")
    }
    view = View().where("unfamiliar", "1..")
    assert [workspace.names[row] for row in workspace.view_rows(view)] == BLUE
    assert sum(workspace.facets(view, ["unfamiliar"])[0]["spread"]["histogram"]) == 12
    drawn = project.audit(10)
    assert [workspace.names[row] for row in workspace.view_rows(view)] == [item for item in BLUE if item not in drawn]


@pytest.mark.parametrize("probs", [PROBS, None], ids=["saved predictions", "no model"])
def test_the_encoder_serves_without_a_model_and_embeds_the_training_set_once(
    tmp_path, create, images, train, probs, monkeypatch
):
    transformers.set_seed(0)
    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8, image_size=16, patch_size=16
    )
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "vit")
    project = create(probs=probs, encoder=str(tmp_path / "vit"), train=train)
    assert sorted(entry.item for entry in project.queue(4, "unfamiliar")) == BLUE
    if probs is None:
        write_images(images, {"b/new.png": (0, 0, 255)})
        project.sync()
        monkeypatch.delattr(unfamiliar, "embed_images")
        assert sorted(entry.item for entry in project.queue(5, "unfamiliar")) == [*BLUE, "b/new.png"]


def test_what_is_missing_is_named(create, train):
    project = create(probs=PROBS, embeddings=np.eye(12))
    workspace = Workspace(project.path)
    assert [facet["ready"] for facet in workspace.facets(View()) if facet["name"] == "unfamiliar"] == [False]
    assert unfamiliar_state(workspace, "Measure")["text"].endswith("has none (attach --train).")
    with pytest.raises(FailrankError, match="attach --train"):
        workspace.rows_where(["unfamiliar=1.."])
    project.attach(train=train)
    assert "run `failrank embed`" in project.selectors()["unfamiliar"]


@pytest.mark.usefixtures("warm_jobs")
def test_the_map_page_measures_it_only_when_asked_and_can_cancel(create, model_file, train):
    workspace = Workspace(create(model=f"{model_file}:load", encoder="none", train=train).path)
    assert (unfamiliar_state(workspace, None)["action"], workspace.jobs()) == ("Measure", [])
    assert unfamiliar_state(workspace, "Measure")["action"] == "Cancel"
    unfamiliar_state(workspace, "Cancel")
    assert workspace.started_signal_job("unfamiliar", Options()).wait(60).state == "cancelled"
    assert unfamiliar_state(workspace, "Measure")["isRunning"]
    workspace.jobs()[0].wait(120)
    assert unfamiliar_state(workspace, None)["isMeasured"]
