import shutil
import sqlite3
import struct
import zlib
from contextlib import closing

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from failrank import FailrankError, Project
from failrank.images import survey as surveying
from failrank.images.decode import read_image
from failrank.images.scale import extent_of, given_ranges, pool_range
from failrank.images.survey import Survey
from failrank.inference.indexing import index_images
from failrank.records import no_progress
from failrank.state.model_spec import load_classifier
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest import draft_sources

MODEL = """
import torch
class Brightness(torch.nn.Module):
    def forward(self, images):
        mean = images.mean(dim=(1, 2, 3)).clamp(1e-4, 1 - 1e-4)
        return torch.stack([mean.log(), (1 - mean).log()], dim=1)
def load():
    return Brightness()
"""


def ramp(low, high, dtype=np.uint16):
    return np.linspace(low, high, 256).reshape(16, 16).astype(dtype)


def spotted(values, *spots):
    values.flat[: len(spots)] = spots
    return values


def write(folder, images):
    for name, values in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(folder / name)
    return folder


def make(tmp_path, count, images="images", **options):
    probs = np.full((count, 2), 0.5)
    return Project.create(tmp_path / "p", tmp_path / images, probs=probs, classes=["a", "b"], encoder="none", **options)


def levels(project):
    return {item: project.image(item).getextrema()[0] for item in project.items}


def notes(project):
    return " ".join(project.status()["notes"])


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ([spotted(ramp(0, 4000), 60_000), ramp(0, 250)], [0, 4095]),
        ([ramp(0, 60_000), ramp(0, 4000)], [0, 65535]),
        ([ramp(0, 200)], [0, 255]),
        ([ramp(0, 12) * 257], [0, 65535]),
        ([spotted(ramp(7800, 8200), *[0] * 30, *[65535] * 30), ramp(7803, 8100)], [7800, 8200]),
        ([*[ramp(7800, 8200)] * 30, ramp(40_000, 50_000)], [7800, 8200]),
        ([ramp(0, 0), ramp(7800, 8200)], [7800, 8200]),
        ([ramp(500, 9000)], [0, 9000]),
        ([spotted(ramp(0, 0.4, np.float32), np.nan, -9999, -9999, -3.4e38, np.inf)], [0, 1]),
        ([ramp(-1, 1, np.float32)], [-1, 1]),
        ([ramp(-1000, 3000, np.int16)], [-1000, 3000]),
        ([ramp(-5, -5, np.int16)], [-5, 0]),
    ],
)
def test_the_range_is_the_usual_one_unless_the_pool_is_flat_in_it(images, expected):
    assert pool_range([extent for image in images if (extent := extent_of(image[..., None]))]) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(-(2.0**60), 2.0**60, width=32), min_size=1, max_size=8))
def test_a_range_holds_its_values(values):
    if extent := extent_of(np.float32(values)[None, :, None]):
        low, high = pool_range([extent])
        slack = 0.06 * (high - low)
        assert low < high
        assert low - slack <= extent.low <= extent.high <= high + slack


@pytest.mark.parametrize("text", ["5", "9 9", "10 0", "0 inf", "nan 1", "7,800 8,200", "a b", 5, (1, 2, 3)])
def test_a_bad_range_is_refused(text):
    with pytest.raises(FailrankError, match="pixel range: give the value for black"):
        given_ranges(text)


def deep_png(values, colour_type):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def lzw_tiff(path, values, **options):
    """Pillow compresses the bytes, and tifffile gives them their tags."""
    Image.fromarray(values.reshape(len(values), -1).view(np.uint8)).save(path, "TIFF", compression="tiff_lzw")
    with tifffile.TiffFile(path) as file:
        strip = path.read_bytes()[file.pages[0].dataoffsets[0] :][: file.pages[0].databytecounts[0]]
    tifffile.imwrite(path, iter([strip]), shape=values.shape, dtype=values.dtype, compression="zlib", **options)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["Compression"].overwrite(5)


def filled(*values):
    return np.tile(np.uint16(values), (4, 5, 1))


COLOUR = filled(7851, 7902, 8055)
WRITERS = {
    "rgb.png": lambda path: path.write_bytes(deep_png(COLOUR, 2)),
    "rgba.png": lambda path: path.write_bytes(deep_png(filled(7851, 7902, 8055, 65535), 6)),
    "rgb.ppm": lambda path: path.write_bytes(b"P6 5 4 65535\n" + COLOUR.astype(">u2").tobytes()),
    "rgb.tif": lambda path: tifffile.imwrite(path, COLOUR.astype(np.float32), photometric="rgb"),
    "lzw.tif": lambda path: lzw_tiff(path, COLOUR, photometric="rgb"),
    "grey-alpha.png": lambda path: path.write_bytes(deep_png(filled(7851, 65535), 4)),
    "grey.pgm": lambda path: Image.fromarray(COLOUR[..., 0]).save(path),
    "grey.j2k": lambda path: Image.fromarray(COLOUR[..., 0]).save(path),
    "grey.tif": lambda path: tifffile.imwrite(path, COLOUR[..., 0].astype(np.int32)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_deep_format_is_found_and_read_in_full(tmp_path, name):
    WRITERS[name](tmp_path / name)
    picture = read_image(tmp_path / name, ranges=given_ranges("7800, 8055"))
    assert picture.getpixel((1, 1)) == ((51, 51, 51) if "grey" in name else (51, 102, 255))
    (survey := Survey({})).of_files(tmp_path, [name], no_progress)
    assert survey.ranges


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_infrared_marked_as_alpha_is_left_out_and_a_mask_is_not(tmp_path, dtype, compressed):
    top = np.iinfo(dtype).max
    values = (filled(40, 110, 50, 60) * (top // 255)).astype(dtype)
    masked = values.copy()
    masked[..., 3] = [0, top, top, top, top]
    for name, pixels in (("infrared.tif", values), ("masked.tif", masked)):
        (lzw_tiff if compressed else tifffile.imwrite)(tmp_path / name, pixels, photometric="rgb", extrasamples=[2])
    ranges = given_ranges((0, 65535))
    assert read_image(tmp_path / "infrared.tif", ranges=ranges).getpixel((0, 0)) == (40, 110, 50)
    picture = read_image(tmp_path / "masked.tif", ranges=ranges)
    assert [picture.getpixel((x, 0)) for x in (0, 1)] == [(255, 255, 255), (40, 110, 50)]
    assert read_image(tmp_path / "infrared.tif").getpixel((0, 0)) == (204, 221, 207)
    (survey := Survey({})).of_files(tmp_path, ["infrared.tif", "masked.tif"], no_progress)
    assert "such as infrared.tif, only the first three" in survey.notes[0]


def test_jpegs_are_not_opened_and_a_rare_kind_is(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(surveying, "glance", lambda path: opened.append(path.name) or (False, False))
    names = [*(f"{n}.{kind}" for n in range(500) for kind in ("JPG", "png")), "rare.tif"]
    Survey({}).of_files(tmp_path, names, no_progress, 10)
    assert (len(opened), {name.partition(".")[2] for name in opened}) == (10, {"png", "tif"})


def test_the_model_the_screen_and_a_new_cache_get_one_scale(tmp_path):
    images = {"plain.png": ramp(0, 4000), "hot.png": spotted(ramp(0, 4000), 4096), "dark.png": ramp(0, 250)}
    (tmp_path / "net.py").write_text(MODEL)
    options = {"classes": ["a", "b"], "encoder": "none", "size": 16, "mean": 0, "std": 1}
    project = Project.create(tmp_path / "p", write(tmp_path / "images", images), f"{tmp_path}/net.py:load", **options)
    expected = [images[item].mean() / 4095 for item in project.items]
    assert [np.mean(project.image(item)) / 255 for item in project.items] == pytest.approx(expected, abs=0.003)
    assert "0 is black and 4095 is white" in notes(project)
    for _ in range(2):
        Project.open(tmp_path / "p").queue(1, "deepgini")
        folder = ProjectFolder(tmp_path / "p")
        assert folder.cache.get("probs")[:, 0] == pytest.approx(expected, abs=0.003)
        shutil.rmtree(tmp_path / "p/cache")

    # An interrupted run's results serve the same scale only.
    classifier = load_classifier(folder.settings.model, folder.path)
    for white in (4000, 8000):
        arguments = (classifier, None, False, tmp_path / "journal", no_progress, None, given_ranges((0, white)))
        assert index_images(tmp_path / "images", ["plain.png"], *arguments).probs[0, 0] == pytest.approx(
            2000 / white, abs=0.003
        )


def test_a_sync_sets_the_scale_once_and_says_what_lies_outside(tmp_path):
    images = write(tmp_path / "images", {"a.png": ramp(0, 255, np.uint8)})
    project = make(tmp_path, 1)
    assert "scale" not in notes(project)
    write(images, {"b.png": ramp(7800, 8200), "c.png": ramp(7800, 8040)})
    project.sync(probs=np.full((2, 2), 0.5))
    project.label({"c.png": "a"})
    write(images, {"d.png": ramp(8040, 9000), "e.tif": ramp(0, 0.5, np.float32)})
    Image.fromarray(ramp(7800, 8040)).save(images / "c.png", compress_level=0)
    assert project.sync(probs=np.full((2, 2), 0.5))["resaved"] == ["c.png"]
    assert levels(project) == {
        "a.png": (0, 255),
        "b.png": (0, 255),
        "c.png": (0, 153),
        "d.png": (153, 255),
        "e.tif": (0, 128),
    }
    assert "7800 is black and 8200 is white" in notes(project)
    assert "cut off at black or white: 1 of the 1 that were checked, such as d.png" in notes(project)


def test_a_deep_image_that_the_first_look_missed_gets_a_scale(tmp_path, monkeypatch):
    monkeypatch.setattr(draft_sources, "QUICK", 0)
    write(tmp_path / "images", {"a.png": ramp(7800, 8200)})
    assert levels(make(tmp_path, 1)) == {"a.png": (0, 255)}


def test_two_sensors_get_a_warning(tmp_path):
    write(tmp_path / "images", {"a.png": ramp(7800, 8200), "b.tif": ramp(33_000, 60_000)})
    assert "almost flat: 1 of the 2 that were checked, such as a.png" in notes(make(tmp_path, 2))


def test_a_given_range_holds_for_files_and_arrays_side_by_side(tmp_path):
    write(tmp_path / "one/images", {"a.png": ramp(1000, 1510), "b.png": ramp(0, 255, np.uint8)})
    np.save(tmp_path / "images.npy", np.stack([ramp(1000, 1510), ramp(1000, 1102)]))
    files = make(tmp_path / "one", 2, pixel_range=(1000, 2020))
    array = make(tmp_path, 2, "images.npy", pixel_range=(490, 1510))
    assert levels(files) == {"a.png": (0, 128), "b.png": (0, 255)}
    assert levels(array) == {"0.png": (128, 255), "1.png": (128, 153)}


def test_a_new_extreme_leaves_an_arrays_images_as_they_were(tmp_path):
    frames = [ramp(7800, 8200), ramp(7900, 8000), ramp(0, 30_000)]
    np.save(tmp_path / "images.npy", frames[:2])
    project = make(tmp_path, 2, "images.npy")
    np.save(tmp_path / "images.npy", frames)
    changes = project.sync(probs=np.full((1, 2), 0.5))
    assert (changes["added"], changes["changed"]) == (["2.png"], [])


def test_a_project_without_a_scale_goes_on_without(tmp_path):
    images = write(tmp_path / "images", {"a.png": ramp(0, 4000), "b.png": ramp(0, 250)})
    make(tmp_path, 2)
    with closing(sqlite3.connect(tmp_path / "p/failrank.db")) as connection, connection:
        connection.execute("DELETE FROM settings WHERE key = 'pixel_ranges'")
    write(images, {"c.png": ramp(0, 100)})
    (project := Project.open(tmp_path / "p")).sync(probs=np.full((1, 2), 0.5))
    assert levels(project) == {"a.png": (0, 249), "b.png": (0, 250), "c.png": (0, 100)}
