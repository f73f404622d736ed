"""The short way to a small JPEG's pixels gives just what `Image.open` gives, for damaged files too."""

import io

import numpy as np
import pytest
from PIL import Image

from failrank.images import decode
from failrank.images.plain_jpeg import plain_header


def jpeg(mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(256, size=(19, 27, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def outcome(path, at_least=None):
    try:
        picture, digest = decode.ImageFile(path).decode_for_digest(lambda _: at_least)
    except decode.UnreadableImage as error:
        return error.reason
    return picture.mode, picture.size, picture.tobytes(), digest


@pytest.mark.parametrize(("mode", "options"), [("RGB", {}), ("RGB", {"progressive": True}), ("L", {"optimize": True})])
def test_it_agrees_with_pillows_own_way(tmp_path, monkeypatch, mode, options):
    sound, random = jpeg(mode, **options), np.random.default_rng(0)
    assert plain_header(sound) == (mode, (27, 19))
    contents = [sound, sound + b"more", sound[:-2], *(sound[:end] for end in random.integers(1, len(sound), 20))]
    sizes = range(frame := sound.index(b"\x08\x00\x13\x00\x1b"), frame + 5)  # A change there may ask for gigabytes.
    for place in set(random.integers(len(sound), size=120).tolist()) - set(sizes):
        contents.append(sound[:place] + bytes([random.choice([0, 1, 255, random.integers(256)])]) + sound[place + 1 :])
    files = [tmp_path / f"{number}.jpg" for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    found = [outcome(files[0], at_least=4), *map(outcome, files)]
    monkeypatch.setattr(decode, "plain_header", lambda _: None)
    assert found == [outcome(files[0], at_least=4), *map(outcome, files)]


def test_a_file_with_metadata_or_other_colours_is_left_to_pillow():
    turned = Image.Exif()
    turned[0x0112] = 6
    with_exif, plain = jpeg(exif=turned), jpeg()
    exif = with_exif[20 : with_exif.index(b"\xff\xdb")]
    late_exif = plain.replace(b"\xff\xda", exif + b"\xff\xda", 1)
    assert not any(map(plain_header, (with_exif, late_exif, jpeg("CMYK"), jpeg(keep_rgb=True))))
