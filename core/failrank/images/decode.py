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
_OVERSHOOT = 1.5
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
        with Image.open(path, formats=[_heif_format()] if kind == ".heic" else _FORMATS) as image:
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
    """The values for black and for white: the usual ones that hold all of these, or else their own extremes."""
    if values.dtype in (np.uint8, np.uint16):
        return 0.0, float(np.iinfo(values.dtype).max)
    finite = np.isfinite(values)
    low, high = float(values.min(initial=0, where=finite)), float(values.max(initial=0, where=finite))
    # Resampling overshoots a little, which must not turn a whole picture black.
    return low, max(next((level for level in (1.0, 255.0, 65535.0) if high <= _OVERSHOOT * level), high), high)


def to_eight_bits(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """Scale into range, where Pillow's own conversion clips to white."""
    scaled = (np.nan_to_num(values.astype(np.float32), posinf=high, neginf=low) - low) * (255 / (high - low))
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
    """Float and signed samples, most of which Pillow cannot open. None for any other TIFF."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _check_size(page.imagewidth, page.imagelength)
        if page.dtype is None or page.dtype in (np.bool_, np.uint8, np.uint16) or page.samplesperpixel > 4:
            return None
        try:
            values = page.asarray()
        except (ValueError, KeyError, ImportError):  # A compression that only Pillow has.
            return None
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else values
        orientation = page.tags.valueof(_ORIENTATION)
    colours = values[..., : 3 if page.samplesperpixel > 2 else 1] if values.ndim == 3 else values[..., None]
    pixels = to_eight_bits(colours, *value_range(colours))
    return _turned(Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))), orientation)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.uint16 if image.mode.startswith("I;16") else None)
        image = Image.fromarray(to_eight_bits(values, *value_range(values)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
