"""A file that is saved again keeps its row if, and only if, its picture is the same."""

import io
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from app_server import wait_until
from failrank import FailrankError, Project
from failrank.cli import main
from failrank.images.decode import ImageFile, UnreadableImage
from failrank.state import picture_records
from failrank.workflows.ingest.staged import first_slice
from failrank.workspace import Workspace
from pools import write_images

STORED = Path(__file__).parents[2] / "stored"
ORIENTATION, ARTIST = 0x0112, 0x013B


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8))


def encoded(image, kind="JPEG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def seen(content):
    with Image.open(io.BytesIO(content)) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def with_tags(jpeg, tags):
    """As a tag editor does it: a new segment in place of the JFIF one, and the rest untouched."""
    exif = Image.Exif()
    exif.update(tags)
    body = exif.tobytes()
    return b"\xff\xd8\xff\xe1" + (len(body) + 2).to_bytes(2) + body + jpeg[4 + int.from_bytes(jpeg[4:6]) :]


def recompress(*files):
    for file in files:
        text = PngImagePlugin.PngInfo()
        text.add_text("Comment", f"it had {file.stat().st_size} bytes")
        file.write_bytes(encoded(Image.open(io.BytesIO(file.read_bytes())), "PNG", compress_level=0, pnginfo=text))


def change_one_pixel(file):
    pixels = seen(file.read_bytes()).copy()
    pixels[-1, -1, 2] ^= 1
    file.write_bytes(encoded(Image.fromarray(pixels), "PNG"))


def of_arrays(tmp_path, source, count):
    return Project.create(tmp_path / "p", source, probs=np.eye(2)[[0] * count], classes=["a", "b"], encoder="none")


def jpeg_pool(tmp_path, size=(300, 200)):
    (root := tmp_path / "images").mkdir()
    for seed in range(4):
        (root / f"{seed}.jpg").write_bytes(encoded(noise(seed, size)))
    return root


def without_pictures(project):
    with closing(sqlite3.connect(project.path / "failrank.db")) as connection, connection:
        connection.execute("DELETE FROM pictures")


def test_recompressed_images_keep_their_labels_without_a_cache_and_one_changed_pixel_does_not(
    tmp_path, capsys, images, model_file
):
    project = Project.create(tmp_path / "p", images, f"{model_file}:load", classes=list("rgb"), encoder="none")
    project.label(labels := dict.fromkeys(project.items[:9], "g"))
    write_images(images, {"later.png": (1, 2, 3)})
    project.sync()
    shutil.rmtree(project.path / "cache")
    recompress(*images.rglob("*.png"))
    change_one_pixel(images / "b/0.png")
    changes = project.sync()
    del labels["b/0.png"]
    assert (changes["changed"], changes["labels_put_by"], changes["labels_unproven"]) == (["b/0.png"], 1, [])
    assert (changes["resaved"], project.labels()) == (project.items[1:], labels)
    assert project.export_labels(tmp_path / "out.zip", "folders") == project.export_labels(tmp_path / "out.csv") == 8
    assert project.image("b/1.png").size == (16, 16)
    assert project.sync()["resaved"] == []

    change_one_pixel(images / "b/0.png")  # It is as it was, though not in its first bytes.
    recompress(images / "b/0.png", images / "b/1.png")
    assert main(["sync", str(project.path)]) == 0
    assert "1 changed, 1 saved again with the same pixels" in capsys.readouterr().out
    assert project.labels() == labels | {"b/0.png": "g"}


@pytest.mark.parametrize("has_model", [False, True])
def test_jpegs_that_are_indexed_at_a_reduced_scale_are_judged_by_all_their_pixels(tmp_path, model_file, has_model):
    root = jpeg_pool(tmp_path, (1300, 1300) if has_model else (300, 200))
    if has_model:
        project = Project.create(tmp_path / "p", root, f"{model_file}:load", size=16, encoder="none")
    else:
        project = of_arrays(tmp_path, root, 4)
    for item in project.items[1:]:
        project.label({item: project.classes[1]})
    before = [(root / item).read_bytes() for item in project.items]
    (root / "0.jpg").write_bytes(with_tags(before[0], {ARTIST: "someone"}) + b"a trailer")
    (root / "1.jpg").write_bytes(encoded(noise(1, seen(before[1]).shape[1::-1]), progressive=True))
    (root / "2.jpg").write_bytes(with_tags(before[2], {ORIENTATION: 3}))
    change_one_pixel(root / "3.jpg")
    same = [np.array_equal(seen(old), seen((root / f"{row}.jpg").read_bytes())) for row, old in enumerate(before)]
    assert same == [True, True, False, False]
    changes = project.sync()
    assert (changes["resaved"], changes["labels_unproven"]) == (["0.jpg", "1.jpg"], [])
    assert list(project.labels()) == ["1.jpg"]


def test_the_pages_labels_get_their_pixels_recorded_in_the_background(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_records, "_REST_SECONDS", 0)
    project = of_arrays(tmp_path, root := jpeg_pool(tmp_path), 4)
    (workspace := Workspace(project.path, steady=True)).label({1: 1}, "user")
    wait_until(lambda: not workspace.folder.pictures.lacking_pixels())
    (root / "1.jpg").write_bytes(encoded(noise(1, (300, 200)), optimize=True))
    assert (project.sync()["resaved"], project.labels()) == (["1.jpg"], {"1.jpg": "b"})


def test_a_picture_is_the_same_upright_and_another_in_another_shape(tmp_path):
    (root := tmp_path / "images").mkdir()
    noise(0).save(root / "turned.png")
    Image.new("RGB", (4, 9)).save(root / "flat.png")
    project = of_arrays(tmp_path, root, 2)
    (exif := Image.Exif())[ORIENTATION] = 6
    noise(0).transpose(Image.Transpose.ROTATE_90).save(root / "turned.png", exif=exif)
    Image.new("RGB", (9, 4)).save(root / "flat.png")
    assert project.sync()["resaved"] == ["turned.png"]


def test_equal_pictures_keep_their_own_labels_and_a_backup_takes_none(tmp_path):
    root = write_images(tmp_path / "images", dict.fromkeys(["0.png", "1.png"], (9, 9, 9)))
    recompress(root / "1.png")
    project = of_arrays(tmp_path, root, 2)
    project.label(labels := {"0.png": "a", "1.png": "b"})
    shutil.copy(root / "0.png", root / "backup.png")
    recompress(root / "0.png", root / "1.png")  # The first now has the bytes that the second had.
    assert (project.sync(probs=np.eye(2)[:1])["added"], project.labels()) == (["backup.png"], labels)


@pytest.mark.parametrize("stored", ["format-1", "format-2", "format-3"])
def test_a_stored_project_that_was_opened_keeps_everything_through_a_resave(tmp_path, monkeypatch, stored):
    def everything():
        audit = (asdict(project.estimate()), project.audit_queue()) if stored != "format-1" else None
        slices = project.report()["slices"]
        return project.answers(), project.team(), project.cases(), project.queue(99), audit, slices

    monkeypatch.setattr(picture_records, "SECONDS", 60)
    project = Project.open(shutil.copytree(STORED / stored, tmp_path / "old"))
    before = everything()
    exported = project.export_labels(tmp_path / "before.zip", "folders")
    recompress(*(project.path / "images").rglob("*.png"))
    project = Project.open(project.path)
    assert project.sync()["resaved"] == project.items
    assert everything() == before
    assert project.export_labels(tmp_path / "after.zip", "folders") == exported


def test_labels_that_cannot_be_proven_are_named_and_return_with_the_old_files(tmp_path, capsys):
    path = shutil.copytree(STORED / "format-2", tmp_path / "old")
    recompress(*(path / "images").iterdir())
    with pytest.raises(FailrankError, match="24 in all, may have been saved again, but their old pixels are not on"):
        Project.open(path).sync()
    shutil.copytree(STORED / "format-2/images", path / "images", dirs_exist_ok=True)
    recompress(path / "images/19.png")
    assert main(["sync", str(path)]) == 0
    assert "1 of them, such as that of 19.png, could not be carried over" in capsys.readouterr().out
    shutil.copy(STORED / "format-2/images/19.png", path / "images")
    (project := Project.open(path)).sync()
    recompress(*(path / "images").iterdir())
    assert (len(project.sync()["resaved"]), project.labels()["19.png"]) == (24, "dog")


def test_status_says_which_answers_are_not_safe_yet_and_a_sync_records_them(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_records, "SECONDS", 0)  # One image for each opening.
    project = Project.open(shutil.copytree(STORED / "format-2", tmp_path / "old"))
    assert "not on record yet: 8." in project.status()["warnings"][0]
    project.sync()
    assert project.status()["warnings"] == []


def test_old_files_that_are_still_there_serve_as_the_record(tmp_path, images):
    project = of_arrays(tmp_path, shutil.make_archive(tmp_path / "pool", "zip", images), 12)
    project.label({"r/0.png": "b"})
    without_pictures(project)
    recompress(*images.rglob("*.png"))
    shutil.make_archive(tmp_path / "pool", "zip", images)
    assert (len(project.sync()["resaved"]), project.labels()) == (12, {"r/0.png": "b"})


def test_a_copied_project_goes_with_its_own_resaved_images(tmp_path, tmp_path_factory, images):
    of_arrays(tmp_path, images, 12)
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    recompress(*(copy / "images").rglob("*.png"))
    assert len(Project.open(copy / "p").sync()["resaved"]) == 12


def test_images_may_be_resaved_while_indexing_is_paused_and_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(first_slice, "SECONDS", 0)
    monkeypatch.setattr("failrank.workflows.ingest.creation.index_in_background", lambda *_: None)
    monkeypatch.setattr("failrank.workflows.ingest.sync.syncing.record_all", lambda *_: None)
    root = write_images(tmp_path / "images", {f"{row:02}.png": (row, 0, 0) for row in range(40)})
    project = Project.create(tmp_path / "p", root, probs=np.eye(2)[[0] * 40], encoder="none", background=True)
    project.label(labels := dict.fromkeys(project.items, "1"))
    recompress(*root.iterdir())
    project.sync()
    assert (len(labels), len(project.items), project.labels()) == (32, 40, labels)
    recompress(*root.iterdir())
    assert len(project.sync()["resaved"]) == 40


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}, {"restart_marker_blocks": 1}])
@given(data=st.data())
def test_jpegs_of_one_coded_digest_have_the_same_pixels(tmp_path_factory, options, data):
    def digest(content):
        (file := tmp_path_factory.getbasetemp() / "coded.jpg").write_bytes(content)
        return ImageFile(file).picture_digest(coded=True)

    jpeg = encoded(noise(0, (24, 16)), comment="a comment", quality=30, **options)
    jfif = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"
    at = data.draw(st.integers(2, len(jpeg) - 1))
    flipped = jpeg[:at] + bytes([jpeg[at] ^ data.draw(st.integers(1, 255))]) + jpeg[at + 1 :]
    assert digest(jpeg.replace(b"a comment", b"\xff\xd9 others")) == digest(jpeg)
    for other in (flipped, jpeg[:at] + b"\xff\xfe\x00\x02" + jpeg[at:], jpeg[:2] + jfif + jpeg[2:]):
        try:
            assert digest(other) != digest(jpeg) or np.array_equal(seen(other), seen(jpeg))
        except UnreadableImage:
            continue
