"""Which values of a deep image, one of more than eight bits, are black and white."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError

# Black and white for each of `KINDS` that a project has met. None stands for a project from before pools had a scale:
# it goes on decoding as it did, each image by its own values, so that its predictions and picture digests hold.
PixelRanges = dict[str, list[float]] | None
KINDS = ("integer", "float")

# Resampling overshoots white a little, and some tools mark missing data with the largest float.
_OVERSHOOT = 1.05
_NO_DATA = 1e30
_FILL_VALUES = (-32768, -32767, -9999, 65535)
_USUAL_WHITES = (1.0, 255.0, 4095.0, 65535.0)
# Values that cover less of their usual range are hard to see in it.
_LEAST_SHARE = 1 / 6
_VALUES_MEASURED = 500_000
_ONE_HOT_PIXEL_IN = 10_000
_TOO_FEW_TO_TRIM = 16
# An image is left out of the range if it lies this many times the others' span away from them.
_OUTLYING = 3


@dataclass(frozen=True)
class Extent:
    """The values that one image uses, without its hot pixels and fill values."""

    low: float
    high: float
    from_eight_bits: bool


def kind_of(values: NDArray[Any]) -> str:
    return "float" if values.dtype.kind == "f" else "integer"


def given_ranges(given: str | Sequence[float] | None) -> dict[str, list[float]]:
    """From the user's two numbers, which a form gives as text."""
    if given is None:
        return {}
    try:
        parts = given.replace(",", " ").split() if isinstance(given, str) else given
        low, high = map(float, parts)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise FailrankError(f"pixel range: give the value for black and a higher one for white, not {given!r:.80}")
    return {kind: [low, high] for kind in KINDS}


def extent_of(values: NDArray[Any]) -> Extent | None:
    """`values` are (H, W, channels). None for a blank image."""
    step = math.ceil(math.sqrt(values.size / _VALUES_MEASURED))
    kept = values[::step, ::step].astype(np.float64).ravel()
    kept = np.sort(kept[(np.abs(kept) < _NO_DATA) & ~np.isin(kept, _FILL_VALUES)])
    pixels = len(kept) // values.shape[2]
    trimmed = values.shape[2] * math.ceil(pixels / _ONE_HOT_PIXEL_IN) if pixels >= _TOO_FEW_TO_TRIM else 0
    kept = kept[trimmed : len(kept) - trimmed]
    if not kept.any():
        return None
    if kept[-1] > 255 * _OVERSHOOT:  # Among a sensor's counts, zero fills borders and dead pixels.
        kept = kept[kept != 0]
    return Extent(float(kept[0]), float(kept[-1]), not (kept % 257).any() and len(np.unique(kept)) > 1)


def pool_range(extents: Sequence[Extent]) -> list[float]:
    """The usual range that holds them, as a model's training most likely had it, unless they would be flat in it."""
    if all(extent.from_eight_bits for extent in extents):
        return [0.0, 65535.0]
    lows = np.array([extent.low for extent in extents])
    highs = np.array([extent.high for extent in extents])
    bottom = np.quantile(lows, 0.05, method="higher" if len(lows) >= 10 else "lower")
    top = np.quantile(highs, 0.95, method="lower" if len(highs) >= 10 else "higher")
    reach = _OUTLYING * (top - bottom) or math.inf
    low = float(lows[lows >= bottom - reach].min())
    high = float(highs[highs <= top + reach].max())
    white = next((white for white in _USUAL_WHITES if high <= _OVERSHOOT * white), None)
    if white and low >= (1 - _OVERSHOOT) * high and (low == high or high - low >= _LEAST_SHARE * white):
        return [0.0, white]
    if low == high or 0 < low < (high - low) / 4:
        low, high = min(low, 0), max(high, 0)
    digits = 1 - math.floor(math.log10(high - low))
    step = 10.0**-digits
    return [round(math.floor(low / step) * step, digits), round(math.ceil(high / step) * step, digits)]


def are_fractions(black_and_white: Sequence[float]) -> bool:
    return max(map(abs, black_and_white)) < 2


def scaled(values: NDArray[Any], ranges: PixelRanges) -> NDArray[np.uint8]:
    pooled = ranges.get(kind_of(values)) if ranges and is_deep(values) else None
    low, high = pooled or value_range(values)
    return to_eight_bits(values, low, high)


def is_deep(values: NDArray[Any]) -> bool:
    return values.dtype not in (np.bool_, np.uint8)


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
