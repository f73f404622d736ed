"""Near-duplicates that the training set and the holdout share, which flatter the holdout's accuracy."""

from contextlib import closing
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.leakage import HoldoutGuard
from failrank.images.scale import PixelRanges
from failrank.images.scan import list_images, listing_digest
from failrank.inference.image_sets import ImageBank
from failrank.records import Progress
from failrank.results import SharedImages
from failrank.state.cached_results import CachedResult
from failrank.store.folder import ProjectFolder

_CHUNK = 1000


def shared_images(folder: ProjectFolder, notes: list[str], progress: Progress) -> SharedImages | None:
    """None unless the project has both sets. They are read again only when their files change."""
    train = folder.training_root()
    holdout = folder.holdout_root()
    if train is None or holdout is None:
        return None
    cached = CachedResult[SharedImages](f"shared-{listing_digest(train)}-{listing_digest(holdout)}")
    if (shared := cached.get(folder)) is None:
        try:
            cached.put(
                folder, shared := _compare(train, holdout, folder.settings.pixel_ranges, folder.cache.folder, progress)
            )
        except FailrankError as error:
            notes.append(f"The training set and the holdout were not compared. {error}")
    return shared


def _compare(train: Path, holdout: Path, ranges: PixelRanges, scratch: Path, progress: Progress) -> SharedImages:
    scratch.mkdir(exist_ok=True)
    with (
        closing(ImageBank(train, list_images(train), None, ranges, scratch)) as ours,
        closing(ImageBank(holdout, list_images(holdout), None, ranges, scratch)) as theirs,
    ):
        trained = ours.load(np.arange(len(ours.names)), "Reading the training set", progress)
        held = theirs.load(np.arange(len(theirs.names)), "Reading the holdout", progress)
        if len(trained) == 0 or len(held) == 0:
            raise FailrankError("none of its images can be read", path=holdout if len(trained) else train)
        guard = HoldoutGuard(theirs.sketches(held), ours.sketches(trained[:: len(trained) // _CHUNK + 1]))
        pairs: dict[int, int] = {}
        for start in range(0, len(trained), _CHUNK):
            progress("Comparing the training set with the holdout", start, len(trained))
            for own, other in guard.pairs(ours.sketches(trained[start : start + _CHUNK])).tolist():
                pairs.setdefault(held[other], trained[start + own])
        return {
            "train_images": len(trained),
            "holdout_images": len(held),
            "pairs": [{"holdout": theirs.names[other], "train": ours.names[pairs[other]]} for other in sorted(pairs)],
        }
