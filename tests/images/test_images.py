import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from failrank.images.decode import UnreadableImage, read_image
from failrank.images.scan import list_images
from pools import write_images

WRITE_HEIC = """
import sys, pillow_heif, PIL.Image
pillow_heif.register_heif_opener()
PIL.Image.open(sys.argv[1]).save(sys.argv[2], quality=95)
"""


def test_listing_is_sorted_and_skips_hidden_files_and_link_loops(tmp_path):
    names = ["B.JPG", "a b/é #1+%.png", "a/1.png", "b/1.png"]
    write_images(tmp_path, dict.fromkeys([*names, "._a.png", ".git/x.png"], (0, 0, 0)))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(tmp_path / "b")
    (tmp_path / "self").symlink_to(tmp_path / "self")
    assert list_images(tmp_path) == names


def test_system_files_are_passed_over_and_an_image_under_any_extension_is_not(tmp_path):
    write_images(tmp_path, dict.fromkeys(["a.png", "__MACOSX/b.png", "@eaDir/c.png"], (0, 0, 0)))
    for name in ("a.dat", "a.jpg", "noname", "Thumbs.db", ".DS_Store"):
        (tmp_path / name).write_bytes((tmp_path / "a.png").read_bytes())
    os.mkfifo(tmp_path / "pipe")
    assert list_images(tmp_path) == ["a.dat", "a.jpg", "a.png", "noname"]
    assert {read_image(tmp_path / name).size for name in list_images(tmp_path)} == {(16, 16)}


UPRIGHT = np.kron(np.arange(18).reshape(3, 2, 3) * 14, np.ones((16, 16, 1))).astype(np.uint8)
# How a camera stores the upright picture under each value of the tag.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif", "avif", "heic", "float.tif"])
def test_every_orientation_comes_upright(tmp_path, kind, orientation):
    path, exif, stored = tmp_path / f"photo.{kind}", Image.Exif(), Image.fromarray(STORED[orientation])
    exif[0x0112] = orientation
    if kind == "float.tif":
        tags = [(0x0112, "H", 1, orientation, True)]
        tifffile.imwrite(path, STORED[orientation].astype(np.float32) / 255, photometric="rgb", extratags=tags)
    elif kind == "heic":
        # In a process of its own, as two builds of the library do not share one.
        stored.save(tmp_path / "stored.png", exif=exif)
        subprocess.run([sys.executable, "-c", WRITE_HEIC, tmp_path / "stored.png", path], check=True)
    else:
        stored.save(path, exif=exif, quality=95) if kind != "tif" else stored.save(path, exif=exif)
    assert np.abs(np.asarray(read_image(path), dtype=int) - UPRIGHT).mean() < 3


@pytest.mark.parametrize(
    ("values", "colour"),
    [
        (np.uint16([257 * 90, 0, 65535]), (90, 0, 255)),
        (np.float32([0.2, 0, 1]), (51, 0, 255)),
        (np.float64([51, 0, 102]), (51, 0, 102)),
        (np.float16([0.8, np.nan, 4]), (51, 0, 255)),
        (np.float32([0.2, -3.4e38, 1.01]), (51, 0, 255)),
        (np.int16([-1000, 0, 4000]), (0, 51, 255)),
        (np.uint16([819, 0, 4095]), (51, 0, 255)),
        (np.uint16([257 * 3, 0, 257]), (3, 0, 1)),
    ],
)
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_deep_colour_is_scaled(tmp_path, values, colour, planes):
    pixels = np.moveaxis(np.tile(values, (5, 5, 1)), 2, 0 if planes == "separate" else 2)
    tifffile.imwrite(tmp_path / "deep.tif", pixels, photometric="rgb", planarconfig=planes)
    assert read_image(tmp_path / "deep.tif").getpixel((1, 1)) == colour


@pytest.mark.parametrize(("depth", "sense"), [(np.uint8, "minisblack"), (np.uint16, "miniswhite")])
def test_a_turned_grey_tiff_comes_upright(tmp_path, depth, sense):
    grey = STORED[6][..., 0] if sense == "minisblack" else (255 - STORED[6][..., 0]).astype(depth) * 257
    tifffile.imwrite(tmp_path / "grey.tif", grey, photometric=sense, extratags=[(0x0112, "H", 1, 6, True)])
    assert np.array_equal(np.asarray(read_image(tmp_path / "grey.tif"))[..., 0], UPRIGHT[..., 0])


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif", "bmp", "gif", "avif"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    path = tmp_path / f"cut.{kind}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableImage, match=f"cut.{kind}: ."):
        read_image(path)


def test_a_phones_largest_photo_is_within_the_limit(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "large.jpg", quality=75)
    assert read_image(tmp_path / "large.jpg", at_least=64).getpixel((0, 0)) == (90, 90, 90)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (2, 2), 90), (90, 90, 90)),
        ("deep.png", Image.new("I;16", (2, 2), 257 * 90), (90, 90, 90)),
        ("float.tif", Image.new("F", (2, 2), 0.2), (51, 51, 51)),
        ("clear.png", Image.new("RGBA", (2, 2), (0, 0, 0, 0)), (255, 255, 255)),
        ("print.tif", Image.new("CMYK", (2, 2), (255, 0, 0, 0)), (0, 255, 255)),
        ("palette.gif", Image.new("RGB", (2, 2), (255, 0, 0)), (255, 0, 0)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert read_image(tmp_path / name).getpixel((1, 1)) == colour


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(UnreadableImage, match="more than 250 million pixels"):
        read_image(tmp_path / "huge.png")
