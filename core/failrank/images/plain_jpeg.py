"""Small JPEGs without metadata. Pillow takes longer to parse their headers than to decode them."""

import re
import struct

from PIL import Image, ImageFile

# The start of the file, a JFIF header, quantisation tables, and a frame of eight bits up to its height.
_START = re.compile(
    rb"\xff\xd8\xff\xe0\x00\x10JFIF\x00.{9}"
    rb"(?:\xff\xdb\x00\x43[\x00-\x03].{64}|\xff\xdb\x00\x84(?:[\x00-\x03].{64}){2})+"
    rb"\xff[\xc0\xc2]\x00[\x0b\x11]\x08",
    re.DOTALL,
)
_FRAME = struct.Struct(">HHB")
_MODES = {1: "L", 3: "RGB"}
_HUFFMAN_TABLES = b"\xff\xc4"
_SCAN = b"\xff\xda"


def plain_header(content: bytes) -> tuple[str, tuple[int, int]] | None:
    """The mode and size, if only tables stand between the frame and its data. None for any other file."""
    # Pillow decodes a longer file in parts, and might then make something else of damaged data.
    if len(content) > ImageFile.MAXBLOCK or not (start := _START.match(content)):
        return None
    position = start.end() - 5
    while True:
        position += 2 + int.from_bytes(content[position + 2 : position + 4])
        if not content.startswith(_HUFFMAN_TABLES, position):
            break
    if not content.startswith(_SCAN, position):
        return None
    height, width, channels = _FRAME.unpack_from(content, start.end())
    return (_MODES[channels], (width, height)) if channels in _MODES and width and height else None


def plain_picture(content: bytes, mode: str, size: tuple[int, int]) -> Image.Image | None:
    """In RGB, from the decoder that `Image.open` would choose. None if it is damaged."""
    try:
        image = Image.frombytes(mode, size, content, "jpeg", mode, "")
    except ValueError:
        return None
    return image if mode == "RGB" else image.convert("RGB")
