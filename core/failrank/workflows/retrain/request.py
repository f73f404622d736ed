"""What a user asks simulated rounds to compare. Apart from the simulation, which imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from failrank.evaluation.comparison import MAX_SEEDS
from failrank.ranking.registry import GOALS
from failrank.ranking.selector import Options
from failrank.records import check_whole
from failrank.training.plan import Training

DEFAULT_SIMULATED = (*GOALS.values(), "random")
DEFAULT_ROUNDS, DEFAULT_LABELS = 3, 200
MAX_ROUNDS = 100


@dataclass(frozen=True)
class Simulation:
    selectors: Sequence[str]  # or ["all"]
    truth_file: str | None  # in place of the project's own truth
    rounds: int
    labels: int  # in each round
    seeds: int
    training: Training
    options: Options

    def __post_init__(self) -> None:
        check_whole("rounds", self.rounds, 1, MAX_ROUNDS)
        check_whole("labels", self.labels, 1)
        check_whole("seeds", self.seeds, 1, MAX_SEEDS)

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Simulation":
        """The inverse of `dataclasses.asdict`."""
        parts: dict[str, Any] = {"training": Training(**values["training"]), "options": Options(**values["options"])}
        return cls(**values | parts)
