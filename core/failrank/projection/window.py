"""Which of a large pool's points a map draws: mostly those in view, so that zooming in brings out more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from failrank.records import Floats, Ints, Mask

# A window reaches this share of the view past each edge, so that a small pan draws nothing anew.
_MARGIN = 0.25
# It is chosen again once the view is less than this share of it, in width and in height.
_MIN_FILLED = 0.4
# The rest of the map stays faintly drawn, to find the way back.
_SHARE_OUTSIDE = 0.1

Span = Sequence[float] | None


@dataclass(frozen=True)
class Window:
    """A rectangle within the map's unit square."""

    low: tuple[float, ...] = (0.0, 0.0)
    high: tuple[float, ...] = (1.0, 1.0)

    def following(self, x: Span, y: Span) -> "Window":
        """This one while it suits a view of these spans, where None is the whole axis."""
        low, high = np.clip(np.sort([x or (0, 1), y or (0, 1)]).T, 0, 1)
        size = high - low
        holds = np.all((low >= self.low) & (high <= self.high))
        if holds and np.any(size >= _MIN_FILLED * np.subtract(self.high, self.low)):
            return self
        return Window(*(tuple(edge.clip(0, 1).tolist()) for edge in (low - _MARGIN * size, high + _MARGIN * size)))

    def sample(self, positions: Floats, present: Mask, first: Mask, most: int) -> Ints:
        """At most `most` of the present rows, at random but for those marked `first`. Zooming in only adds to them."""
        rows = np.random.default_rng(0).permutation(len(positions))
        rows = np.concatenate([rows[(present & part)[rows]] for part in (first, ~first)])
        in_view = np.asarray(((positions >= self.low) & (positions <= self.high)).all(axis=1))[rows]
        inside = rows[in_view]
        outside = rows[~in_view]
        outside = outside[: max(most - len(inside), int(_SHARE_OUTSIDE * most))]
        return np.concatenate([outside, inside[: most - len(outside)]])
