"""A property in the terms of a tree ensemble: representable inputs, and scores before their transform."""

from dataclasses import dataclass
from math import log

import numpy as np

from failrank.certification.trees.ensemble import Ensemble, Unsupported
from failrank.certification.trees.grid import Ranks
from failrank.formats.deadline import in_time
from failrank.formats.properties import Box, Clause, Property
from failrank.records import Floats

# Generous bounds on ONNX Runtime's single-precision transforms.
_PROBABILITY_ERROR = 1e-6
_SOFTMAX_TIE = 1e-4  # scores that differ by less may get the same probability
_SOFTMAX_UNDERFLOW = 80.0  # a score this far behind may get none
_LOGISTIC_FLAT = 6.0  # beyond this, far apart scores may get the same probability
_LOGISTIC_TIE = 1e-3  # within it, only scores this close


@dataclass(frozen=True)
class Row:
    """`on_outputs` @ y + `on_inputs` @ x ≤ `limit`"""

    on_outputs: Floats
    on_inputs: Floats
    limit: float
    strict: bool = False

    def negated(self) -> "Row":
        return Row(-self.on_outputs, -self.on_inputs, -self.limit, not self.strict)


@dataclass(frozen=True)
class Case:
    """One clause of one box."""

    lower: Ranks
    upper: Ranks
    rows: list[Row]
    box: Box


class TreeProperty:
    def __init__(self, prop: Property, ensemble: Ensemble, deadline: float) -> None:
        self._deadline = deadline
        self._ensemble = ensemble
        self._grid = ensemble.grid
        cases = [case for box in prop.boxes for case in self._cases(box)]
        self.cases = [case for case in in_time(cases, deadline) if (case.lower <= case.upper).all()]
        rows = [row for case in self.cases for row in case.rows]
        for row in in_time(rows, deadline):
            self.on_scores(row)  # Refuses what cannot be reduced, whatever a search would find.
        # Inputs whose value matters, and not only their side of each threshold.
        self.weighed = {int(feature) for row in in_time(rows, deadline) for feature in np.flatnonzero(row.on_inputs)}

    def counterexample(self, point: Ranks, outputs: Floats) -> Floats | None:
        for case in self.cases:
            if ((case.lower <= point) & (point <= case.upper)).all():
                inputs = self._grid.values(point).clip(case.box.lower, case.box.upper)
                if case.box.is_violated_by(inputs, outputs):
                    return inputs
        return None

    def _cases(self, box: Box) -> list[Case]:
        grid = self._grid
        lower = grid.at_least(box.lower)
        upper = grid.at_most(box.upper)
        # X = 0.1 has no input in single precision. It means the one that 0.1 is rounded to, not that nothing can fail.
        is_between = lower > upper
        lower = np.where(is_between, grid.nearest(box.lower), lower).clip(min=-grid.last)
        upper = np.where(is_between, grid.nearest(box.upper), upper).clip(max=grid.last)
        return [self._case(box, clause, lower.copy(), upper.copy()) for clause in in_time(box.clauses, self._deadline)]

    def _case(self, box: Box, clause: Clause, lower: Ranks, upper: Ranks) -> Case:
        rows = []
        for row in map(Row, clause.on_outputs, clause.on_inputs, clause.limits.tolist(), clause.strict.tolist()):
            features = np.flatnonzero(row.on_inputs)
            if row.on_outputs.any() or len(features) != 1 or abs(row.on_inputs[features[0]]) != 1:
                rows.append(row)
                continue
            end = int(self._grid.at_least(row.limit) - 1 if row.strict else self._grid.at_most(row.limit))
            if row.on_inputs[features[0]] > 0:
                upper[features] = upper[features].clip(max=end)
            else:
                lower[features] = lower[features].clip(min=-end)
        return Case(lower, upper, rows, Box(box.lower, box.upper, [clause]))

    def on_scores(self, row: Row) -> list[Row]:
        """Rows on the scores, at least one of which is met wherever the transformed outputs meet this row."""
        ensemble = self._ensemble
        weights = row.on_outputs
        if ensemble.transform == "NONE" or not weights.any():
            return [row]
        used = np.flatnonzero(weights)
        unit = np.eye(len(weights))
        is_softmax = ensemble.transform == "SOFTMAX"
        if not row.on_inputs.any():
            if len(used) == 1 and (not is_softmax or len(weights) == 2):
                score = unit[used[0]] - unit[1 - used[0]] if is_softmax else unit[used[0]]
                return _against_constant(row, score, weights[used[0]], 0.0)
            if len(weights) == 2 and (is_softmax or _are_opposite(ensemble)) and weights[0] != weights[1]:
                score = unit[1] - unit[0] if is_softmax else unit[1]
                return _against_constant(row, score, weights[1] - weights[0], weights[0])
            if len(used) == 2 and weights.sum() == 0 and row.limit == 0:
                lesser = unit[weights.argmax()]
                greater = unit[weights.argmin()]
                if is_softmax:
                    options = [(lesser - greater, _SOFTMAX_TIE)]
                    options += [(lesser - other, -_SOFTMAX_UNDERFLOW) for other in unit[weights == 0]]
                else:
                    options = [
                        (lesser - greater, _LOGISTIC_TIE),
                        (lesser, -_LOGISTIC_FLAT),
                        (-greater, -_LOGISTIC_FLAT),
                    ]
                return [Row(on_scores, row.on_inputs, limit) for on_scores, limit in options]
        allowed = "two outputs" if is_softmax and len(weights) != 2 else "two outputs, or one output with a constant"
        raise Unsupported(f"its outputs pass through {ensemble.transform}, so a condition can only compare {allowed}")


def _are_opposite(ensemble: Ensemble) -> bool:
    return ensemble.aggregate == "SUM" and not ensemble.votes.sum(axis=1).any() and not ensemble.base.sum()


def _against_constant(row: Row, score: Floats, weight: float, constant: float) -> list[Row]:
    """For a row that says `weight` × logistic(`score`) + `constant` ≤ its limit."""
    least = np.minimum(row.on_outputs, 0).sum()
    if least > row.limit or (least == row.limit and row.strict):
        return []
    # As logistic(-s) = 1 - logistic(s), a negative weight is a positive one on the opposite score.
    error = _PROBABILITY_ERROR * np.abs(row.on_outputs).sum()
    most = (row.limit + error - constant - min(weight, 0)) / abs(weight)
    if most >= 1:
        return [Row(0 * score, row.on_inputs, 0.0)]
    return [Row(np.sign(weight) * score, row.on_inputs, log(most / (1 - most)))] if most > 0 else []
