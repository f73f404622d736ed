"""A project's images for the browser."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.files import content_digest
from failrank.images.data_uris import encode, encode_file, placeholder
from failrank.images.decode import UnreadableImage
from failrank.ui.widgets import Tile
from failrank.workspace import Workspace

LARGE = 1024
THUMBNAIL = 160
_COMPARED = 256


def picture(workspace: Workspace, row: int, side: int) -> str:
    """The image within `side` pixels, or a card that says why there is none."""
    try:
        if not (slot := _slot(workspace.folder.identity, int(row), side)):
            slot.append(encode(workspace.image(row, at_least=side), side))
        return slot[0]
    except UnreadableImage as error:
        return placeholder(f"Cannot be read: {error.reason}")
    except FailrankError:
        return placeholder(f"Row {row} (no image)")


def file_picture(path: Path, digest: str, side: int) -> str:
    """The image, if the file still has the content that `digest` names."""
    return (
        encode_file(path, side) if content_digest(path) == digest else placeholder("Changed or gone since this round")
    )


def compared(source: Image.Image, result: Image.Image) -> tuple[str, str, str, float]:
    """Both, their difference about mid-grey, and by how much that was amplified to be seen."""
    change = np.asarray(result, dtype=np.float32) - np.asarray(source.resize(result.size))
    gain = 127 / max(float(np.abs(change).max()), 1)
    difference = Image.fromarray((128 + gain * change).round().astype(np.uint8))
    return encode(source, _COMPARED), encode(result, _COMPARED), encode(difference, _COMPARED), gain


def comparison_tiles(name: str, pictures: tuple[str, str, str, float], before: str, after: str) -> list[Tile]:
    source, result, difference, gain = pictures
    return [
        Tile(name, source, "Source", f"Model: {before}"),
        Tile(f"{name}, changed", result, "Result", f"Model: {after}"),
        Tile(f"{name}, difference", difference, "Difference", f"×{gain:.0f}" if gain >= 10 else f"×{gain:.1f}"),
    ]


@lru_cache(maxsize=1024)
def _slot(project: str, row: int, side: int) -> list[str]:
    """Where a picture is kept. A workspace as the key would keep every earlier state of a growing pool alive."""
    return []
