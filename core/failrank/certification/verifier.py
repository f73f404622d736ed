"""Complete verification: attack, then bounds, then branch and bound or a MILP, within a time limit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import torch

from failrank.certification.bounds import Crown
from failrank.certification.falsifying import descend
from failrank.certification.input_splitting import split_inputs
from failrank.certification.linear_maps import Convolution
from failrank.certification.milp import solve_goals
from failrank.certification.network import Affine, Network
from failrank.certification.optimising import Bounds, blended, bound_goals
from failrank.certification.relu_splitting import ReluSplitting, undecided_neurons
from failrank.certification.search import Problem, Violated
from failrank.certification.semidefinite import FirstLayer
from failrank.formats.deadline import OutOfTime
from failrank.formats.properties import Verdict

# Each returns whether it has proved every goal.
Stage = tuple[str, Callable[[], bool]]

_FEW_INPUTS = 12
_FEW_NEURONS = 40
_MAX_MILP_VALUES = 20_000
_SLOPE_STEPS = 60
_MAX_SLOPES = 30_000_000
# Of the time that is left when each starts.
_BOUNDING_SHARE = 0.35
_SEMIDEFINITE_SHARE = 0.5
_MILP_SHARE = 0.4
# Multiplications that one step of an attack may take.
_ATTACK_COST = 5e7
_MAX_STARTS = 200


@torch.no_grad()
def verify(problem: Problem) -> Verdict:
    """`holds` only if a stage has proved every goal."""
    stage = "an attack"
    try:
        for stage, run in _stages(problem):
            problem.check_time()
            if run():
                return Verdict("holds", f"proved by {stage}")
    except Violated as violated:
        return Verdict("violated", f"found by {stage}", violated.counterexample)
    except OutOfTime:
        return Verdict("unknown", "the time ran out")
    if problem.seconds_left <= 0:
        return Verdict("unknown", "the time ran out")
    if not problem.network.is_piecewise_linear:
        return Verdict("unknown", "the bounds do not decide it, and no method is complete for sigmoid or tanh")
    return Verdict("unknown", "it holds or fails by less than rounding, or the search outgrew its memory")


def _stages(problem: Problem) -> Iterator[Stage]:
    network = problem.network
    region = problem.region
    random = torch.Generator().manual_seed(0)
    crown: Crown
    bounds: Bounds

    def attack(effort: int, first: torch.Tensor) -> bool:
        goals = problem.goals.rows.shape[1]
        starts = int(min(max(effort * _ATTACK_COST / (goals * network.costs[-1]), 1), _MAX_STARTS))
        problem.try_points(
            descend(network, region, problem.goals, first, starts, 30 * effort, random, problem.check_time)
        )
        return False

    def bound(steps: int, throughout: bool) -> bool:
        nonlocal problem, bounds
        stop = (1 - _BOUNDING_SHARE) * problem.seconds_left
        bounds = bound_goals(crown, problem.goals, steps, throughout, lambda _: problem.seconds_left < stop)
        if not throughout:
            problem = replace(problem, goals=problem.goals[:, bounds.least[0] <= 0])
        return bool((bounds.least > 0).all())

    def bound_jointly(layer: FirstLayer) -> bool:
        nonlocal problem, crown
        stop = (1 - _SEMIDEFINITE_SHARE) * problem.seconds_left
        crown = layer.narrowed(crown, lambda: problem.seconds_left < stop)
        plain = bound_goals(crown, problem.goals, 20)
        is_open = ~(plain.least[0] > 0)
        rows, offsets = (each[0, is_open] for each in blended(problem.goals, plain.blends))
        least = layer.least(crown, network.output, rows, _SLOPE_STEPS, lambda: problem.seconds_left < stop) + offsets
        problem = replace(problem, goals=problem.goals[:, is_open][:, ~(least > 0)])
        return bool((least > 0).all())

    yield "an attack", partial(attack, 1, region.centres)
    crown = Crown(network, region, check=problem.check_time)
    bounds = bound_goals(crown, problem.goals)
    yield "CROWN", partial(bound, 20, False)
    # Where the network is flat around the centre, a gradient leads nowhere, but the bounds see the whole region.
    corners = region.worst(crown.linear_bound(network.output, problem.goals.rows.sum(dim=2))[0])
    yield "an attack", partial(attack, 3, corners)
    if (
        region.radii is None
        and int((region.upper > region.lower).sum()) <= _FEW_INPUTS
        and not _is_tiny(problem, crown)
    ):
        yield "branch and bound on the inputs", lambda: split_inputs(problem)
    if not _begins_with_a_convolution(network) and (layer := FirstLayer.of(crown)):
        yield "semidefinite bounds", partial(bound_jointly, layer)
    slopes = sum(
        neurons.numel() * sum(network.widths[i] for i in crown.lines if i < node)
        for node, neurons in crown.narrowed.items()
    )
    if 2 * slopes <= _MAX_SLOPES:
        yield "CROWN with optimised slopes", partial(bound, _SLOPE_STEPS, True)
    else:
        bounds = bound_goals(crown, problem.goals, 20)
    exact = (
        network.is_piecewise_linear
        and region.radii is None
        and sum(network.widths) <= _MAX_MILP_VALUES
        and find_spec("highspy")
    )
    if exact and sum(map(len, undecided_neurons(problem, bounds).values())) <= _FEW_NEURONS:
        yield "a MILP", lambda: solve_goals(problem, bounds, _MILP_SHARE * problem.seconds_left)
    yield "branch and bound", lambda: ReluSplitting(problem, bounds).prove()
    if exact:
        yield "a MILP", lambda: solve_goals(problem, bounds, problem.seconds_left)


def _begins_with_a_convolution(network: Network) -> bool:
    """Its neurons share few inputs, so bounding them together costs more time than it saves."""
    before = network.nodes[1 : min(network.activations, default=0)]
    return any(
        isinstance(linear, Convolution) for node in before if isinstance(node, Affine) for _, linear in node.terms
    )


def _is_tiny(problem: Problem, crown: Crown) -> bool:
    """A MILP settles such a network at once, where halving could crawl along a close boundary."""
    network = problem.network
    return network.is_piecewise_linear and sum(network.widths[index] for index in crown.lines) <= _FEW_NEURONS
