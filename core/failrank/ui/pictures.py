"""Images as data URIs for the browser."""

import base64
import io
import textwrap
from functools import lru_cache
from html import escape
from pathlib import Path

from PIL import Image

from failrank.errors import FailrankError
from failrank.files import content_digest
from failrank.images.decode import UnreadableImage, read_image
from failrank.workspace import Workspace

LARGE = 1024
THUMBNAIL = 160
_LOSSLESS_UP_TO = 128


def picture(workspace: Workspace, row: int, side: int) -> str:
    """The image within `side` pixels, or a card that says why there is none."""
    try:
        return _encoded(workspace, int(row), side)
    except UnreadableImage as error:
        return _placeholder(f"Cannot be read: {error.reason}")
    except FailrankError:
        return _placeholder(f"Row {row} (no image)")


def file_picture(path: Path, digest: str, side: int) -> str:
    """The image, if the file still has the content that `digest` names."""
    if content_digest(path) != digest:
        return _placeholder("Changed or gone since this round")
    try:
        return _encode(read_image(path, at_least=side), side)
    except UnreadableImage as error:
        return _placeholder(f"Cannot be read: {error.reason}")


@lru_cache(maxsize=1024)
def _encoded(workspace: Workspace, row: int, side: int) -> str:
    return _encode(workspace.image(row, at_least=side), side)


def _encode(image: Image.Image, side: int) -> str:
    # In a tiny image every pixel counts, and JPEG would smear them.
    kind = "png" if max(image.size) <= _LOSSLESS_UP_TO else "jpeg"
    image.thumbnail((side, side))
    image.info.clear()  # Stale metadata could make the browser turn or tint what the model sees plainly.
    encoded = io.BytesIO()
    image.save(encoded, kind, quality=90)
    return _data_uri(f"image/{kind}", encoded.getvalue())


def _placeholder(text: str) -> str:
    lines = textwrap.wrap(text, 22, max_lines=6)
    spans = "".join(f'<tspan x="120" dy="22">{escape(line)}</tspan>' for line in lines)
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 240 240" width="240" height="240">'
        f'<rect width="240" height="240" fill="#555"/><text y="{114 - 11 * len(lines)}" fill="#fff" '
        f'font-family="sans-serif" font-size="16" text-anchor="middle">{spans}</text></svg>'
    )
    return _data_uri("image/svg+xml", svg.encode())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
