"""`failrank verify`: an ONNX network or tree ensemble against a VNN-LIB property."""

import math
import time
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from failrank.errors import FailrankError, cause_of
from failrank.files import PathLike, user_path
from failrank.formats.deadline import OutOfTime, check_time, in_time
from failrank.formats.properties import Box, Property, Verdict
from failrank.formats.vnnlib import read_property
from failrank.obstacles import NO_SOLVERS
from failrank.records import Floats
from failrank.results import VerifyResult
from failrank.workflows.certify.request import DEFAULT_TIMEOUT, check_seconds

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_MAX_INPUT = 1e18
_COMPARED = 20


def verify(network: PathLike, property: PathLike, *, timeout: float = DEFAULT_TIMEOUT) -> VerifyResult:
    """Decide whether an ONNX network or tree ensemble can violate a VNN-LIB property.

    Networks are decided by linear and semidefinite bounds, branch and bound and a MILP, and tree ensembles by an SMT
    solver. docs/methods/certification.md gives the methods' papers, and the assumptions that a proof rests on.

    Args:
        network: An ONNX file.
        property: A VNN-LIB file, which describes the violations.
        timeout: The time limit in seconds, which includes reading the files.

    Returns:
        What `failrank verify --json` prints. Its `verdict` is "holds", "violated" or "unknown", and a violation comes
        with a `counterexample` that was replayed in ONNX Runtime.

    Raises:
        FailrankError: A file cannot be read or is unsupported, the two do not fit, or the extra `solvers` is missing.
    """
    return verify_since(time.monotonic(), network, property, timeout)


def verify_since(started: float, network: PathLike, property: PathLike, timeout: float) -> VerifyResult:
    """The time limit counts from `started`, so that a command's own start is within it."""
    check_seconds(timeout)
    path = user_path(network)
    property_path = user_path(property)
    if not all(map(find_spec, ("onnx", "highspy", "z3"))):
        raise FailrankError(f"verifying {NO_SOLVERS}")
    try:
        verdict = _verify_files(path, property_path, started + timeout)
    except OutOfTime:
        verdict = Verdict("unknown", "the time ran out")
    found = None if verdict.counterexample is None else verdict.counterexample.tolist()
    seconds = round(time.monotonic() - started, 2)
    return {
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "counterexample": found,
        **verdict.details,
        "seconds": seconds,
    }


def _verify_files(path: Path, property_path: Path, deadline: float) -> Verdict:
    from failrank.certification.trees.verifier import is_tree_ensemble, verify_trees
    from failrank.formats.onnx_model import read_onnx

    model = read_onnx(path)
    prop = read_property(property_path, deadline)
    if is_tree_ensemble(model):
        return verify_trees(path, model, prop, deadline)
    return _verify_network(path, model, property_path, prop, deadline)


def _verify_network(path: Path, model: Any, property_path: Path, prop: Property, deadline: float) -> Verdict:
    import torch

    from failrank.certification.building import Unsupported
    from failrank.certification.onnx_graph import OnnxGraph
    from failrank.certification.properties import verify_property
    from failrank.certification.tracing import agrees, trace

    check_time(deadline)
    try:
        graph = OnnxGraph(model)
    except Unsupported as error:
        raise FailrankError(str(error), path=path) from None
    real = _RealModel(path, model, prop.inputs)
    outputs = real(example := np.zeros(math.prod(real.shape))).size
    if (example.size, outputs) != (prop.inputs, prop.outputs):
        raise FailrankError(
            f"is for {prop.inputs:,} inputs and {prop.outputs:,} outputs, but {path.name} has "
            f"{example.size:,} and {outputs:,}",
            path=property_path,
        )
    for box in in_time(prop.boxes, deadline):
        if len(loose := np.flatnonzero(~(np.maximum(-box.lower, box.upper) < _MAX_INPUT))):
            raise FailrankError(f"X_{loose[0]} needs a lower and an upper limit", path=property_path)
    points = _points_in(prop.boxes) if prop.boxes else example[None]
    try:
        network = trace(graph, torch.tensor(points[0], dtype=torch.float32).view(real.shape))
    except Unsupported as error:
        raise FailrankError(str(error), path=path) from None
    if not agrees(
        network(torch.tensor(points, dtype=torch.float32)), torch.tensor(np.array([real(each) for each in points]))
    ):
        raise FailrankError(
            "has a layer with an unsupported setting, or depends on rounding: ONNX Runtime gives other outputs",
            path=path,
        )
    verdict = verify_property(network, prop, real, deadline)
    if verdict.counterexample is not None:
        verdict.details["outputs"] = real(verdict.counterexample).tolist()
    return verdict


def _points_in(boxes: list[Box]) -> Floats:
    """At random, the later half at corners."""
    shares = np.random.default_rng(0).random((_COMPARED, len(boxes[0].lower)))
    shares[_COMPARED // 2 :] = shares[_COMPARED // 2 :].round()
    return np.array([box.lower + (box.upper - box.lower) * share for box, share in zip(cycle(boxes), shares)])


class _RealModel:
    """The file as ONNX Runtime runs it, on flat vectors."""

    def __init__(self, path: Path, model: Any, inputs: int) -> None:
        from failrank.models.onnx_file import open_session

        self._path = path
        try:
            self._session = open_session(model.SerializeToString())
        except Exception as error:
            raise FailrankError(f"cannot be loaded as ONNX: {cause_of(error)}", path=path) from error
        given = self._session.get_inputs()
        results = self._session.get_outputs()
        if len(given) != 1 or len(results) != 1 or given[0].type not in _TYPES:
            raise FailrankError("must take one tensor of float or double values, and give one", path=path)
        self._input = given[0]
        sides = [side if isinstance(side, int) and side > 0 else None for side in self._input.shape] or [inputs]
        self.shape = [side or 1 for side in sides]
        if sides[-1] is None:  # Its width is left open.
            self.shape[-1] = max(inputs // math.prod(self.shape), 1)

    def __call__(self, inputs: Floats) -> Floats:
        try:
            feed = {self._input.name: inputs.astype(_TYPES[self._input.type]).reshape(self.shape)}
            return np.asarray(self._session.run(None, feed)[0], dtype=np.float64).ravel()
        except Exception as error:
            raise FailrankError(f"cannot be run: {cause_of(error)}", path=self._path) from error
