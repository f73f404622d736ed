"""A formula of linear conditions in disjunctive form: boxes of inputs, each with its clauses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from failrank.formats.deadline import in_time
from failrank.formats.properties import Box, Clause
from failrank.formats.vnnlib_syntax import BadProperty
from failrank.records import Floats

MAX_CASES = 100_000
MAX_CONDITIONS = 20_000_000
MAX_NUMBERS = 100_000_000


class Condition(NamedTuple):
    """The weighted sum is at most `limit`. X_i has the key i, and Y_i the key ~i."""

    weights: dict[int, float]
    limit: float
    strict: bool


class Junction(NamedTuple):
    needs_all: bool  # and, as against or
    parts: list["Condition | Junction"]


Formula = Condition | Junction


@dataclass(slots=True)
class _Case:
    """A conjunction."""

    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)
    rows: list[Condition] = field(default_factory=list)
    is_empty: bool = False

    def narrow(self, index: int, lower: float, upper: float) -> None:
        if known := self.ranges.get(index):
            lower = max(lower, known[0])
            upper = min(upper, known[1])
        self.ranges[index] = lower, upper
        self.is_empty |= lower > upper or lower == inf or upper == -inf

    def require(self, condition: Condition) -> None:
        if len(condition.weights) == 1:
            ((index, weight),) = condition.weights.items()
            if index >= 0:
                end = condition.limit / weight + 0.0  # No negative zero
                self.narrow(index, *((-inf, end) if weight > 0 else (end, inf)))
                if not condition.strict:
                    return
        self.rows.append(condition)

    def joined(self, other: "_Case") -> "_Case":
        case = _Case(dict(self.ranges), self.rows + other.rows)
        for index, (lower, upper) in other.ranges.items():
            case.narrow(index, lower, upper)
        return case


def boxes_of(assertions: list[Formula], inputs: int, outputs: int, deadline: float) -> list[Box]:
    return _Expansion(inputs, outputs, deadline).boxes(Junction(True, assertions))


class _Expansion:
    def __init__(self, inputs: int, outputs: int, deadline: float) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._deadline = deadline
        self._conditions = self._numbers = 0

    def boxes(self, formula: Formula) -> list[Box]:
        # What all cases share is kept apart, or an image's bounds would be copied for each class.
        shared, choices = _split(formula, self._deadline)
        if shared.is_empty:
            return []
        widest = _narrowed(np.full(self._inputs, -inf), np.full(self._inputs, inf), shared)
        by_ranges: dict[frozenset[tuple[int, tuple[float, float]]], list[_Case]] = {}
        for case in in_time(self._product(_Case(), choices), self._deadline):
            by_ranges.setdefault(frozenset(case.ranges.items()), []).append(case)
        self._reserve(2 * self._inputs * len(by_ranges))
        boxes: dict[bytes, Box] = {}
        for cases in in_time(by_ranges.values(), self._deadline):
            lower, upper = _narrowed(*widest, cases[0])
            if (lower <= upper).all():
                box = boxes.setdefault(lower.tobytes() + upper.tobytes(), Box(lower, upper, []))
                box.clauses.extend(self._clause(shared.rows + case.rows) for case in in_time(cases, self._deadline))
        return list(boxes.values())

    def _product(self, start: _Case, choices: list[Junction]) -> list[_Case]:
        cases = [] if start.is_empty else [start]
        for choice in in_time(choices, self._deadline):
            options: list[_Case] = []
            for part in in_time(choice.parts, self._deadline):
                options += self._product(*_split(part, self._deadline))
                if len(cases) * len(options) > MAX_CASES:
                    raise BadProperty(f"as an 'or' of 'and's it has more cases than the limit of {MAX_CASES:,}")
            self._conditions += _size(cases) * len(options) + _size(options) * len(cases)
            if self._conditions > MAX_CONDITIONS:
                raise BadProperty(f"as an 'or' of 'and's it has more conditions than the limit of {MAX_CONDITIONS:,}")
            pairs = (case.joined(option) for case in cases for option in options)
            cases = [case for case in in_time(pairs, self._deadline) if not case.is_empty]
        return cases

    def _clause(self, rows: list[Condition]) -> Clause:
        uses_inputs = any(key >= 0 for row in in_time(rows, self._deadline) for key in row.weights)
        self._reserve(len(rows) * (self._outputs + self._inputs * uses_inputs))
        shape = len(rows), self._inputs
        on_inputs = np.zeros(shape) if uses_inputs else np.broadcast_to(0.0, shape)
        on_outputs = np.zeros((len(rows), self._outputs))
        for position, row in enumerate(in_time(rows, self._deadline)):
            for key, weight in row.weights.items():
                if key >= 0:
                    on_inputs[position, key] = weight
                else:
                    on_outputs[position, ~key] = weight
        limits = np.array([row.limit for row in rows], dtype=np.float64)
        return Clause(on_outputs, on_inputs, limits, np.array([row.strict for row in rows], dtype=bool))

    def _reserve(self, numbers: int) -> None:
        self._numbers += numbers
        if self._numbers > MAX_NUMBERS:
            raise BadProperty(f"its boxes and conditions need more numbers than the limit of {MAX_NUMBERS:,}")


def _split(formula: Formula, deadline: float) -> tuple[_Case, list[Junction]]:
    """A conjunction's plain conditions, and its disjunctions."""
    case = _Case()
    choices = []
    for part in in_time(_conjuncts(formula), deadline):
        if isinstance(part, Condition):
            case.require(part)
        else:
            choices.append(part)
    return case, choices


def _conjuncts(formula: Formula) -> Iterator[Formula]:
    if isinstance(formula, Junction) and (formula.needs_all or len(formula.parts) == 1):
        for part in formula.parts:
            yield from _conjuncts(part)
    else:
        yield formula


def _size(cases: list[_Case]) -> int:
    return sum(1 + len(case.ranges) + len(case.rows) for case in cases)


def _narrowed(lower: Floats, upper: Floats, case: _Case) -> tuple[Floats, Floats]:
    lower = lower.copy()
    upper = upper.copy()
    indices = list(case.ranges)
    ends = np.array(list(case.ranges.values())).reshape(-1, 2)
    lower[indices] = np.maximum(lower[indices], ends[:, 0])
    upper[indices] = np.minimum(upper[indices], ends[:, 1])
    return lower, upper
