"""What the complete methods share: one region with its goals, a deadline, and the real model's last word."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from failrank.certification.network import Network
from failrank.certification.regions import Goals, Regions
from failrank.formats.deadline import check_time
from failrank.records import Floats

_REPLAYED = 3


class Violated(Exception):
    def __init__(self, counterexample: Floats) -> None:
        self.counterexample = counterexample


@dataclass(frozen=True)
class Problem:
    network: Network
    region: Regions
    goals: Goals  # with the allowance for rounding
    replay: Callable[[Tensor], Floats | None]  # the input as the real model failed on it, if it did
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check_time(self) -> None:
        check_time(self.deadline)

    def try_points(self, points: Tensor) -> None:
        """Raises `Violated` if one of these, (P, n), misses a goal on the real model too."""
        with torch.no_grad():
            margins = self.goals.margins(self.network(points)[None, None])[0].amin(dim=0)
        for place in margins.argsort()[:_REPLAYED]:
            if margins[place] <= 0 and (confirmed := self.replay(points[place].detach())) is not None:
                raise Violated(confirmed)
