"""Branch and bound on the signs of ReLUs, with β-CROWN's bounds (Wang et al., NeurIPS 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from failrank.certification.bounds import backward, roundings_of
from failrank.certification.optimising import Ascent, Bounds, blended
from failrank.certification.relaxations import Relaxation, ReluLines, relaxation
from failrank.certification.search import Problem

_STEPS = 12
_SLOPE_RATE = 0.1
_SPLIT_RATE = 0.05
_DECAY = 0.95
_CANDIDATES = 2  # by each of two estimates
_BATCH_COST = 1.5e8
_MIN_IMAGES = 4
_MAX_IMAGES = 256
_MAX_STORED_VALUES = 100_000_000


@dataclass(frozen=True)
class _Domains:
    """Parts of the region. Each has one goal, and a column for each ReLU that the whole region leaves undecided."""

    goals: Tensor  # (D,)
    signs: Tensor  # 1 or -1 once split
    slopes: Tensor
    multipliers: Tensor  # of the splits' constraints
    blends: Tensor  # (D, R)

    def __len__(self) -> int:
        return len(self.goals)

    def __getitem__(self, which: Tensor | slice) -> "_Domains":
        return _Domains(*(values.detach()[which] for values in vars(self).values()))

    def __add__(self, other: "_Domains") -> "_Domains":
        return _Domains(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    def split(self, neurons: Tensor) -> "_Domains":
        both = self + self
        signs = torch.tensor([1, -1], dtype=torch.int8).repeat_interleave(len(self))
        both.signs[torch.arange(len(both)), neurons.repeat(2)] = signs
        return both


def undecided_neurons(problem: Problem, bounds: Bounds) -> dict[int, Tensor]:
    ranges = {
        index: bounds.ranges[node.source] for index, node in problem.network.activations.items() if node.kind == "relu"
    }
    return {index: torch.where((lower[0] < 0) & (upper[0] > 0))[0] for index, (lower, upper) in ranges.items()}


class ReluSplitting:
    def __init__(self, problem: Problem, bounds: Bounds) -> None:
        self._problem = problem
        self._bounds = bounds
        self._neurons = undecided_neurons(problem, bounds)
        self._counts = [len(neurons) for neurons in self._neurons.values()]
        self._roundings = roundings_of(problem.network, bounds.ranges)

    def prove(self) -> bool:
        """False if a part stays open that has no ReLU left to split, or the open parts outgrow memory."""
        if sum(self._counts) == 0:
            return False
        bounds = self._bounds
        batch = int(min(max(_BATCH_COST / self._problem.network.costs[-1], _MIN_IMAGES), _MAX_IMAGES))
        (goals,) = torch.where(bounds.least[0] <= 0)
        slopes = torch.cat([bounds.choices[index][0][:, neurons] for index, neurons in self._neurons.items()], dim=1)[
            goals
        ]
        stack = [
            _Domains(
                goals,
                torch.zeros_like(slopes, dtype=torch.int8),
                slopes,
                torch.zeros_like(slopes),
                bounds.blends[0, goals],
            )
        ]
        while stack:
            domains = stack.pop()
            while stack and len(domains) < batch:
                domains = stack.pop() + domains
            if len(domains) > batch:
                stack.append(domains[:-batch])
            domains = domains[-batch:]
            if len(domains := domains[self._optimise(domains) <= 0]) == 0:
                continue
            stored = sum(map(len, stack)) * sum(self._counts)
            if (domains.signs != 0).all(dim=1).any() or stored > _MAX_STORED_VALUES:
                return False
            stack.append(domains.split(self._best_splits(domains)))
        return True

    def _optimise(self, domains: _Domains) -> Tensor:
        """In place. Returns the best bounds."""
        ascent = Ascent(
            [domains.slopes, domains.blends, domains.multipliers], [_SLOPE_RATE, _SLOPE_RATE, _SPLIT_RATE], _DECAY
        )
        best = torch.full((len(domains),), -torch.inf)
        lines = self._lines(domains)
        for _ in range(_STEPS):
            self._problem.check_time()
            with torch.enable_grad():
                least, over_input, _ = self._bound(domains, lines)
                if ((best := torch.fmax(best, least.detach())) > 0).all():
                    break
                ascent.step(least.sum())
            domains.slopes.data.clamp_max_(1)
        self._problem.try_points(self._problem.region.worst(over_input.detach())[:, 0])
        return best

    def _widened(self, columns: Tensor) -> dict[int, Tensor]:
        """By activation, (D, its width)."""
        parts = torch.split(columns, self._counts, dim=1)
        widths = self._problem.network.widths
        return {
            index: part.new_zeros(len(part), widths[index]).index_copy(1, neurons, part)
            for (index, neurons), part in zip(self._neurons.items(), parts, strict=True)
        }

    def _lines(self, domains: _Domains) -> dict[int, Relaxation]:
        lines = {}
        signs = self._widened(domains.signs)
        for index, node in self._problem.network.activations.items():
            lower, upper = self._bounds.ranges[node.source]
            if index in signs:
                lower = torch.where(signs[index] > 0, 0, lower)
                upper = torch.where(signs[index] < 0, 0, upper)
            lines[index] = relaxation(node.kind, lower, upper)
        return lines

    def _bound(self, domains: _Domains, lines: dict[int, Relaxation]) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
        """Lower bounds (D,), their rows over the input, and the rows that reached each activation."""
        network = self._problem.network
        reached = {}
        slopes = self._widened(domains.slopes)
        pulls = self._widened(domains.multipliers * domains.signs)

        def through(index: int, rows: Tensor) -> tuple[Tensor, Tensor]:
            reached[index] = rows[:, 0]
            if index not in slopes:
                return lines[index].backward(rows, None)
            earlier, constants = lines[index].backward(rows, slopes[index][:, None])
            return earlier - pulls[index][:, None], constants

        rows, offsets = blended(self._problem.goals[0, domains.goals, None], domains.blends[:, None])
        over_input, constants = backward(network, network.output, rows, through, self._roundings)
        return (self._problem.region.least(over_input) + constants + offsets)[:, 0], over_input, reached

    def _best_splits(self, domains: _Domains) -> Tensor:
        """Of the few that promise most, the one whose two parts gain most at once (De Palma et al.'s FSB)."""
        lines = self._lines(domains)
        reached = self._bound(domains, lines)[2]
        lost = []
        reach = []
        for index, neurons in self._neurons.items():
            own = lines[index]
            assert isinstance(own, ReluLines)
            lost.append((reached[index].clamp_max(0).abs() * own.gaps)[:, neurons])
            reach.append((reached[index].abs() * own.gaps)[:, neurons])
        count = min(_CANDIDATES, int((domains.signs == 0).sum(dim=1).min()))
        scores = (torch.cat(each, dim=1).masked_fill(domains.signs != 0, -1) for each in (lost, reach))
        candidates = torch.cat([each.topk(count, dim=1).indices for each in scores], dim=1)
        gains = []
        for neurons in candidates.T:
            parts = domains.split(neurons)
            gains.append(self._bound(parts, self._lines(parts))[0].view(2, -1).sum(dim=0))
        return candidates.gather(1, torch.stack(gains, dim=1).argmax(dim=1, keepdim=True))[:, 0]
