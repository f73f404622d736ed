"""Pictures as data URIs, for a page or a file that holds them itself."""

import base64
import io
import textwrap
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from failrank.images.decode import UnreadableImage, read_image
from failrank.images.scale import PixelRanges
from failrank.records import Floats, Ints

_LOSSLESS_UP_TO = 128
_MAP_SIDE = 320
_MAP_POINTS = 4000
# These are the longest sides of the pictures in a page.
LARGE = 1024
THUMBNAIL = 160


def encode(image: Image.Image, side: int) -> str:
    """Shrinks the image itself to within `side` pixels."""
    # In a tiny image every pixel counts, and JPEG would smear them.
    kind = "png" if max(image.size) <= _LOSSLESS_UP_TO else "jpeg"
    image.thumbnail((side, side))
    image.info.clear()  # Stale metadata could make the browser turn or tint what the model sees plainly.
    return _saved(image, kind)


def encode_file(path: Path, side: int, ranges: PixelRanges) -> str:
    """The image, or a card that says why there is none."""
    try:
        return encode(read_image(path, side, ranges), side)
    except UnreadableImage as error:
        return placeholder(f"Cannot be read: {error.reason}")


def placeholder(text: str) -> str:
    lines = textwrap.wrap(text, 22, max_lines=6)
    spans = "".join(f'<tspan x="120" dy="22">{escape(line)}</tspan>' for line in lines)
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 240 240" width="240" height="240">'
        f'<rect width="240" height="240" fill="#555"/><text y="{114 - 11 * len(lines)}" fill="#fff" '
        f'font-family="sans-serif" font-size="16" text-anchor="middle">{spans}</text></svg>'
    )
    return _data_uri("image/svg+xml", svg.encode())


def marked_map(positions: Floats, rows: Ints) -> str:
    """A small map of the pool with some rows marked. It shows on a light page and on a dark one."""
    low, high = np.quantile(positions[:: len(positions) // _MAP_POINTS + 1], [0.001, 0.999], axis=0)
    image = Image.new("RGBA", (_MAP_SIDE, _MAP_SIDE))
    pool = np.random.default_rng(0).permutation(len(positions))[:_MAP_POINTS]
    for shown, colour, radius in ((pool, (150, 150, 150, 110), 1.5), (rows, (231, 99, 0, 255), 2.5)):
        places = 0.04 + 0.92 * np.clip((positions[shown] - low) / np.maximum(high - low, 1e-9), 0, 1)
        for x, y in places.tolist():
            ImageDraw.Draw(image).circle((x * _MAP_SIDE, (1 - y) * _MAP_SIDE), radius, colour)
    return _saved(image, "png")


def _saved(image: Image.Image, kind: str) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, quality=90)
    return _data_uri(f"image/{kind}", encoded.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
