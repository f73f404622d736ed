"""Which images are near-duplicates of a holdout's, judged by their pixels, so that no model has a say."""

from collections.abc import Iterator
from functools import cache, reduce

import numpy as np
import scipy
from PIL import Image

from failrank.neighbors import unit_length
from failrank.records import Floats, Ints, Mask

SKETCH_SIDE = 24
_FREQUENCIES = 8
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_CROPS = (1.0, 0.9, 0.8)
# Keeps images without any structure apart by their colour.
_COLOUR_WEIGHT = 0.02
# Cosine distances. Between the two, the limit is a share of the distance at which the image's look-alikes begin.
_TIGHTEST = 1e-4
_LOOSEST = 0.15
_SHARE_OF_LOOKALIKE = 0.1
_LOOKALIKE_RANK = 0.02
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
        self._holdout = holdout
        self._views = [signatures(holdout, crop) for crop in _CROPS]
        mixed = np.concatenate([holdout[:: len(holdout) // _SAMPLE + 1], others[:_SAMPLE]])
        rank = min(max(round(_LOOKALIKE_RANK * len(mixed)), 4), len(mixed) - 1)
        sample = signatures(mixed)
        limits = []
        for start in range(0, len(holdout), _SAMPLE):
            distances = 1 - self._views[0][start : start + _SAMPLE] @ sample.T
            limits.append(_SHARE_OF_LOOKALIKE * np.partition(distances, rank, axis=1)[:, rank])
        self._least_similarity = 1 - np.clip(np.concatenate(limits), _TIGHTEST, _LOOSEST)

    def leaking(self, sketches: Floats) -> Mask:
        """Which of these images have a near-duplicate in the holdout."""
        leaking: Mask = np.any(
            [np.concatenate([part.any(axis=1) for part in near]) for near in self._ways(sketches)], 0
        )
        return leaking

    def pairs(self, sketches: Floats) -> Ints:
        """(P, 2): for each holdout image that has a near-duplicate among these, the place of one, then its own."""
        near = reduce(np.logical_or, (np.concatenate(list(parts)) for parts in self._ways(sketches)))
        theirs = np.flatnonzero(near.any(axis=0))
        return np.column_stack([near[:, theirs].argmax(axis=0), theirs])

    def _ways(self, sketches: Floats) -> Iterator[Iterator[Mask]]:
        """For each mirroring and crop, which images are near which of the holdout's, a few rows at a time."""
        for turned in (sketches, sketches[:, :, ::-1]):
            whole, *cropped = (signatures(turned, crop) for crop in _CROPS)
            yield from (self._near(whole, view) for view in self._views)
            yield from (self._near(view, self._views[0]) for view in cropped)

    def seen_in(self, stored: Floats) -> Mask:
        """Which of the holdout's images have a near-duplicate among images known only by their `signatures`."""
        seen = np.zeros(len(self._holdout), dtype=bool)
        ours = unit_length(stored.astype(np.float32))
        for view in (*self._views, *(signatures(self._holdout[:, :, ::-1], crop) for crop in _CROPS)):
            for near in self._near(ours, view):
                seen |= near.any(axis=0)
        return seen

    def _near(self, ours: Floats, view: Floats) -> Iterator[Mask]:
        for chunk in np.array_split(ours, len(ours) * len(view) // _CHUNK_VALUES + 1):
            yield chunk @ view.T >= self._least_similarity


def signatures(sketches: Floats, crop: float = 1.0) -> Floats:
    """The lowest spatial frequencies, each raised by as much as photos usually lack it."""
    pixels = sketches.astype(np.float32) / 255
    basis = _cosines(crop)
    spectrum = basis @ (pixels @ _LUMA) @ basis.T
    spectrum *= np.hypot(*np.indices(spectrum.shape[1:], dtype=np.float32))
    colour = pixels.reshape(-1, SKETCH_SIDE**2, 3).mean(axis=1)
    parts = [spectrum.reshape(-1, _FREQUENCIES**2), _COLOUR_WEIGHT * colour, _COLOUR_WEIGHT * (1 - colour)]
    return unit_length(np.hstack(parts))


@cache
def _cosines(crop: float) -> Floats:
    """Takes a row of a sketch to the frequencies of its middle part."""
    centres = np.arange(SKETCH_SIDE) - (SKETCH_SIDE - 1) / 2
    resampling = np.maximum(1 - np.abs(crop * centres[:, None] - centres), 0)
    return np.asarray(scipy.fft.dct(resampling, axis=0, norm="ortho")[:_FREQUENCIES], dtype=np.float32)
