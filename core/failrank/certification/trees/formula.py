"""The trees and a property as SMT-LIB text, which z3 reads far faster than it builds terms one call at a time.

Rounding always counts in favour of what is sought, so a formula without a solution is a proof.
"""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from failrank.certification.trees.ensemble import Ensemble
from failrank.certification.trees.grid import Ranks
from failrank.certification.trees.property import Row, TreeProperty
from failrank.formats.deadline import check_time
from failrank.records import Floats


def cut_name(feature: int, rank: int) -> str:
    """Of the variable that is true where the feature's rank is at most this."""
    return f"c{feature}_{rank}"


class Formula:
    """Met by every input from `lower` to `upper` that may violate the property or, if not `violating`, may keep it."""

    def __init__(
        self, ensemble: Ensemble, prop: TreeProperty, lower: Ranks, upper: Ranks, violating: bool, deadline: float
    ) -> None:
        self._ensemble = ensemble
        self._deadline = deadline
        self._lower = lower
        self._upper = upper
        self._lines = [f"(declare-const x{feature} Real)" for feature in prop.weighed]
        self.cuts: dict[int, set[int]] = defaultdict(set)
        self._sums: dict[bytes, tuple[str, Fraction]] = {}
        self._children: dict[int, list[int]] = {}
        self._trees = [self._add_tree(tree) for tree in ensemble.trees]
        if ensemble.aggregate != "SUM":
            self._add_extremes()
        cases = []
        for case in prop.cases:
            narrower = np.flatnonzero((case.lower > lower) | (case.upper < upper))
            within = _all(self._between(each, case.lower[each], case.upper[each]) for each in narrower.tolist())
            rows = [_any(map(self._row, prop.on_scores(row if violating else row.negated()))) for row in case.rows]
            cases.append(_all([within, *rows]) if violating else _any([f"(not {within})", *rows]))
        self._lines.append(f"(assert {_any(cases) if violating else _all(cases)})")
        for feature, cuts in self.cuts.items():
            names = [cut_name(feature, rank) for rank in sorted(cuts)]
            self._lines += map("(assert (=> {} {}))".format, names, names[1:])
        self.text = "\n".join(self._lines)

    def _at_most(self, feature: int, rank: int) -> str:
        if not self._lower[feature] <= rank < self._upper[feature]:
            return "true" if rank >= self._upper[feature] else "false"
        if rank not in self.cuts[feature]:
            self.cuts[feature].add(rank)
            self._lines.append(f"(declare-const {cut_name(feature, rank)} Bool)")
        return cut_name(feature, rank)

    def _between(self, feature: int, low: int, high: int) -> str:
        below = self._at_most(feature, int(low) - 1)
        within = self._at_most(feature, int(high))
        return within if below == "false" else f"(and {within} (not {below}))"

    def _add_tree(self, tree: list[int]) -> list[int]:
        """Its nodes that the box can reach."""
        check_time(self._deadline)
        ensemble = self._ensemble
        ways: dict[int, list[str]] = {tree[0]: ["true"]}
        for node in tree:
            if node not in ways:
                continue
            reached = f"n{tree[0]}_{node}"
            self._lines.append(f"(define-fun {reached} () Bool {_any(ways[node])})")
            self._children[node] = []
            if (feature := int(ensemble.feature[node])) >= 0:
                test = self._between(feature, ensemble.low[node], ensemble.high[node])
                sides = (ensemble.inside[node], test, "false"), (ensemble.outside[node], f"(not {test})", "true")
                for child, condition, impossible in sides:
                    if test != impossible:
                        ways.setdefault(int(child), []).append(f"(and {reached} {condition})")
                        self._children[node].append(int(child))
        return [node for node in tree if node in ways]

    def _add_extremes(self) -> None:
        ensemble = self._ensemble
        bounded, attained = ("<=", ">=") if ensemble.aggregate == "MIN" else (">=", "<=")
        for output, votes in enumerate(ensemble.votes.T):
            self._lines.append(f"(declare-const y{output} Real)")
            options = []
            for tree in self._trees:
                for node in tree:
                    if not self._children[node] and np.isfinite(votes[node]):
                        reached = f"n{tree[0]}_{node}"
                        vote = _number(votes[node])
                        self._lines.append(f"(assert (=> {reached} ({bounded} y{output} {vote})))")
                        options.append(f"(and {reached} ({attained} y{output} {vote}))")
            self._lines.append(f"(assert {_any(options)})")

    def _row(self, row: Row) -> str:
        ensemble = self._ensemble
        weights = row.on_outputs
        # Other weights than ±1 round here too, in double precision.
        rounding = ensemble.rounding + (0 if np.isin(weights, (-1, 0, 1)).all() else 1e-12)
        limit = Fraction(row.limit) + Fraction(rounding * float(np.abs(weights) @ ensemble.base_size))
        limit -= sum(Fraction(weight) * Fraction(base) for weight, base in zip(weights, ensemble.base, strict=True))
        scale = Fraction(1)
        if ensemble.aggregate == "SUM":
            total, scale = self._least_sum(weights, rounding)
            terms = [total]
        else:
            sizes = np.abs(ensemble.votes).max(axis=0, where=np.isfinite(ensemble.votes), initial=0)
            limit += Fraction(rounding * (np.abs(weights) @ sizes))
            terms = [f"(* {_number(weight)} y{output})" for output, weight in enumerate(weights)]
        terms += [f"(* {_number(Fraction(row.on_inputs[at]) * scale)} x{at})" for at in np.flatnonzero(row.on_inputs)]
        return f"({'<' if row.strict else '<='} (+ 0.0 {' '.join(terms)}) {_number(limit * scale)})"

    def _least_sum(self, weights: Floats, rounding: float) -> tuple[str, Fraction]:
        """A term that can be as low as the weighted votes and no lower, times a scale that makes them whole numbers."""
        if (key := weights.tobytes()) in self._sums:
            return self._sums[key]
        votes = self._ensemble.votes
        least = votes @ weights - rounding * (np.abs(votes) @ np.abs(weights))
        size = sum(np.abs(least[tree]).max() for tree in self._trees)
        exponent = (30 if rounding else 60) - int(np.frexp(size)[1])  # z3 is fastest with 32-bit numbers.
        floors = np.floor(np.ldexp(least, exponent)).tolist()
        terms = []
        for index, tree in enumerate(self._trees):
            check_time(self._deadline)
            # Each branch gets the least of its leaves, so that z3 can give up a path before its end.
            for node in reversed(tree):
                floors[node] = min((floors[child] for child in self._children[node]), default=floors[node])
            raised = {child for node in tree for child in self._children[node] if floors[child] > floors[node]}
            if not raised:
                terms.append(_number(floors[tree[0]]))
                continue
            terms.append(name := f"t{len(self._sums)}_{index}")
            self._lines.append(f"(declare-const {name} Real)")
            for node in (tree[0], *sorted(raised)):
                self._lines.append(f"(assert (=> n{tree[0]}_{node} (>= {name} {_number(floors[node])})))")
        self._sums[key] = f"(+ 0.0 {' '.join(terms)})", Fraction(2) ** exponent
        return self._sums[key]


def _number(value: float | Fraction) -> str:
    above, below = value.as_integer_ratio()
    size = f"{abs(above)}.0" if below == 1 else f"(/ {abs(above)}.0 {below}.0)"
    return f"(- {size})" if above < 0 else size


def _all(parts: Iterable[str]) -> str:
    return f"(and true {' '.join(parts)})"


def _any(parts: Iterable[str]) -> str:
    return f"(or false {' '.join(parts)})"
