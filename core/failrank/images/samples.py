"""The stored values of images that are no plain pictures: deep ones, and TIFFs with other bands than colours."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from failrank.images.kinds import extension_of, head_of
from failrank.images.scale import scaled

# A phone's 200 megapixels fit.
MAX_PIXELS = 250_000_000
TOO_LARGE = f"more than {MAX_PIXELS // 1_000_000} million pixels"
ORIENTATION = 0x0112
# These two are a TIFF's photometric interpretations.
_MIN_IS_WHITE = 0
_RGB = 2
_MOST_BANDS_AS_COLUMNS = 16
_PNG_DEPTH_AT = 24
# Of the pixels that a real mask shows at all, far more than this share are opaque.
_OPAQUE_SHARE = 0.1
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@dataclass(frozen=True)
class Samples:
    values: NDArray[Any]  # (H, W, 1) or (H, W, 3)
    orientation: Any
    alpha: NDArray[np.uint8] | None = None
    inverted: bool = False
    drops_bands: bool = False


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(TOO_LARGE)


def orientation_of(image: Image.Image) -> int:
    try:
        tag = image.getexif().get(ORIENTATION)
    except Exception:  # Damaged tags are no reason to lose a sound picture.
        return 1
    return next((orientation for orientation in range(2, 9) if orientation == tag), 1)


def glance(path: Path) -> tuple[bool, bool]:
    """From its header alone: whether it may be deep, and whether it has bands beside its colours."""
    head = head_of(path)
    kind = extension_of(head)
    if kind == ".png":
        return head[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 1] == b"\x10", False
    with suppress(Exception):  # Indexing says what is wrong with it.
        if kind == ".tif":
            import tifffile

            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                return page.dtype not in (np.bool_, np.uint8), bool(page.extrasamples)
        with Image.open(path, formats=["JPEG2000", "PPM"]) as image:
            return image.mode.startswith(("I", "F")) or _ppm_white(image) > 255, False
    return False, False


def tiff_samples(stream: BinaryIO, pooled: bool) -> Samples | None:
    """Of a TIFF that Pillow cannot open or would misread. None for any other."""
    import tifffile

    with tifffile.TiffFile(stream) as file:
        page = file.pages.first
        check_size(page.imagewidth, page.imagelength)
        if pooled and (bands := _unnamed_bands(file)):
            raise ValueError(_too_many(bands))
        grey_with_bands = pooled and page.photometric < _RGB and page.extrasamples and not any(page.extrasamples)
        if (
            page.dtype is None
            or page.dtype == np.bool_
            or (page.dtype == np.uint8 and not (grey_with_bands or (pooled and page.samplesperpixel > 3)))
            or (page.samplesperpixel > 4 and not pooled)
            or page.photometric > _RGB
        ):
            return None
        try:
            values = page.asarray()
        except (ValueError, KeyError, ImportError):  # A compression that only Pillow has.
            return None
        values = np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes == "SYX" else values)
        orientation = page.tags.valueof(ORIENTATION)
    samples = _split(values, any(page.extrasamples), pooled, orientation, page.photometric == _MIN_IS_WHITE)
    # Pillow knows premultiplied colours.
    return None if values.dtype == np.uint8 and page.photometric == _RGB and samples.alpha is not None else samples


def tiff_obstacle(stream: BinaryIO) -> str | None:
    """Why a TIFF that is whole could not be opened."""
    import tifffile

    with tifffile.TiffFile(stream) as file:
        page = file.pages.first
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
            return None
        if bands := _unnamed_bands(file):
            return _too_many(bands)
        compression = getattr(page.compression, "name", page.compression)
        if page.compression in tifffile.TIFF.DECOMPRESSORS:
            page.asarray()  # It raises if the data is damaged.
        layout = f"bands: {page.samplesperpixel}, values: {page.dtype}, compression: {compression}"
    return f"a kind of TIFF that is not read ({layout})"


def pillow_samples(image: ImageFile.ImageFile, reopen: Callable[[], BinaryIO], pooled: bool) -> Samples | None:
    """Loads the image. None if that gives the picture itself."""
    is_tiff = image.format == "TIFF"
    if pooled and (white := _ppm_white(image)) > 255:
        with reopen() as stream:
            stream.seek(image.tile[0].offset)
            values = np.frombuffer(stream.read(6 * image.width * image.height), ">u2")
        # As Pillow does for a grey one.
        stretched = (values * (65535 / white)).round().clip(0, 65535).astype(np.uint16)
        return Samples(stretched.reshape(image.height, image.width, 3), 1)
    layout = _layout(image.tile[0].args) if pooled and image.tile and (is_tiff or image.format == "PNG") else ""
    image.load()
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.uint16 if image.mode.startswith("I;16") else None)
        return Samples(values[..., None], orientation_of(image))
    if layout == "LA;16B":
        values = _unpacked_as("RGBA", reopen, image).view(">u2").astype(np.uint16)
    elif re.fullmatch(r"RGB[AX]?;16[BLN]", layout):
        # Pillow keeps only the upper byte of a colour. Read in the other byte order, that is the lower one.
        lower = _unpacked_as(layout[:-1] + _OTHER_BYTE[layout[-1]], reopen, image)
        values = np.asarray(image).astype(np.uint16) << 8 | lower
    elif pooled and is_tiff and image.mode == "RGBA":
        values = np.asarray(image)
    else:
        return None
    return _split(values, image.mode == "RGBA", is_tiff, orientation_of(image))


def _split(values: NDArray[Any], has_alpha: bool, doubting: bool, orientation: Any, inverted: bool = False) -> Samples:
    """With `doubting`, a fourth band that is hardly anywhere opaque is taken for data, such as infrared."""
    count = 3 if values.shape[2] > 2 else 1
    alpha = scaled(values[..., count], None) if has_alpha and values.shape[2] > count else None
    if alpha is not None and doubting and count == 3 and np.sum(alpha == 255) < _OPAQUE_SHARE * np.sum(alpha > 0):
        alpha = None
    return Samples(values[..., :count], orientation, alpha, inverted, values.shape[2] > count + (alpha is not None))


def _unnamed_bands(file: Any) -> int:
    """How many there are, if too many to tell the colours among them. Otherwise zero."""
    page = file.pages.first
    if page.samplesperpixel > 4 and page.photometric < _RGB:
        return int(page.samplesperpixel)
    # tifffile and scikit-image write such an array of (H, W, bands) as H pages, each as wide as there are bands.
    if page.samplesperpixel == 1 and 1 < page.imagewidth <= _MOST_BANDS_AS_COLUMNS and file.is_shaped:
        shape = file.shaped_metadata[0]["shape"]
        return int(shape[2]) if len(shape) == 3 and min(shape[:2]) >= 2 * shape[2] else 0
    return 0


def _too_many(bands: int) -> str:
    return f"has {bands} bands, and does not say which are colours; save one or three of them"


def _ppm_white(image: ImageFile.ImageFile) -> int:
    """Of a binary colour PPM whose white is not 255. Otherwise zero."""
    if image.format != "PPM" or image.mode != "RGB" or image.tile[0].codec_name != "ppm":
        return 0
    arguments: Any = image.tile[0].args
    return int(arguments[-1])


def _layout(arguments: Any) -> str:
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _unpacked_as(layout: str, reopen: Callable[[], BinaryIO], image: Image.Image) -> NDArray[Any]:
    with reopen() as stream, Image.open(stream, formats=[str(image.format)]) as again:
        again.tile = [
            tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
            for tile in again.tile
        ]
        return np.asarray(again)
