"""An image file as an upright RGB picture."""

import hashlib
import os
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from failrank.errors import FailrankError, cause_of
from failrank.images.digests import coded_digest, pixel_digest
from failrank.images.exif import date_taken
from failrank.images.kinds import HEAD_BYTES, extension_of, is_camera_raw, why_not_read
from failrank.images.plain_jpeg import plain_header, plain_picture
from failrank.images.samples import (
    MAX_PIXELS,
    ORIENTATION,
    TOO_LARGE,
    Samples,
    check_size,
    orientation_of,
    pillow_samples,
    tiff_obstacle,
    tiff_samples,
)
from failrank.images.scale import PixelRanges, scaled

# A larger file, perhaps a long stack of pages, stays on the disk.
_HELD_BYTES = 64 * 2**20
# Not all that Pillow knows: some of the others start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")
_DAMAGED = "damaged or cut short"

# Pillow warns from its own limit and refuses from twice that. The limit here takes the place of both.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class UnreadableImage(FailrankError):
    """A file that cannot be decoded."""


class ImageFile:
    """Read from the disk once, for its hash and its picture. Every step raises only UnreadableImage."""

    def __init__(self, path: Path | str, ranges: PixelRanges = None) -> None:
        self._location = path  # Making a `Path` takes a third as long as decoding a tiny image.
        self._ranges = ranges
        self._kind = None
        self._head = b""
        with self._failing_clearly():
            status = os.stat(path)  # noqa: PTH116
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("not a regular file")
            if status.st_size == 0:
                raise ValueError("empty file")
            with FileIO(os.fspath(path)) as stream:
                self._content = _all_of(stream, status.st_size) if status.st_size <= _HELD_BYTES else None
                self._head = (self._content or stream.read(HEAD_BYTES))[:HEAD_BYTES]
            self._kind = extension_of(self._head)
            self.byte_count = status.st_size

    @property
    def _path(self) -> Path:
        return Path(self._location)

    def digest(self) -> str:
        """The same as `files.content_digest`."""
        if self._content is not None:
            return hashlib.sha256(self._content).hexdigest()[:32]
        with self._failing_clearly(), self._stream() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]

    def decode(self, least_side: Callable[[int], int | None]) -> Image.Image:
        """`least_side` turns a JPEG's shorter side into the fewest pixels that will do, or None for all."""
        return self._decode(least_side)[0]

    def decode_for_digest(self, least_side: Callable[[int], int | None]) -> tuple[Image.Image, str | None]:
        """With the coded digest, if its pixels were not all decoded. Otherwise `pixel_digest` is the picture's."""
        picture, is_whole = self._decode(least_side)
        return picture, None if is_whole else self._coded_digest()

    def picture_digest(self, coded: bool = False) -> str:
        """That of its pixels. With `coded`, a JPEG gives the coded one, which is far quicker."""
        return self._coded_digest() if coded and self._kind == ".jpg" else pixel_digest(self.decode(lambda _: None))

    def _coded_digest(self) -> str:
        with self._failing_clearly(), self._stream() as stream:
            content = self._content or stream.read()
            with Image.open(BytesIO(content), formats=["JPEG"]) as image:
                return coded_digest(content, orientation_of(image))

    def size_and_date(self) -> tuple[tuple[int, int], str | None]:
        """The upright picture's width and height, and when it was taken. Most files need only their header for it."""
        taken = None
        with suppress(Exception), self._stream() as stream, Image.open(stream, formats=self._formats()) as image:
            taken = date_taken(image)
            if self._kind != ".tif":  # Its first page need not be the picture.
                return (image.height, image.width) if orientation_of(image) >= 5 else image.size, taken
        return self.decode(lambda _: None).size, taken

    def samples(self) -> Samples | None:
        """The values before any scaling. None for an ordinary picture of eight bits."""
        with self._failing_clearly():
            found = self._read(lambda _: None)[0]
        return found if isinstance(found, Samples) else None

    def _decode(self, least_side: Callable[[int], int | None]) -> tuple[Image.Image, bool]:
        """With whether it is at full size."""
        with self._failing_clearly():
            found, is_whole = self._read(least_side)
            return _picture_of(found, self._ranges) if isinstance(found, Samples) else found, is_whole

    def _read(self, least_side: Callable[[int], int | None]) -> tuple[Image.Image | Samples, bool]:
        pooled = self._ranges is not None
        if self._content and (header := plain_header(self._content)):
            mode, size = header
            check_size(*size)
            if _scale(min(size), least_side(min(size))) == 1 and (picture := plain_picture(self._content, mode, size)):
                return picture, True
        if self._kind == ".tif":
            if pooled and is_camera_raw(self._path.name):  # Or its small preview would pass for it.
                raise ValueError(why_not_read(self._path.name, b""))
            with self._stream() as stream:
                if samples := tiff_samples(stream, pooled):
                    return samples, True
        # From a stream: given a path, Pillow maps a plain TIFF, and scrambles one that is turned.
        with self._stream() as stream, Image.open(stream, formats=self._formats()) as image:
            check_size(image.width, image.height)
            side = min(image.size)
            scale = _scale(side, least_side(side)) if self._kind == ".jpg" else 1
            if scale > 1:
                image.draft(None, (image.width // scale, image.height // scale))
            samples = pillow_samples(image, self._stream, pooled)
            return samples or _to_rgb(_turned(image, orientation_of(image))), scale == 1

    def _formats(self) -> tuple[str, ...]:
        return (_heif_format(),) if self._kind == ".heic" else _FORMATS

    def _stream(self) -> BytesIO | BufferedReader:
        return self._path.open("rb") if self._content is None else BytesIO(self._content)

    def _why_unidentified(self) -> str:
        if self._kind == ".tif" and not is_camera_raw(self._path.name):
            with suppress(Exception), self._stream() as stream:
                return tiff_obstacle(stream) or _DAMAGED
        known = why_not_read(self._path.name, self._head)
        return known or (_DAMAGED if self._kind else "not an image in a supported format")

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except UnidentifiedImageError as error:
            raise UnreadableImage(self._why_unidentified(), path=self._path) from error
        except Image.DecompressionBombError as error:
            raise UnreadableImage(TOO_LARGE, path=self._path) from error
        except Exception as error:  # Decoders raise many kinds of error on damaged files.
            raise UnreadableImage(cause_of(error), path=self._path) from error


def read_image(path: Path, at_least: int | None = None, ranges: PixelRanges = None) -> Image.Image:
    """Decode the file. With `at_least`, a large JPEG may be decoded faster, down to that many pixels a side."""
    return ImageFile(path, ranges).decode(lambda _: at_least)


def _all_of(stream: FileIO, size: int) -> bytes:
    """One system call, where `read` makes four, unless the file has changed its size or comes in parts."""
    content = stream.read(size + 1)
    return content if len(content) == size else content + stream.read()


def _scale(side: int, at_least: int | None) -> int:
    """What a JPEG decoder can divide the size by."""
    return next((scale for scale in (8, 4, 2) if at_least and side >= scale * at_least), 1)


@cache
def _heif_format() -> str:
    import pi_heif

    pi_heif.register_heif_opener()
    return "HEIF"


def _turned(image: Image.Image, orientation: Any) -> Image.Image:
    if orientation not in range(2, 9):
        return image
    # Pillow would write the other tags back, and fails on some cameras'.
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif().clear()
    bare.getexif()[ORIENTATION] = orientation
    return ImageOps.exif_transpose(bare)


def _picture_of(samples: Samples, ranges: PixelRanges) -> Image.Image:
    pixels = scaled(samples.values, ranges)
    pixels = 255 - pixels if samples.inverted else pixels
    image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    if samples.alpha is not None:
        image.putalpha(Image.fromarray(samples.alpha))
    return _to_rgb(_turned(image, samples.orientation))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
