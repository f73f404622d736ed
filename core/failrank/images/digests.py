"""Picture digests: two files that share one decode to the same pixels, whatever their bytes."""

import hashlib
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from failrank.files import CODED

_STRIP_PIXELS = 2**20
# In a JPEG's compressed data, 0xFF is followed by zero or by a restart's number.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END = 0xD9
_SCAN = 0xDA
_WITHOUT_LENGTH = {*range(0xC0), 0xD8, _END}
_JFIF = 0xE0
_ADOBE = 0xEE
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# The segments for applications and for comments. Adobe's says how the colours are coded.
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {_ADOBE}


def pixel_digest(picture: Image.Image, pixels: NDArray[np.uint8] | None = None) -> str:
    """Of a whole picture in RGB. A caller that has its `pixels` already saves copying them out again."""
    digest = hashlib.sha256(b"%d %d " % picture.size)
    if pixels is not None:
        digest.update(pixels.data)
        return digest.hexdigest()[:32]
    width, height = picture.size
    step = max(_STRIP_PIXELS // width, 1)
    for top in range(0, height, step):
        strip = picture if height <= step else picture.crop((0, top, width, min(top + step, height)))
        digest.update(strip.tobytes())
    return digest.hexdigest()[:32]


def coded_digest(jpeg: bytes, orientation: int) -> str:
    """Of all in a JPEG that decides its pixels. It needs no decoding, and outlasts changes to the metadata only."""
    digest = hashlib.sha256(b"%d " % orientation)
    view = memoryview(jpeg)
    position = 2
    in_header = True
    has_jfif = may_be_rgb = False
    while (found := _MARKER.search(jpeg, position)) and (kind := found[0][1]) not in _WITHOUT_LENGTH:
        end = found.end() + max(int.from_bytes(view[found.end() : found.end() + 2]), 2)
        segment = view[found.start() : end]
        if not in_header:
            digest.update(view[position:end])
        elif kind not in _METADATA:
            digest.update(segment)
        has_jfif |= in_header and kind == _JFIF and len(segment) >= 18 and bytes(segment[4:9]) == b"JFIF\0"
        may_be_rgb |= kind == _ADOBE or (kind in _FRAMES and bytes(segment[10::3]) == b"RGB")
        in_header &= kind != _SCAN
        position = end
    digest.update(view[position : found.start() if found and found[0][1] == _END else None])
    # A JFIF header overrules those two signs of RGB. Otherwise it changes nothing, and some editors drop it.
    digest.update(bytes([has_jfif and may_be_rgb]))
    return CODED + digest.hexdigest()[:32]
