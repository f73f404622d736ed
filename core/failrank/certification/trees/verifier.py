"""Deciding a property of an ONNX tree ensemble."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.certification.trees.ensemble import Unsupported
from failrank.certification.trees.grid import Ranks
from failrank.certification.trees.model import OPERATORS, TreeModel
from failrank.certification.trees.property import TreeProperty
from failrank.certification.trees.ranges import violating_ranges
from failrank.certification.trees.search import Search
from failrank.errors import FailrankError
from failrank.formats.deadline import OutOfTime, check_time
from failrank.formats.properties import Property, Verdict

if TYPE_CHECKING:
    import onnx

_SAMPLES = 200


def is_tree_ensemble(model: "onnx.ModelProto") -> bool:
    return any(node.op_type in OPERATORS for node in model.graph.node)


def verify_trees(path: Path, model: "onnx.ModelProto", prop: Property, deadline: float) -> Verdict:
    """`deadline` is a time of `time.monotonic`. The verdict covers the finite inputs of the model's own type."""
    if find_spec("z3") is None:
        raise FailrankError("verifying trees needs z3: pip install 'failrank[solvers]'", path=path)
    try:
        trees = TreeModel(model, prop.inputs, prop.outputs, deadline)
        return _verdict(trees, TreeProperty(prop, trees.ensemble, deadline), deadline)
    except Unsupported as error:
        raise FailrankError(str(error), path=path) from error
    except OutOfTime:
        return Verdict("unknown", "the time ran out")


def _verdict(model: TreeModel, prop: TreeProperty, deadline: float) -> Verdict:
    if not prop.cases:
        return Verdict("holds", "no input meets the property's bounds")
    search = None
    finder = "sampling"
    if (point := _sampled_violation(model, prop, deadline)) is None:
        search = Search(model, prop, True, deadline)
        finder = "z3"
        if (point := search.violation(deadline)) is None:
            if search.near_misses:
                return Verdict("unknown", "some inputs come within rounding of a violation, but none replayed as one")
            return Verdict("holds", "z3 proved that no input violates it")
    counterexample = prop.counterexample(point, model.replay(point))
    details = violating_ranges(model, prop, point, search, deadline)
    return Verdict(
        "violated", f"{finder} found a counterexample, and ONNX Runtime confirmed it", counterexample, details
    )


def _sampled_violation(model: TreeModel, prop: TreeProperty, deadline: float) -> Ranks | None:
    """A common violation is found this way before z3 has read the trees."""
    random = np.random.default_rng(0)
    ensemble = model.ensemble
    branches = np.flatnonzero(ensemble.feature >= 0)
    for sample in range(_SAMPLES):
        check_time(deadline)
        case = prop.cases[sample % len(prop.cases)]
        point = np.zeros_like(case.lower)
        chosen = random.permutation(branches)[: 20 * len(point)]
        point[ensemble.feature[chosen]] = ensemble.high[chosen] + random.integers(0, 2, len(chosen))
        point = point.clip(case.lower, case.upper)
        if prop.counterexample(point, model.replay(point)) is not None:
            return point
    return None
