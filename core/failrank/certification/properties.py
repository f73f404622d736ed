"""Verifying a VNN-LIB property, one box of inputs at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from failrank.certification.network import Network
from failrank.certification.regions import Goals, Regions
from failrank.certification.search import Problem
from failrank.certification.verifier import verify
from failrank.formats.deadline import in_time
from failrank.formats.properties import Box, Clause, Property, Verdict
from failrank.records import Floats

# The real model, on flat vectors.
Run = Callable[[Floats], Floats]

_GOALS_AT_ONCE = 200


def verify_property(network: Network, prop: Property, run: Run, deadline: float) -> Verdict:
    """Every box must be finite. Raises `OutOfTime` if the deadline passes before the last goals are begun."""
    verdicts = []
    for box in prop.boxes:
        clauses = [
            clause for clause in in_time(box.clauses, deadline) if not _asks_for_a_negative_relu(network, clause)
        ]
        for start in in_time(range(0, len(clauses), _GOALS_AT_ONCE), deadline):
            part = Box(box.lower, box.upper, clauses[start : start + _GOALS_AT_ONCE])
            if (verdict := verify(_problem(network, part, run, deadline))).verdict == "violated":
                return verdict
            verdicts.append(verdict)
    unknown = [verdict for verdict in verdicts if verdict.verdict == "unknown"]
    return (unknown or verdicts or [Verdict("holds", "nothing can meet the property's conditions")])[-1]


def _asks_for_a_negative_relu(network: Network, clause: Clause) -> bool:
    """It never is, but often by nothing at all, and so by less than any allowance for rounding."""
    last = network.activations.get(network.output)
    if last is None or last.kind != "relu":
        return False
    never_negative = (clause.on_outputs >= 0).all(axis=1) & ~clause.on_inputs.any(axis=1)
    return bool((never_negative & clause.strict & (clause.limits <= 0)).any())


def _problem(network: Network, box: Box, run: Run, deadline: float) -> Problem:
    on_inputs = any(clause.on_inputs.any() for clause in box.clauses)
    network = network.with_inputs() if on_inputs else network
    most = max(len(clause.limits) for clause in box.clauses)
    # A clause without conditions is always met, so its goal is never reached. Short ones repeat their rows.
    rows = np.zeros((len(box.clauses), most or 1, network.widths[-1]))
    offsets = np.full((len(box.clauses), most or 1), -1e9)
    for place, clause in enumerate(box.clauses):
        if count := len(clause.limits):
            own = np.hstack([clause.on_outputs, clause.on_inputs]) if on_inputs else clause.on_outputs
            sizes = np.abs(own).max(axis=1).clip(1e-30)
            repeated = np.arange(most) % count
            rows[place] = (own / sizes[:, None])[repeated]
            offsets[place] = (-clause.limits / sizes)[repeated]
    region = Regions.boxes(_rounded(box.lower, -np.inf), _rounded(box.upper, np.inf))
    goals = Goals(*(torch.tensor(each.clip(-1e30, 1e30), dtype=torch.float32)[None] for each in (rows, offsets)))
    return Problem(network, region, goals.tightened(network(region.centres)), partial(_replay, box, run), deadline)


def _rounded(values: Floats, toward: float) -> Tensor:
    """To single precision, (1, n), never away from `toward`."""
    single = values.astype(np.float32)
    short = single > values if toward < 0 else single < values
    return torch.from_numpy(np.where(short, np.nextafter(single, np.float32(toward)), single))[None]


def _replay(box: Box, run: Run, point: Tensor) -> Floats | None:
    """Where the box holds a single-precision value, the input is one, so that the model gets it unchanged."""
    inside = point.clamp(_rounded(box.lower, np.inf)[0], _rounded(box.upper, -np.inf)[0]).double().numpy()
    inputs = np.clip(inside, box.lower, box.upper)
    return inputs if box.is_violated_by(inputs, run(inputs)) else None
