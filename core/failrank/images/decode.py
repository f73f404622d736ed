"""An image file as an upright RGB picture."""

import hashlib
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from failrank.errors import FailrankError, cause_of
from failrank.images.digests import coded_digest, pixel_digest
from failrank.images.kinds import HEAD_BYTES, extension_of

# A phone's 200 megapixels fit.
MAX_PIXELS = 250_000_000
_TOO_LARGE = f"more than {MAX_PIXELS // 1_000_000} million pixels"
# A larger file, perhaps a long stack of pages, stays on the disk.
_HELD_BYTES = 64 * 2**20
# Not all that Pillow knows: some of the others start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")
# Resampling overshoots white a little, and some tools mark missing data with the largest float.
_OVERSHOOT = 1.05
_NO_DATA = 1e30
# These two are a TIFF's photometric interpretations.
_MIN_IS_WHITE = 0
_RGB = 2
_ORIENTATION = 0x0112

# Pillow warns from its own limit and refuses from twice that. The limit here takes the place of both.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class UnreadableImage(FailrankError):
    """A file that cannot be decoded."""


class ImageFile:
    """Read from the disk once, for its hash and its picture. Every step raises only UnreadableImage."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._kind = None
        with self._failing_clearly():
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("not a regular file")
            if status.st_size == 0:
                raise ValueError("empty file")
            with path.open("rb", buffering=0) as stream:
                self._content = stream.read() if status.st_size <= _HELD_BYTES else None
                self._kind = extension_of((self._content or stream.read(HEAD_BYTES))[:HEAD_BYTES])

    def digest(self) -> str:
        """The same as `files.content_digest`."""
        with self._failing_clearly(), self._stream() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]

    def decode(self, least_side: Callable[[int], int | None]) -> Image.Image:
        """`least_side` turns a JPEG's shorter side into the fewest pixels that will do, or None for all."""
        return self._decode(least_side)[0]

    def decode_and_digest(self, least_side: Callable[[int], int | None]) -> tuple[Image.Image, str]:
        """With the picture's digest: that of its pixels or, if they were not all decoded, the coded one."""
        picture, is_whole = self._decode(least_side)
        return picture, pixel_digest(picture) if is_whole else self._coded_digest()

    def picture_digest(self, coded: bool = False) -> str:
        """That of its pixels. With `coded`, a JPEG gives the coded one, which is far quicker."""
        return self._coded_digest() if coded and self._kind == ".jpg" else pixel_digest(self.decode(lambda _: None))

    def _coded_digest(self) -> str:
        with self._failing_clearly(), self._stream() as stream:
            content = self._content or stream.read()
            with Image.open(BytesIO(content), formats=["JPEG"]) as image:
                return coded_digest(content, _orientation(image))

    def _decode(self, least_side: Callable[[int], int | None]) -> tuple[Image.Image, bool]:
        """With whether it is at full size."""
        with self._failing_clearly():
            if self._kind == ".tif":
                with self._stream() as stream:
                    if (deep := _deep_tiff(stream)) is not None:
                        return deep, True
            formats = [_heif_format()] if self._kind == ".heic" else _FORMATS
            # From a stream: given a path, Pillow maps a plain TIFF, and scrambles one that is turned.
            with self._stream() as stream, Image.open(stream, formats=formats) as image:
                _check_size(image.width, image.height)
                side = min(image.size)
                scale = _scale(side, least_side(side)) if self._kind == ".jpg" else 1
                if scale > 1:
                    image.draft(None, (image.width // scale, image.height // scale))
                image.load()
                return _to_rgb(_turned(image, _orientation(image))), scale == 1

    def _stream(self) -> BytesIO | BufferedReader:
        return self._path.open("rb") if self._content is None else BytesIO(self._content)

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except UnidentifiedImageError as error:
            cause = "damaged or cut short" if self._kind else "not an image in a supported format"
            raise UnreadableImage(cause, path=self._path) from error
        except Image.DecompressionBombError as error:
            raise UnreadableImage(_TOO_LARGE, path=self._path) from error
        except Exception as error:  # Decoders raise many kinds of error on damaged files.
            raise UnreadableImage(cause_of(error), path=self._path) from error


def read_image(path: Path, at_least: int | None = None) -> Image.Image:
    """Decode the file. With `at_least`, a large JPEG may be decoded faster, down to that many pixels a side."""
    return ImageFile(path).decode(lambda _: at_least)


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The values for black and for white: a usual pair that these fit, or else their own extremes."""
    if values.dtype == np.uint8:
        return 0.0, 255.0
    known = np.abs(values) < np.float32(_NO_DATA) if values.dtype.kind == "f" else np.True_
    low = float(values.min(initial=0, where=known))
    high = float(values.max(initial=0, where=known))
    if values.dtype == np.uint16:
        # Cameras put 8 or 12 bits into 16. Eight that were stretched to 16 are all multiples of 257.
        fewer_bits = high < 4096 and (values % 257).any()
        return 0.0, (255.0 if high < 256 else 4095.0) if fewer_bits else 65535.0
    for least, white in ((0, 1.0), (16, 255.0), (4096, 65535.0)):
        if least <= high <= _OVERSHOOT * white and low >= (1 - _OVERSHOOT) * white:
            return 0.0, white
    return low, max(high, low + 1e-30)


def to_eight_bits(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """Scale into range, where Pillow's own conversion clips to white."""
    scaled = (np.nan_to_num(values.astype(np.float64)).clip(low, high) - low) * (255 / (high - low))
    return np.asarray(scaled.round().clip(0, 255).astype(np.uint8))


def _scale(side: int, at_least: int | None) -> int:
    """What a JPEG decoder can divide the size by."""
    return next((scale for scale in (8, 4, 2) if at_least and side >= scale * at_least), 1)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)


@cache
def _heif_format() -> str:
    import pi_heif

    pi_heif.register_heif_opener()
    return "HEIF"


def _orientation(image: Image.Image) -> int:
    try:
        tag = image.getexif().get(_ORIENTATION)
    except Exception:  # Damaged tags are no reason to lose a sound picture.
        return 1
    return next((orientation for orientation in range(2, 9) if orientation == tag), 1)


def _turned(image: Image.Image, orientation: Any) -> Image.Image:
    if orientation not in range(2, 9):
        return image
    # Pillow would write the other tags back, and fails on some cameras'.
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif().clear()
    bare.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(bare)


def _deep_tiff(stream: BinaryIO) -> Image.Image | None:
    """Samples of more than eight bits, many of which Pillow cannot open or misreads. None for any other TIFF."""
    import tifffile

    with tifffile.TiffFile(stream) as file:
        page = file.pages.first
        _check_size(page.imagewidth, page.imagelength)
        if (
            page.dtype is None
            or page.dtype in (np.bool_, np.uint8)
            or page.samplesperpixel > 4
            or page.photometric > _RGB
        ):
            return None
        try:
            values = page.asarray()
        except (ValueError, KeyError, ImportError):  # A compression that only Pillow has.
            return None
        values = np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes == "SYX" else values)
        orientation = page.tags.valueof(_ORIENTATION)
    count = 3 if page.samplesperpixel > 2 else 1
    pixels = to_eight_bits(values[..., :count], *value_range(values[..., :count]))
    pixels = 255 - pixels if page.photometric == _MIN_IS_WHITE else pixels
    image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    if values.shape[2] > count and any(page.extrasamples):
        image.putalpha(Image.fromarray(to_eight_bits(values[..., count], *value_range(values[..., count]))))
    return _to_rgb(_turned(image, orientation))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.uint16 if image.mode.startswith("I;16") else None)
        image = Image.fromarray(to_eight_bits(values, *value_range(values)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
