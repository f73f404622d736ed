"""A tree ensemble as arrays, and what it computes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from failrank.certification.trees.grid import Grid, Ranks
from failrank.records import Floats, Ints

_UNIT_ROUNDOFF = 2.0**-24


class Unsupported(Exception):
    """A cause, which the verifier puts after the file's name."""


@dataclass(frozen=True)
class Ensemble:
    """A branch asks whether its feature's rank is from `low` to `high`. Branches may share a child."""

    grid: Grid
    trees: list[list[int]]  # each tree's nodes, parents before children
    feature: Ints  # (nodes,); -1 at a leaf
    low: Ranks
    high: Ranks
    inside: Ints  # the child if it is
    outside: Ints
    votes: Floats  # (nodes, outputs); under MIN and MAX, infinite where a leaf has none
    base: Floats  # (outputs,)
    aggregate: str  # SUM, MIN or MAX
    transform: str  # NONE, LOGISTIC or SOFTMAX
    base_size: Floats  # what rounds with the base, which is more than the base in 1 - score
    rounding: float  # a score's greatest error, as a share of the sizes of its terms

    @cached_property
    def roots(self) -> Ints:
        return np.array([tree[0] for tree in self.trees])

    def follow(self, point: Ranks) -> tuple[Ints, Ranks, Ranks]:
        """The leaves that an input reaches, and a box around it whose inputs all reach the same."""
        nodes = self.roots.copy()
        lower = np.full(len(point), -self.grid.last)
        upper = np.full(len(point), self.grid.last)
        while (moving := self.feature[nodes] >= 0).any():
            at = nodes[moving]
            feature = self.feature[at]
            low = self.low[at]
            high = self.high[at]
            below = point[feature] < low
            above = point[feature] > high
            np.maximum.at(lower, feature[~below], np.where(above, high + 1, low)[~below])
            np.minimum.at(upper, feature[~above], np.where(below, low - 1, high)[~above])
            nodes[moving] = np.where(below | above, self.outside[at], self.inside[at])
        return nodes, lower, upper

    def explains(self, point: Ranks, outputs: Floats) -> bool:
        """Whether the real model's outputs are these trees', but for rounding."""
        votes = self.votes[self.follow(point)[0]]
        combine: dict[str, np.ufunc] = {"SUM": np.add, "MIN": np.minimum, "MAX": np.maximum}
        scores = combine[self.aggregate].reduce(votes) + self.base
        error = self.rounding * (np.abs(votes).sum(axis=0, where=np.isfinite(votes)) + self.base_size)
        if self.transform != "NONE":
            scores = (expit if self.transform == "LOGISTIC" else softmax)(scores)
            error = error.max() + 1e-6
        return scores.shape == outputs.shape and bool((np.abs(scores - outputs) <= error).all())


def rounding_of(votes: Floats, trees: list[list[int]], base_size: Floats, terms: int) -> float:
    """The bound on a sum in single precision, in any order; 0 if every partial sum is representable."""
    sizes = np.abs(np.where(np.isfinite(votes), votes, 0))
    numbers = np.vstack([sizes, base_size])
    if terms == 1 and not base_size.any() and (numbers == numbers.astype(np.float32)).all():
        return 0.0
    total = sum(sizes[tree].max(axis=0) for tree in trees) + base_size
    if not (total < np.finfo(np.float32).max / 2).all():
        raise Unsupported("its scores can overflow single precision")
    quantum = np.ldexp(_UNIT_ROUNDOFF, np.frexp(total)[1])
    return worst_rounding(terms) if np.mod(numbers, quantum).any() else 0.0


def worst_rounding(terms: int) -> float:
    # Four more steps: the base, an average's division, 1 - score, and the cast of the result.
    return float(np.expm1((terms + 4) * _UNIT_ROUNDOFF))


def parents_first(root: int, feature: list[int], inside: list[int], outside: list[int]) -> list[int]:
    finished: dict[int, None] = {}
    entered: set[int] = set()
    pending = [(root, False)]
    while pending:
        node, is_done = pending.pop()
        if is_done:
            finished[node] = None
        elif node not in finished:
            if node in entered:
                raise Unsupported("a tree has a cycle")
            entered.add(node)
            pending.append((node, True))
            if feature[node] >= 0:
                pending += [(inside[node], False), (outside[node], False)]
    return list(finished)[::-1]
