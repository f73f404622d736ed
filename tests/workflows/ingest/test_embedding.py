"""The encoder's input size, and embedding a project again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from blind_task import CLASSES, draw, save
from failrank import FailrankError, Project
from failrank.cli import main
from failrank.jobs import tasks
from failrank.models import encoder as encoders
from failrank.ranking.selector import Options
from failrank.state import cached_results
from failrank.state.derived import context_embeddings
from failrank.state.maps import map_name
from failrank.store.database import put_setting
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest import embedding
from failrank.workflows.ingest.request import Embedding
from failrank.workspace import Workspace

PIXELS, TRUTH = draw(48, 3, seed=1)
NAMES = [f"{row:02}.png" for row in range(48)]
PROBS = np.random.default_rng(0).dirichlet(np.ones(3), 48) / 2 + np.eye(3)[TRUTH] / 2
PROBS[::5] = np.roll(PROBS[::5], 1, axis=1)
GIVEN = np.random.default_rng(1).normal(size=(48, 16))  # As wide as the encoders', so that a mix would not crash.
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
PHOTO = Image.fromarray(PIXELS[0])


def saved(folder, model, processor=None):
    model.save_pretrained(folder)
    (processor or transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})).save_pretrained(folder)
    return str(folder)


def saved_dino(folder, seed=0):
    torch.manual_seed(seed)
    return saved(folder, transformers.Dinov2Model(transformers.Dinov2Config(**TINY, image_size=28, patch_size=14)))


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return saved_dino(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    config = transformers.ViTConfig(**TINY, intermediate_size=16, image_size=32, patch_size=16)
    return saved(tmp_path_factory.mktemp("vit"), transformers.ViTModel(config))


@pytest.fixture
def root(tmp_path):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        save(tmp_path / "pool" / name, pixels)
    return tmp_path / "pool"


def made(root, name="project", **context):
    return Project.create(root.with_name(name), root, probs=PROBS, classes=CLASSES, **context)


def label(project, items):
    project.label({item: CLASSES[TRUTH[NAMES.index(item)]] for item in items})


def stored_embeddings(project):
    return ProjectFolder(project.path).home_of("embeddings").get("embeddings")


def add_image(project, root):
    save(root / "new.png", 255 - PIXELS[0])
    return project.sync(probs=PROBS[:1])


def embed_with(project, progress, *request):
    embedding.embed_project(project.path, Embedding(*request), progress)


@pytest.mark.parametrize(
    ("size", "pool", "device", "side"),
    [(None, 2000, "cpu", 224), (None, 2001, "cpu", 98), (None, 2001, "cuda", 224), (100, 9, "cpu", 98)],
)
def test_the_size_follows_the_pool_and_the_device_unless_it_is_given(dino, monkeypatch, size, pool, device, side):
    monkeypatch.setattr(encoders, "torch_device", lambda: torch.device(device))
    encoder = encoders.chosen_encoder(dino, size, [PHOTO], pool)
    assert (encoder.side, encoder.prepare(PHOTO).shape) == (side, (3, side, side))


def test_another_encoder_has_its_own_size_or_one_in_its_own_patches(vit):
    assert encoders.chosen_encoder(vit, None, [PHOTO], 9).side == 32
    assert encoders.Encoder(vit, 98).side == 32  # As in a stored project, whose side held for DINOv2 alone.
    encoder = encoders.chosen_encoder(vit, 70, [PHOTO], 9)
    inputs = transformers.AutoImageProcessor.from_pretrained(vit)(PHOTO, size=(64, 64), return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(vit)(**inputs, interpolate_pos_encoding=True).pooler_output
    assert encoder.embed(encoder.prepare(PHOTO)[None]) == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_a_size_that_the_encoder_cannot_take_is_refused(vit, monkeypatch):
    forward = transformers.ViTModel.forward
    monkeypatch.setattr(transformers.ViTModel, "forward", lambda self, pixel_values: forward(self, pixel_values))
    with pytest.raises(FailrankError, match="cannot run at 64 px; leave the size out for 32 px"):
        encoders.chosen_encoder(vit, 64, [PHOTO], 9)


def test_bad_requests_change_nothing(root, project):
    for context in ({"encoder_size": 0}, {"encoder_size": 5000}, {"encoder_size": 56, "embeddings": GIVEN}):
        with pytest.raises(FailrankError, match="encoder size"):
            made(root, "refused", **context)
    with pytest.raises(FailrankError, match="has no images"):
        project.embed()
    weak = made(root, "weak", encoder="none")
    before = weak.status()
    for name, message in (("none", "must be a Hugging Face name"), (None, "dinov2-small")):
        with pytest.raises(FailrankError, match=message):
            weak.embed(name)
    assert weak.status() == before


def test_a_mended_project_ranks_like_a_new_one_and_keeps_its_figure(root, dino, capsys):
    project = made(root)  # The default encoder cannot be had.
    assert "not available" in project.status()["notes"][0]
    assert "failrank embed" in project.status()["notes"][1]
    label(project, [entry.item for entry in project.queue(5)])
    label(project, project.audit(35)[:32])
    before = project.estimate(), project.labels(), project.audit_queue(), project.queue(10)
    assert main(["embed", str(project.path), "--encoder", dino, "--encoder-size", "30", "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["context"], status["encoder_size"], status["notes"]) == ("encoder", 28, [])
    assert (project.estimate(), project.labels(), project.audit_queue()) == before[:3]
    new = made(root, "new", encoder=dino, encoder_size=28)
    new.label(project.labels())
    assert stored_embeddings(project) == pytest.approx(stored_embeddings(new), abs=1e-5)
    assert Workspace(project.path).signals.neighbors.tolist() == Workspace(new.path).signals.neighbors.tolist()
    assert project.queue(10) != before[3]
    assert main(["status", str(project.path)]) == 0
    assert "tiny at 28 px" in capsys.readouterr().out


def test_the_size_holds_for_a_sync_and_a_deleted_cache(root, vit):
    project = made(root, embeddings=GIVEN)
    project.embed(vit, encoder_size=48)
    assert add_image(project, root)["added"] == ["new.png"]
    grown = np.array(stored_embeddings(project))
    shutil.rmtree(project.path / "cache")
    Project.open(project.path).queue(1)
    assert stored_embeddings(project) == pytest.approx(grown, abs=1e-5)
    assert np.load(project.path / "inputs" / "embeddings.npy") == pytest.approx(GIVEN)


def test_nothing_of_the_old_context_is_served_even_if_it_is_written_late(root, dino, model_file):
    project = Project.create(root.with_name("p"), root, f"{model_file}:load", classes=CLASSES, encoder="none")
    tab = Workspace(project.path, steady=True)
    tab.rank(1, "var", Options(passes=2))
    old = tab.folder

    def finish_jobs():
        old.cache.put(map_name("umap"), np.zeros((48, 2)))
        for result in (cached_results.REPORT, cached_results.SIMULATION, cached_results.COMPARISONS["picks"]):
            result.put(old, {"old": True})

    finish_jobs()
    old_files = set((project.path / "cache").iterdir())
    project.embed(dino, encoder_size=28)
    left = {file.name.split("-")[0] for file in old_files if file.exists()}
    assert left == {"probs", "dropout2", "model"}
    assert tab.refresh().folder.settings.context == "model"  # Its page is still being drawn.
    with pytest.raises(FailrankError, match="embedded again meanwhile"):
        context_embeddings(old, lambda *_: None)
    finish_jobs()
    tab = tab.latest()
    assert tab.is_ready()
    assert tab.can_rank_at_once("var", Options(passes=2))
    assert tab.last_model_check()
    assert [tab.cached_map("umap"), tab.last_report(), tab.last_simulation(), tab.last_comparison("picks")] == [
        None
    ] * 4


def test_a_kill_at_any_stage_leaves_one_context_whole_and_the_work_is_kept(root, dino, monkeypatch):
    project = made(root, embeddings=GIVEN)
    old = Workspace(project.path).signals.context
    states = []

    def as_if_killed(*_):
        states.append(shutil.copytree(project.path, root.with_name(f"killed-{len(states)}")))

    def switch(drafted, real=embedding.switch_context):
        as_if_killed()
        real(drafted)
        as_if_killed()

    with monkeypatch.context() as patch:
        patch.setattr(embedding, "switch_context", switch)
        embed_with(project, as_if_killed, dino, 28)
    new = Workspace(project.path).signals.context
    assert not np.allclose(old[:, :2], new[:, :2])
    for state in states:
        assert Workspace(state).is_ready()
        assert np.array_equal(Workspace(state).signals.context, new if state == states[-1] else old)

    counts = []
    embed = encoders.Encoder.embed
    monkeypatch.setattr(
        encoders.Encoder, "embed", lambda it, images, mixed: counts.append(len(images)) or embed(it, images, mixed)
    )
    Project.open(states[-2]).embed(dino, encoder_size=28)
    assert counts == [1, 1]  # The trial of the size, and the journal's reference picture.
    assert np.array_equal(Workspace(states[-2]).signals.context, new)
    assert len(list((states[-2] / "cache").glob("embeddings*"))) == 1


def test_labeling_goes_on_meanwhile_and_other_changes_to_the_pool_wait(root, dino):
    project = made(root, embeddings=GIVEN)

    def meanwhile(stage, done, total):
        if stage == "Embedding images" and not done:
            label(project, [project.queue(1)[0].item])
            for change in (project.sync, project.embed, lambda: project.promote(0)):
                with pytest.raises(FailrankError, match="`embed`"):
                    change()

    embed_with(project, meanwhile, dino, 28)
    assert (project.status()["context"], len(project.labels())) == ("encoder", 1)
    workspace = Workspace(project.path)
    workspace.folder.waiting = 5
    with pytest.raises(FailrankError, match="embedding again needs the whole pool"):
        workspace.start(tasks.EMBED, Embedding())


def test_images_that_are_away_are_refused_until_a_sync_and_computed_on_their_return(root, dino):
    project = made(root, embeddings=GIVEN)
    file = root / NAMES[3]
    content = file.read_bytes()
    for spoil, message in ((file.unlink, "03.png, cannot be read"), (lambda: save(file, PIXELS[9]), "changed while")):
        with pytest.raises(FailrankError, match=message):
            embed_with(project, lambda stage, *_, spoil=spoil: "Loading" in stage and spoil(), dino, 28)
        assert project.status()["context"] == "given"
        file.write_bytes(content)
    expected = stored_embeddings(made(root, "new", encoder=dino, encoder_size=28))
    file.unlink()
    project.sync()
    project.embed(dino, encoder_size=28)
    file.write_bytes(content)
    project.sync()
    assert stored_embeddings(project) == pytest.approx(expected, abs=1e-5)


def test_the_same_encoder_runs_again_only_if_its_weights_have_changed(root, caplog):
    name = saved_dino(root.with_name("own"))
    project = made(root, encoder=name, encoder_size=42)
    first = np.array(stored_embeddings(project))
    assert project.embed()["encoder_size"] == 42
    assert "already embedded" in caplog.text
    assert ProjectFolder(project.path).settings.context_key == ""
    saved_dino(root.with_name("own"), seed=1)
    project.embed()
    assert not np.allclose(stored_embeddings(project), first, atol=0.01)


def test_a_head_keeps_its_predictions_and_never_runs_on_other_embeddings(root, dino):
    project = made(root, embeddings=GIVEN)
    label(project, project.audit(32))
    label(project, [entry.item for entry in project.queue(12)])
    project.promote(project.retrain(steps=3)["version"])
    project.retrain(steps=5)
    twin = Project.open(shutil.copytree(project.path, root.with_name("twin")))
    figure = project.estimate()
    assert "trained on the project's earlier embeddings" in project.embed(dino, encoder_size=28)["notes"][0]
    assert project.estimate() == figure
    for each in (project, twin):
        each.promote(2)
    assert np.array_equal(Workspace(project.path).signals.probs, Workspace(twin.path).signals.probs)

    with pytest.raises(FailrankError, match="version 2 is a head on the project's earlier embeddings"):
        add_image(project, root)
    assert len(project.items) == 48
    project.promote(project.retrain(steps=3)["version"])
    assert add_image(project, root)["added"] == ["new.png"]
    assert project.status()["notes"] == []
    assert project.queue(1, "disagreement")
    with pytest.raises(FailrankError, match="version 1 is a head"):
        project.promote(1)
    assert project.roll_back() == 0


def test_the_training_sample_is_embedded_again_too(root, dino, task_original):
    train = task_original.root / "train"
    project = made(root, embeddings=GIVEN, train=train)
    project.embed(dino, encoder_size=28)
    expected = Workspace(made(root, "new", encoder=dino, encoder_size=28, train=train).path).signals.training_fit
    assert expected is not None
    assert Workspace(project.path).signals.training_fit == pytest.approx(expected, abs=1e-4, nan_ok=True)


@pytest.fixture
def train(tmp_path):
    for number, (pixels, code) in enumerate(zip(*draw(12, 3, seed=2), strict=True)):
        save(tmp_path / "train" / CLASSES[code] / f"{number}.png", pixels)
    return tmp_path / "train"


def training_fit_of(project):
    return Workspace(project.path).signals.training_fit


def test_the_training_fit_follows_a_promotion_also_one_that_rebuilds_the_cache(root, dino, train):
    project = made(root, encoder=dino, encoder_size=28, train=train)
    before = Workspace(project.path).signals
    label(project, project.audit(20))
    label(project, [entry.item for entry in project.queue(12)])
    project.retrain(steps=5)
    shutil.rmtree(project.path / "cache")
    Project.open(project.path).promote(1)
    after = Workspace(project.path).signals
    same = after.predicted == before.predicted
    assert 0 < same.sum() < len(same)
    assert np.isclose(after.training_fit, before.training_fit, atol=1e-4).tolist() == same.tolist()
    project.roll_back()
    assert training_fit_of(project) == pytest.approx(before.training_fit, abs=1e-4)


def test_a_training_set_that_is_attached_meanwhile_is_embedded_too(root, dino, train):
    project = made(root, embeddings=GIVEN)

    def progress(stage, done, total):
        if stage == "Embedding images" and not project.status()["train"]:
            project.attach(train=train)

    embed_with(project, progress, dino, 28)
    assert np.isfinite(training_fit_of(project)).all()


def test_a_size_is_applied_where_the_project_has_none_on_record(root, dino, monkeypatch):
    project = made(root, encoder=dino, encoder_size=42)
    with ProjectFolder(project.path).database.writing() as connection:
        put_setting(connection, "side_always_holds", False)  # As format 3 stored it.
    monkeypatch.setattr(embedding, "_SAME_EMBEDDING", -1)  # Two sizes can give much the same embeddings.
    assert Project.open(project.path).embed(encoder_size=28)["encoder_size"] == 28


def test_an_encoders_folder_may_be_a_path(root, dino):
    assert made(root, embeddings=GIVEN).embed(Path(dino), encoder_size=28)["encoder"] == dino
