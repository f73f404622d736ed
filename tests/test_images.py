import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from failrank.images.decode import UnreadableImage, read_image
from failrank.images.scan import list_images
from pools import write_images


def test_listing_is_sorted_and_skips_hidden_files_and_link_loops(tmp_path):
    names = ["B.JPG", "a b/é #1+%.png", "a/1.png", "b/1.png"]
    write_images(tmp_path, dict.fromkeys([*names, "._a.png", ".git/x.png"], (0, 0, 0)))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(tmp_path / "b")
    (tmp_path / "self").symlink_to(tmp_path / "self")
    assert list_images(tmp_path) == names


def test_a_rotated_photo_comes_upright(tmp_path):
    upright, exif = np.arange(18, dtype=np.uint8).reshape(3, 2, 3), Image.Exif()
    exif[0x0112] = 6  # Stored a quarter turn anticlockwise.
    Image.fromarray(np.rot90(upright)).save(tmp_path / "photo.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "photo.png"), upright)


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


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(UnreadableImage, match="more than 160 million pixels"):
        read_image(tmp_path / "huge.png")
