"""Which images are near-duplicates of a holdout's, judged by their pixels, so that no model has a say."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import fft

from failrank.neighbors import unit_length
from failrank.records import Floats, Mask

SKETCH_SIDE = 24
_FREQUENCIES = 8
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_CROPS = (1.0, 0.9, 0.8)
# Keeps images without any structure apart by their colour.
_COLOUR_WEIGHT = 0.02
# Cosine distances. Between the two, the limit is a share of the distance at which the image's look-alikes begin.
_TIGHTEST, _LOOSEST = 1e-4, 0.15
_SHARE_OF_LOOKALIKE, _LOOKALIKE_RANK = 0.1, 0.02
_SAMPLE = 2000
_CHUNK_VALUES = 8_000_000


def sketch(image: Image.Image) -> Floats:
    """All that is compared of an image, (SKETCH_SIDE, SKETCH_SIDE, 3) bytes."""
    return np.asarray(image.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BILINEAR, reducing_gap=3))


class HoldoutGuard:
    """Finds copies that were re-saved, resized, brightened, mirrored, or cropped evenly by up to a fifth.

    `others` is a sample of other images, which shows how alike distinct ones are in this data.
    """

    def __init__(self, holdout: Floats, others: Floats) -> None:
        self._views = [_signatures(holdout, crop) for crop in _CROPS]
        mixed = np.concatenate([holdout[:: len(holdout) // _SAMPLE + 1], others[:_SAMPLE]])
        rank = min(max(round(_LOOKALIKE_RANK * len(mixed)), 4), len(mixed) - 1)
        sample, limits = _signatures(mixed, 1.0), []
        for start in range(0, len(holdout), _SAMPLE):
            distances = 1 - self._views[0][start : start + _SAMPLE] @ sample.T
            limits.append(_SHARE_OF_LOOKALIKE * np.partition(distances, rank, axis=1)[:, rank])
        self._least_similarity = 1 - np.clip(np.concatenate(limits), _TIGHTEST, _LOOSEST)

    def matches(self, sketches: Floats) -> tuple[Mask, Mask]:
        """Which of these images have a near-duplicate in the holdout, and which of the holdout's are those."""
        leaking, leaked = np.zeros(len(sketches), dtype=bool), np.zeros(len(self._least_similarity), dtype=bool)
        step = _CHUNK_VALUES // len(leaked) + 1
        for start in range(0, len(sketches), step):
            chunk = sketches[start : start + step]
            for turned in (chunk, chunk[:, :, ::-1]):
                whole, *cropped = (_signatures(turned, crop) for crop in _CROPS)
                pairs = [*((whole, view) for view in self._views), *((view, self._views[0]) for view in cropped)]
                for ours, theirs in pairs:
                    near = ours @ theirs.T >= self._least_similarity
                    leaking[start : start + step] |= near.any(axis=1)
                    leaked |= near.any(axis=0)
        return leaking, leaked


def _signatures(sketches: Floats, crop: float) -> Floats:
    """The lowest spatial frequencies, each raised by as much as photos usually lack it."""
    pixels = sketches.astype(np.float32) / 255
    basis = _cosines(crop)
    spectrum = basis @ (pixels @ _LUMA) @ basis.T
    spectrum *= np.hypot(*np.indices(spectrum.shape[1:], dtype=np.float32))
    colour = pixels.reshape(len(pixels), -1, 3).mean(axis=1)
    parts = [spectrum.reshape(len(pixels), -1), _COLOUR_WEIGHT * colour, _COLOUR_WEIGHT * (1 - colour)]
    return unit_length(np.hstack(parts))


@cache
def _cosines(crop: float) -> Floats:
    """Takes a row of a sketch to the frequencies of its middle part."""
    centres = np.arange(SKETCH_SIDE) - (SKETCH_SIDE - 1) / 2
    resampling = np.maximum(1 - np.abs(crop * centres[:, None] - centres), 0)
    return np.asarray(fft.dct(resampling, axis=0, norm="ortho")[:_FREQUENCIES], dtype=np.float32)
