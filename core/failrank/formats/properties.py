"""A property of a model, as the inputs and outputs that would violate it, and what a verifier can say of one."""

from dataclasses import dataclass, field

import numpy as np

from failrank.records import Floats, Mask
from failrank.results import PropertyVerdict, ViolationDetails


@dataclass(frozen=True)
class Clause:
    """R linear conditions, all of which must be met: `on_outputs` @ y + `on_inputs` @ x ≤ `limits`. R may be 0."""

    on_outputs: Floats  # (R, outputs)
    on_inputs: Floats  # (R, inputs)
    limits: Floats  # (R,)
    strict: Mask  # (R,), where it is <

    def is_met(self, inputs: Floats, outputs: Floats) -> bool:
        values = self.on_outputs @ outputs.astype(np.float64) + self.on_inputs @ inputs.astype(np.float64)
        return bool(np.where(self.strict, values < self.limits, values <= self.limits).all())


@dataclass(frozen=True)
class Box:
    """A closed range of inputs, never empty, within which meeting any one clause is a violation."""

    lower: Floats  # (inputs,), in double precision; -inf where there is no limit
    upper: Floats
    clauses: list[Clause]

    def is_violated_by(self, inputs: Floats, outputs: Floats) -> bool:
        inside = ((self.lower <= inputs) & (inputs <= self.upper)).all()
        return bool(inside) and any(clause.is_met(inputs, outputs) for clause in self.clauses)


@dataclass(frozen=True)
class Property:
    """It holds if no box has a violation."""

    inputs: int
    outputs: int
    boxes: list[Box]


@dataclass(frozen=True)
class Verdict:
    verdict: PropertyVerdict
    reason: str  # what decided it, or why nothing did
    counterexample: Floats | None = None  # (inputs,); the real model was run on it
    details: ViolationDetails = field(default_factory=ViolationDetails)
