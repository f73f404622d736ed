"""An image file as an upright RGB picture."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from failrank.errors import FailrankError, cause_of
from failrank.images.kinds import extension_of, head_of

# A phone's 200 megapixels fit.
MAX_PIXELS = 250_000_000
_TOO_LARGE = f"more than {MAX_PIXELS // 1_000_000} million pixels"
# Not all that Pillow knows: some of the others start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")
# Resampling overshoots white a little, and some tools mark missing data with the largest float.
_OVERSHOOT, _NO_DATA = 1.05, 1e30
_MIN_IS_WHITE, _RGB = 0, 2  # A TIFF's photometric interpretations.
_ORIENTATION = 0x0112

# Pillow warns from its own limit and refuses from twice that. The limit here takes the place of both.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class UnreadableImage(FailrankError):
    """A file that cannot be decoded. `reason` is the cause without the path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def read_image(path: Path, at_least: int | None = None) -> Image.Image:
    """Decode the file. With `at_least`, a large JPEG may be decoded faster, down to that many pixels a side."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError("not a regular file")
        if path.stat().st_size == 0:
            raise ValueError("empty file")
        kind = extension_of(head_of(path))
        if kind == ".tif" and (deep := _deep_tiff(path)) is not None:
            return deep
        formats = [_heif_format()] if kind == ".heic" else _FORMATS
        # From a stream: given a path, Pillow maps a plain TIFF, and scrambles one that is turned.
        with path.open("rb") as stream, Image.open(stream, formats=formats) as image:
            _check_size(image.width, image.height)
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            return _to_rgb(_upright(image))
    except UnidentifiedImageError as error:
        cause = "damaged or cut short" if kind else "not an image in a supported format"
        raise UnreadableImage(path, cause) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, _TOO_LARGE) from error
    except Exception as error:  # Decoders raise many kinds of error on damaged files.
        raise UnreadableImage(path, cause_of(error)) from error


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The values for black and for white: a usual pair that these fit, or else their own extremes."""
    if values.dtype == np.uint8:
        return 0.0, 255.0
    known = np.abs(values) < np.float32(_NO_DATA) if values.dtype.kind == "f" else np.True_
    low, high = float(values.min(initial=0, where=known)), float(values.max(initial=0, where=known))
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


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)


@cache
def _heif_format() -> str:
    import pi_heif

    pi_heif.register_heif_opener()
    return "HEIF"


def _upright(image: Image.Image) -> Image.Image:
    try:
        method = image.getexif().get(_ORIENTATION)
    except Exception:  # Damaged tags are no reason to lose a sound picture.
        return image
    return _turned(image, method)


def _turned(image: Image.Image, orientation: Any) -> Image.Image:
    if orientation not in range(2, 9):
        return image
    # Pillow would write the other tags back, and fails on some cameras'.
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif().clear()
    bare.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(bare)


def _deep_tiff(path: Path) -> Image.Image | None:
    """Samples of more than eight bits, many of which Pillow cannot open or misreads. None for any other TIFF."""
    import tifffile

    with tifffile.TiffFile(path) as file:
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
