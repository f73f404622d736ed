"""A piecewise-linear network as a mixed-integer program on HiGHS (Tjeng et al., ICLR 2019)."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from failrank.certification.bounds import rounding_of
from failrank.certification.linear_maps import LinearMap
from failrank.certification.network import Activation
from failrank.certification.optimising import Bounds
from failrank.certification.regions import ROUNDING
from failrank.certification.search import Problem

_ROWS_AT_ONCE = 256
# Deep enough into a violation to survive single precision.
_CLEAR_VIOLATION = 1e-3


def solve_goals(problem: Problem, bounds: Bounds, seconds: float) -> bool:
    """Whether it proved every open goal within about this time. For a box alone."""
    import highspy

    program = _Program(problem, bounds)
    stop = problem.seconds_left - seconds
    for goal in torch.where(bounds.least[0] <= 0)[0].tolist():
        solver = highspy.Highs()
        options = {"output_flag": False, "objective_target": -_CLEAR_VIOLATION, "mip_feasibility_tolerance": 1e-7}
        for name, value in (options | {"time_limit": max(problem.seconds_left - stop, 0.01)}).items():
            solver.setOptionValue(name, value)
        if solver.passModel(program.missing(goal)) == highspy.HighsStatus.kError:
            return False
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            bounds.least[0, goal] = torch.inf
            continue
        if (solution := solver.getSolution()).value_valid:
            point = torch.tensor(program.sizes * solution.col_value[:-1], dtype=torch.float32)[
                : problem.network.widths[0]
            ]
            problem.try_points(problem.region.nearest(point[None, None])[0])
        return False
    return True


class _Program:
    """A column for each value of each node, then one that is 0 or 1 for each undecided ReLU, then the goal's margin."""

    def __init__(self, problem: Problem, bounds: Bounds) -> None:
        self._problem = problem
        network = problem.network
        lower, upper = (np.concatenate([pair[end][0].double().numpy() for pair in bounds.ranges]) for end in (0, 1))
        self._starts = np.cumsum([0, *network.widths])
        slack = ROUNDING * np.maximum(-lower, upper)
        slack[: network.widths[0]] = 0
        lower, upper, self._values = lower - slack, upper + slack, len(lower)
        self._blocks: list[tuple[list[tuple[int, Any]], Any, Any]] = []
        self._switches = 0
        for index, node in enumerate(network.nodes[1:], start=1):
            start = self._starts[index]
            width = network.widths[index]
            if isinstance(node, Activation):
                before = slice(self._starts[node.source], self._starts[node.source] + width)
                self._relu(start, before.start, lower[before], upper[before])
            else:
                terms = [(self._starts[source], -_matrix(linear, width)) for source, linear in node.terms]
                bias = node.bias.double().numpy()
                play = rounding_of(node, bounds.ranges)[0].numpy()
                self._blocks.append(([(start, sparse.eye_array(width)), *terms], bias - play, bias + play))
        self._lower = np.concatenate([lower, np.zeros(self._switches), [-np.inf]])
        self._upper = np.concatenate([upper, np.ones(self._switches), [0]])
        # HiGHS drops tiny coefficients and has absolute tolerances, so every column and row is brought to size 1.
        sizes = np.maximum(-self._lower, self._upper)[:-1]
        self.sizes = np.where(sizes > 0, sizes, 1)

    def _relu(self, after: int, before: int, lower: Any, upper: Any) -> None:
        ones = sparse.eye_array(len(lower), format="csr")
        undecided = (lower < 0) & (upper > 0)
        some = ones[undecided]
        switches = self._values + self._switches
        zeros = np.zeros(len(lower))
        self._switches += int(undecided.sum())
        self._blocks += [
            ([(after, ones)], zeros, np.where(upper <= 0, 0, np.inf)),
            ([(after, ones), (before, -ones)], zeros, np.where(lower >= 0, 0, np.inf)),
        ]
        if undecided.any():
            low = lower[undecided]
            high = upper[undecided]
            self._blocks += [
                ([(after, some), (switches, -sparse.diags_array(high))], low - np.inf, 0 * high),
                ([(after, some), (before, -some), (switches, -sparse.diags_array(low))], low - np.inf, -low),
            ]

    def missing(self, goal: int) -> Any:
        """Feasible where the goal is missed. It minimises the margin."""
        import highspy

        rows, offsets = (
            each[0, goal].double().numpy() for each in (self._problem.goals.rows, self._problem.goals.offsets)
        )
        columns = len(self._lower)
        last = [(self._starts[-2], rows), (columns - 1, -np.ones((len(rows), 1)))], offsets - np.inf, -offsets
        blocks = [*self._blocks, last]
        matrix = sparse.vstack([sum(_placed(*part, columns) for part in parts) for parts, _, _ in blocks], format="csc")
        sizes = np.append(self.sizes, (np.abs(rows) @ self.sizes[self._starts[-2] : self._values]).max() or 1)
        matrix = matrix @ sparse.diags_array(sizes * ((self._lower != 0) | (self._upper != 0)))
        heights = abs(matrix).max(axis=1).toarray().ravel()
        heights[heights == 0] = 1
        matrix = sparse.csc_array(sparse.diags_array(1 / heights) @ matrix)
        program = highspy.HighsLp()
        program.num_row_, program.num_col_ = matrix.shape
        program.col_cost_ = np.arange(columns) == columns - 1
        program.col_lower_ = self._lower / sizes
        program.col_upper_ = self._upper / sizes
        program.row_lower_, program.row_upper_ = (
            np.concatenate([each[end] for each in blocks]) / heights for end in (1, 2)
        )
        program.a_matrix_.start_ = matrix.indptr
        program.a_matrix_.index_ = matrix.indices
        program.a_matrix_.value_ = matrix.data
        real = highspy.HighsVarType.kContinuous
        whole = highspy.HighsVarType.kInteger
        program.integrality_ = [real] * self._values + [whole] * self._switches + [real]
        return program


def _placed(column: int, part: Any, columns: int) -> Any:
    entries = sparse.coo_array(part)
    return sparse.csr_array(
        (entries.data.astype(float), (entries.row, entries.col + column)), (entries.shape[0], columns)
    )


def _matrix(linear: LinearMap, outputs: int) -> Any:
    parts = (
        torch.nn.functional.one_hot(rows, outputs).float() for rows in torch.split(torch.arange(outputs), _ROWS_AT_ONCE)
    )
    return sparse.vstack([sparse.csr_array(linear.transposed(rows).numpy()) for rows in parts])
