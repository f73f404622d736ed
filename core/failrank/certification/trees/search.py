"""Asking z3 for an input that violates a property, or for one that keeps it, and the real model whether it does."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from failrank.certification.trees.formula import Formula, cut_name
from failrank.certification.trees.grid import Ranks
from failrank.certification.trees.model import TreeModel
from failrank.certification.trees.property import TreeProperty
from failrank.formats.deadline import OutOfTime, check_time

_MAX_WAIT_MS = 2**31


class Search:
    def __init__(self, model: TreeModel, prop: TreeProperty, violating: bool, deadline: float) -> None:
        import z3

        self._z3 = z3
        self._model = model
        self._prop = prop
        self._violating = violating
        self.lower: Ranks = np.min([case.lower for case in prop.cases], axis=0)
        self.upper: Ranks = np.max([case.upper for case in prop.cases], axis=0)
        self.near_misses = 0  # solutions that the real model did not confirm
        self.has_skipped = False  # whether violations may have been set aside with them
        formula = Formula(model.ensemble, prop, self.lower, self.upper, violating, deadline)
        self._solver = z3.SimpleSolver()
        self._solver.set("smt.relevancy", 0)  # About three times as fast on boosted trees
        self._solver.from_string(formula.text)
        # Nothing changes between two neighbouring cuts, except with an input that a condition weighs.
        self.cuts = [sorted(formula.cuts[feature]) for feature in range(len(self.lower))]
        self._literals: dict[tuple[int, int], Any] = {}
        self._reals = {feature: z3.Real(f"x{feature}") for feature in prop.weighed}
        for feature, real in self._reals.items():
            self._solver.add(real >= self._exactly(self.lower[feature]), real <= self._exactly(self.upper[feature]))
            for rank in self.cuts[feature]:
                self._at_most(feature, rank)

    def candidate(self, lower: Ranks, upper: Ranks, deadline: float) -> Ranks | None:
        """An input in the box that may be what is sought. None proves that there is none."""
        while (point := self._solve(lower, upper, deadline)) is not None:
            if self._reals or self._is_sought(point):
                return point
            self.near_misses += 1
            self.exclude(*self._alike(point))
        return None

    def violation(self, deadline: float) -> Ranks | None:
        """An input on which the real model violates the property."""
        while (point := self.candidate(self.lower, self.upper, deadline)) is not None:
            for nearby in self._moved_inwards(point):
                check_time(deadline)
                if self._is_sought(nearby):
                    return nearby
            self.near_misses += 1
            self.has_skipped = True
            self.exclude(*self._alike(point))
        return None

    def exclude(self, lower: Ranks, upper: Ranks) -> None:
        self._solver.add(self._z3.Or(False, *map(self._z3.Not, self._within(lower, upper))))

    def _is_sought(self, point: Ranks) -> bool:
        return (self._prop.counterexample(point, self._model.replay(point)) is not None) == self._violating

    def _alike(self, point: Ranks) -> tuple[Ranks, Ranks]:
        """A box of inputs that reach the same leaves, and are within the bounds of the same cases."""
        _, lower, upper = self._model.ensemble.follow(point)
        for case in self._prop.cases:
            for cuts in (case.lower - 1, case.upper):
                lower = np.where(cuts < point, np.maximum(lower, cuts + 1), lower)
                upper = np.where(cuts >= point, np.minimum(upper, cuts), upper)
        return lower, upper

    def _moved_inwards(self, point: Ranks) -> Iterator[Ranks]:
        """z3 likes the very edge of a condition on the inputs, from where rounding can fall either way."""
        yield point
        grid = self._model.grid
        (lower, upper) = self._alike(point)
        values = grid.values(point)
        for case in self._prop.cases:
            slopes = [row.on_inputs / np.abs(row.on_inputs).max() for row in case.rows if row.on_inputs.any()]
            if slopes and ((case.lower <= point) & (point <= case.upper)).all():
                reach = max(1.0, np.abs(values[list(self._reals)]).max())
                for slope in (np.mean(slopes, axis=0), *slopes):
                    for step in (1e-1, 1e-3, 1e-5, 1e-7):
                        yield grid.nearest(values - step * reach * slope).clip(lower, upper)

    def _solve(self, lower: Ranks, upper: Ranks, deadline: float) -> Ranks | None:
        bounds = self._within(lower, upper)
        check_time(deadline)
        self._solver.set("timeout", int(min((deadline - time.monotonic()) * 1000 + 1, _MAX_WAIT_MS)))
        answer = self._solver.check(*bounds)
        if answer == self._z3.unsat:
            return None
        if answer == self._z3.sat:
            solution = self._solver.model()
            return np.array([self._rank(solution, feature) for feature in range(len(lower))]).clip(lower, upper)
        # z3 takes Ctrl+C for itself while it solves.
        reason = self._solver.reason_unknown()
        if "keyboard" in reason or ("cancel" in reason and time.monotonic() < deadline - 0.05):
            raise KeyboardInterrupt
        raise OutOfTime

    def _rank(self, solution: Any, feature: int) -> int:
        if feature in self._reals:
            value = solution.eval(self._reals[feature], model_completion=True).as_fraction()
            return int(self._model.grid.nearest(float(value)))
        cuts = self.cuts[feature]
        index = bisect_left(
            cuts, True, key=lambda rank: self._z3.is_true(solution.eval(self._at_most(feature, rank), True))
        )
        low = cuts[index - 1] + 1 if index else int(self.lower[feature])
        high = cuts[index] if index < len(cuts) else int(self.upper[feature])
        return min(max(0, low), high)

    def _within(self, lower: Ranks, upper: Ranks) -> list[Any]:
        raised = np.flatnonzero(lower > self.lower).tolist()
        lowered = np.flatnonzero(upper < self.upper).tolist()
        return [self._z3.Not(self._at_most(feature, int(lower[feature]) - 1)) for feature in raised] + [
            self._at_most(feature, int(upper[feature])) for feature in lowered
        ]

    def _at_most(self, feature: int, rank: int) -> Any:
        if (feature, rank) not in self._literals:
            literal = self._literals[feature, rank] = self._z3.Bool(cut_name(feature, rank))
            if (real := self._reals.get(feature)) is not None:
                self._solver.add(self._z3.If(literal, real <= self._exactly(rank), real >= self._exactly(rank + 1)))
        return self._literals[feature, rank]

    def _exactly(self, rank: int) -> Any:
        return self._z3.RealVal(str(Fraction(float(self._model.grid.values(rank)))))
