"""Images as one NumPy array, in an .npy or .npz file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from failrank.errors import FailrankError
from failrank.formats.arrays import load_arrays
from failrank.formats.limits import check_rows
from failrank.images.samples import MAX_PIXELS
from failrank.images.scale import is_deep, kind_of, to_eight_bits, value_range
from failrank.images.survey import Survey
from failrank.records import Progress
from failrank.sources.listing import Listing, numbered, own_names

_KEYS = ("images", "image", "x", "data", "pixels")
_CHANNELS = (1, 3, 4)


def unpack_array(path: Path, listing: Listing, survey: Survey, progress: Progress) -> None:
    """As PNG files, all scaled alike. Other arrays with a value for each image become metadata."""
    loaded = load_arrays(path)
    arrays = {"images": loaded} if isinstance(loaded, np.ndarray) else loaded
    images = _channels_last(path, _image_array(path, arrays))
    check_rows(path, len(images), "images")
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise FailrankError(f"its images have more pixels than the limit of {MAX_PIXELS:,}", path=path)
    columns = {
        key: [
            value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            for value in array.ravel().tolist()
        ]
        for key, array in arrays.items()
        if array.shape in ((len(images),), (len(images), 1))
    }
    names = own_names(columns.pop("names", [None]))
    names = names or [numbered(row, len(images), ".png") for row in range(len(images))]
    listing.has_rows = True
    listing.metadata = {key: dict(zip(names, values, strict=True)) for key, values in columns.items()}
    if is_deep(images):
        survey.of_values((names[row], images[row]) for row in np.random.default_rng(0).permutation(len(names)))
    low, high = survey.ranges[kind_of(images)] if survey.ranges and is_deep(images) else value_range(images)
    for row, name in enumerate(names):
        progress("Unpacking the images", row, len(names))
        pixels = to_eight_bits(images[row], low, high)
        content = io.BytesIO()
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(content, "png", compress_level=1)
        listing.unpack(name, io.BytesIO(content.getvalue()))


def _image_array(path: Path, arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    possible = {key: array for key, array in arrays.items() if array.ndim in (3, 4) and array.dtype.kind in "buif"}
    named = [key for key in possible if key.lower() in _KEYS] or list(possible)
    if len(named) != 1 or possible[named[0]].size == 0:
        found = ", ".join(f"{key} {array.shape}" for key, array in list(arrays.items())[:8])
        raise FailrankError(
            f"needs one array 'images', shaped (N, H, W) or with channels too; it has {found}", path=path
        )
    return possible[named[0]]


def _channels_last(path: Path, images: NDArray[Any]) -> NDArray[Any]:
    if images.ndim == 3:
        return images[..., None]
    if images.shape[3] in _CHANNELS:
        return images
    if images.shape[1] in _CHANNELS:
        return np.moveaxis(images, 1, -1)
    raise FailrankError(f"images shaped {images.shape} have no axis of 1, 3 or 4 channels", path=path)
