"""What a user asks of retraining. It is apart from the rounds themselves, which import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from failrank.evaluation.comparison import MAX_SEEDS, Protocol
from failrank.ranking.registry import GOALS
from failrank.ranking.selector import Options
from failrank.records import check_whole
from failrank.results import LeftOutCases
from failrank.training.plan import Training

MAX_ROUNDS = 100


@dataclass(frozen=True)
class Round:
    training: Training
    control: bool = False  # It has only the labels and cases that its parent had.
    parent: int | None = None  # By default it is the version in use, or that of the round that this is the control of.


@dataclass(frozen=True)
class NextRound:
    """What a round would have to go on now. What is new is new to the version in use."""

    labels: int
    new_labels: int
    cases: int
    new_cases: int
    cases_left_out: list[LeftOutCases]
    audit_labels: int  # that it can be measured on


@dataclass(frozen=True)
class Promotion:
    version: int


@dataclass(frozen=True)
class ModelExport:
    version: int
    out: str


@dataclass(frozen=True)
class Simulation:
    selectors: Sequence[str] = (*GOALS.values(), "random")  # or ["all"]
    truth_file: str | None = None  # in place of the project's own truth
    rounds: int = 3
    labels: int = 200  # in each round
    seeds: int = Protocol.seeds
    training: Training = field(default_factory=Training)
    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        check_whole("rounds", self.rounds, 1, MAX_ROUNDS)
        check_whole("labels", self.labels, 1)
        check_whole("seeds", self.seeds, 1, MAX_SEEDS)
