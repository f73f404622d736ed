"""A project's images for the browser."""

from pathlib import Path

import numpy as np
from PIL import Image

from failrank.files import content_digest
from failrank.images.data_uris import encode, encode_file, placeholder
from failrank.images.scale import PixelRanges
from failrank.records import Floats
from failrank.ui.shell.widgets import Tile

_COMPARED = 256


def file_picture(path: Path, digest: str, side: int, ranges: PixelRanges) -> str:
    """The image, if the file still has the content that `digest` names."""
    if content_digest(path) != digest:
        return placeholder("Changed or gone since this round")
    return encode_file(path, side, ranges)


def compared(source: Floats, result: Floats) -> tuple[str, str, str, float]:
    """Both, their difference about mid-grey, and by how much that was amplified. They are (H, W, 3), up to 255."""
    gain = 127 / max(float(np.abs(result - source).max()), 1e-3)
    first, second, third = (
        encode(Image.fromarray(pixels.round().astype(np.uint8)), _COMPARED)
        for pixels in (source, result, 128 + gain * (result - source))
    )
    return first, second, third, gain


def comparison_tiles(name: str, pictures: tuple[str, str, str, float], before: str, after: str) -> list[Tile]:
    source, result, difference, gain = pictures
    return [
        Tile(name, source, "Source", f"Model: {before}"),
        Tile(f"{name}, changed", result, "Result", f"Model: {after}"),
        Tile(f"{name}, difference", difference, "Difference", f"×{gain:.0f}" if gain >= 10 else f"×{gain:.1f}"),
    ]
