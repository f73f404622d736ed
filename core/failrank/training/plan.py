"""A round's settings, and how it divides its steps between the things that it learns from."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import get_args

import numpy as np

from failrank.errors import FailrankError
from failrank.records import Floats, Ints, check_whole
from failrank.results import Mode, TrainingSettings

MODES: tuple[Mode, ...] = get_args(Mode)

MAX_STEPS = 1_000_000
MAX_BATCH = 4096
MAX_SEED = 2**32 - 1
_SMALL_BATCH = 32
_BATCH = 128
# By mode: passes over the data, and the fewest and the most steps that this may come to.
_SCHEDULES = {"finetune": (15, 60, 700), "last_layer": (30, 200, 700), "scratch": (20, 300, 5000)}
# Labels are few and picked for being hard. They are repeated, but not so often that they crowd out the rest.
_MAX_LABEL_SHARE = 0.25
_LABEL_REPEATS = 30
_MAX_CASE_SHARE = 0.5
_CASE_REPEATS = 10
_MAX_CASE_STEPS = 1400
_DEFAULT_REPEATS = 3
_MAX_REPEATS = 15


@dataclass(frozen=True)
class Training:
    """None leaves a choice to the size of the data and the model."""

    mode: Mode = "finetune"
    soft_labels: bool = True
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    augment: bool = True  # where the model withstands it
    cases: bool = True  # the accepted ones

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise FailrankError(f"mode: must be one of {', '.join(MODES)}, not {self.mode!r}")
        for name in ("soft_labels", "augment", "cases"):
            if getattr(self, name) not in (True, False):
                raise FailrankError(f"{name}: must be True or False, not {getattr(self, name)!r}")
        check_whole("seed", self.seed, 0, MAX_SEED)
        for name, least, most in (("steps", 1, MAX_STEPS), ("batch", 2, MAX_BATCH)):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least, most)
        rate: object = self.learning_rate
        if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) <= 1):
            raise FailrankError(f"learning_rate: must be above 0 and at most 1, not {rate!r}")

    def schedule(self, examples: int, large_inputs: bool, cases: int = 0) -> tuple[int, int]:
        """The steps, and the batch size."""
        batch = self.batch or (_SMALL_BATCH if large_inputs or examples < 4 * _BATCH else _BATCH)
        passes, fewest, most = _SCHEDULES[self.mode]
        for_cases = min(_CASE_REPEATS * cases // batch, _MAX_CASE_STEPS)
        return int(self.steps or min(max(math.ceil(passes * examples / batch), fewest), most) + for_cases), int(batch)

    def as_run(self, steps: int, batch: int, learning_rate: float) -> TrainingSettings:
        """The result has every choice made, in plain numbers."""
        return {
            "mode": self.mode,
            "soft_labels": bool(self.soft_labels),
            "steps": steps,
            "batch": batch,
            "learning_rate": float(learning_rate),
            "seed": int(self.seed),
            "augment": bool(self.augment),
            "cases": bool(self.cases),
        }


def share_draws(mode: Mode, draws: int, labels: int, replayed: int, soft: int) -> tuple[int, int, int]:
    """How many of a round's draws go to each of three sources, given how many examples each has.

    From scratch, as in the paper, a label counts like any image of the training set.
    """
    natural = labels / max(labels + (replayed or soft), 1)
    raised = min(_MAX_LABEL_SHARE, _LABEL_REPEATS * labels / draws)
    to_labels = math.ceil(draws * (natural if mode == "scratch" else max(natural, raised)))
    rest = draws - to_labels
    to_soft = 0 if not soft else rest // 2 if replayed else rest
    return to_labels, rest - to_soft, to_soft


def case_draws(draws: int, cases: int) -> int:
    """Generated cases have theirs first. Half is left for real images, or clean accuracy would pay for them."""
    return min(int(_MAX_CASE_SHARE * draws), _CASE_REPEATS * cases)


def replay_repeats(replayed: Ints, pool_sizes: Floats) -> Ints:
    """How often to list each replayed image, given its class, so that classes come about as often as in the pool.

    A class that the pool lacks is still replayed, or it would be forgotten.
    """
    shares = np.bincount(replayed, minlength=len(pool_sizes)) / len(replayed)
    weights = (pool_sizes / pool_sizes.sum())[replayed] / shares[replayed]
    return np.asarray(np.clip(np.round(_DEFAULT_REPEATS * weights), 1, _MAX_REPEATS), dtype=np.int64)
