"""An image file as an upright RGB picture."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from failrank.errors import FailrankError, cause_of

MAX_PIXELS = 160_000_000
_TOO_LARGE = f"more than {MAX_PIXELS // 1_000_000} million pixels"

# Pillow warns from about half of MAX_PIXELS; the limit here takes that warning's place.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(_TOO_LARGE)
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            return _to_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, _TOO_LARGE) from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files.
        raise UnreadableImage(path, cause_of(error)) from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep images into range: Pillow's own conversion clips them to white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float64), posinf=0, neginf=0)
    low, high = min(values.min(), 0.0), values.max()
    usual_whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    white = next((level for level in usual_whites if high <= level), high)
    return Image.fromarray(np.round((values - low) / (white - low) * 255).astype(np.uint8))
