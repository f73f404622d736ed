"""Choosing a pool's scale from a sample of its deep images, and saying what does not fit it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from failrank.images.decode import ImageFile, UnreadableImage
from failrank.images.samples import glance
from failrank.images.scale import (
    KINDS,
    Extent,
    PixelRanges,
    are_fractions,
    extent_of,
    given_ranges,
    is_deep,
    kind_of,
    pool_range,
)
from failrank.records import Progress

# So many headers are enough for a first look at a pool of any size.
QUICK = 2000
# Counts and not seconds limit the sample, so that the same images always give the same scale.
_MOST_IMAGES = 200
_LEAST_IMAGES = 8
_MOST_VALUES = 100_000_000
_MOST_WITH_BANDS = 20
_NEVER_DEEP = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".avif", ".heic", ".heif", ".hif")
_FLAT_LEVELS = 12
_FLAT_SHARE = 0.1
_MARGIN = 0.05
_DEEP = "Images of more than 8 bits"
_STAGE = "Looking for deep images"
_AGAIN = "make the project again with `--pixel-range LOW HIGH`"


class Survey:
    """It adds to `ranges` when it meets the first deep images, and never changes one. `notes` are for the user."""

    def __init__(self, ranges: PixelRanges) -> None:
        self.ranges = ranges
        self.notes: list[str] = []

    @classmethod
    def starting_from(cls, pixel_range: str | Sequence[float] | None) -> Self:
        """For a new project, with the range that the user gave, if any."""
        survey = cls(ranges := given_ranges(pixel_range))
        if ranges:
            survey.note(f"{_DEEP} {_share(*ranges[KINDS[0]])} That range was given. It does not touch other images.")
        return survey

    def of_files(self, root: Path, names: Sequence[str], progress: Progress, headers: int | None = None) -> None:
        """`headers` limits how many files are looked at."""
        if self.ranges is not None:
            self.of_values(self._deep_among(root, _spread(names, headers), progress))

    def if_unsettled(self, root: Path, names: Sequence[str], progress: Progress) -> None:
        """Before these are indexed, as a quick look may have missed a pool's few deep images."""
        if not self.ranges:
            self.of_files(root, names, progress)

    def of_values(self, images: Iterable[tuple[str, NDArray[Any]]]) -> None:
        """`images` are (H, W, channels), in random order. Only the first are taken."""
        if self.ranges is None:
            return
        found: dict[str, dict[str, Extent]] = defaultdict(dict)
        size = 0
        for count, (name, values) in enumerate(islice(images, _MOST_IMAGES), 1):
            of_its_kind = found[kind_of(values)]
            if extent := extent_of(values):
                of_its_kind[name] = extent
            size += values.size
            if size > _MOST_VALUES and count >= _LEAST_IMAGES:
                break
        self.ranges = self.ranges | self._new_ranges(self.ranges, found)
        for kind, extents in found.items():
            self._note_misfits(extents, *self.ranges[kind])

    def _new_ranges(self, old: dict[str, list[float]], found: dict[str, dict[str, Extent]]) -> dict[str, list[float]]:
        """Integers and floats share a range, unless the floats are fractions of white and would all be black in it."""
        new = {kind: pool_range(list(found[kind].values())) for kind in KINDS if kind in found and kind not in old}
        if "float" in new and not found["float"]:
            new["float"] = [0.0, 1.0]
        both = old | new
        if new and len(both) == len(KINDS) and not any(map(are_fractions, both.values())):
            extents = [extent for kind in new for extent in found[kind].values()]
            new = dict.fromkeys(new, next(iter(old.values())) if old else pool_range(extents))
        for kind, (low, high) in new.items():
            if [low, high] in old.values() or (kind == "float" and new.get("integer") == [low, high]):
                continue
            which = _DEEP
            if len({tuple(pair) for pair in (old | new).values()}) > 1:
                which += f" that hold {kind}s"
            usual = "0 1" if kind == "float" else "0 65535"
            example = "" if f"{low:.10g} {high:.10g}" == usual else f", such as `{usual}` for the format's whole range"
            self.note(
                f"{which} {_share(low, high)} If the model was trained on another, {_AGAIN}{example}. "
                "If it was trained on images that were each stretched to their own range, save them that way in 8 bits."
            )
        return new

    def _note_misfits(self, extents: dict[str, Extent], low: float, high: float) -> None:
        margin = _MARGIN * (high - low)
        outside = [name for name, own in extents.items() if own.low < low - margin or own.high > high + margin]
        flat = [
            name
            for name, own in extents.items()
            if name not in outside and 0 < 255 * (own.high - own.low) / (high - low) < _FLAT_LEVELS
        ]
        flat = flat if len(flat) >= _FLAT_SHARE * len(extents) else []  # Any pool has a few dark or empty frames.
        for names, fault in ((outside, "are cut off at black or white"), (flat, "look almost flat")):
            if names:
                own = extents[name := min(names)]
                self.note(
                    f"On the scale from {low:.10g} to {high:.10g}, some images {fault}: {len(names)} of the "
                    f"{len(extents)} that were checked, such as {name}, which runs from {own.low:.7g} to "
                    f"{own.high:.7g}. For another scale, {_AGAIN}. Images of different sensors need a project each."
                )

    def _deep_among(self, root: Path, names: list[str], progress: Progress) -> Iterator[tuple[str, NDArray[Any]]]:
        with_bands = 0
        noted = False
        for done, name in enumerate(names):
            progress(_STAGE, done, len(names))
            deep, has_bands = glance(root / name)
            with_bands += has_bands
            samples = None
            if deep or (has_bands and with_bands <= _MOST_WITH_BANDS):
                with suppress(UnreadableImage):
                    samples = ImageFile(root / name, self.ranges).samples()
            if samples and samples.drops_bands and not noted:
                noted = True
                self.note(
                    f"Of TIFFs with further bands, such as {name}, only the first three are used, or the first of two. "
                    "A fourth that is marked as transparency but is hardly anywhere opaque counts as such a band, as "
                    "infrared does."
                )
            if samples and is_deep(samples.values):
                yield name, samples.values

    def note(self, note: str) -> None:
        note = note.encode(errors="backslashreplace").decode()
        self.notes += [] if note in self.notes else [note]


def _share(low: float, high: float) -> str:
    return f"share one scale, for the model and the screen: {low:.10g} is black and {high:.10g} is white."


def _spread(names: Sequence[str], count: int | None) -> list[str]:
    """Those that may be deep, at random, with the extensions taking turns so that a rare one is not missed."""
    groups = defaultdict(list)
    for name in sorted(name for name in names if not name.lower().endswith(_NEVER_DEEP)):
        extension = name[-5:].partition(".")[2]
        groups[extension if extension[:1].isalpha() else ""].append(name)
    random = np.random.default_rng(0)
    shuffled = [[group[place] for place in random.permutation(len(group))[:count]] for group in groups.values()]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*shuffled))), count))
