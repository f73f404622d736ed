"""Which mutants of a model are made. Imports no torch."""

from dataclasses import dataclass
from numbers import Real

from failrank.errors import FailrankError
from failrank.records import check_whole

OPERATORS = ("gaussian_fuzzing", "weight_shuffling", "neuron_blocking", "activation_inverse", "neuron_switch")
MAX_MUTANTS = 1000
_MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class MutationPlan:
    mutants: int = 50  # The operators take turns.
    ratio: float = 0.01  # the share of one layer's neurons that a mutant changes, as in DeepMutation
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("mutants", self.mutants, 1, MAX_MUTANTS)
        check_whole("seed", self.seed, 0, _MAX_SEED)
        if isinstance(self.ratio, bool) or not (isinstance(self.ratio, Real) and 0 < self.ratio <= 1):
            raise FailrankError(f"ratio: must be above 0 and at most 1, as in 0.01, not {self.ratio!r}")
        # NumPy's numbers would not reach a worker.
        vars(self).update(mutants=int(self.mutants), ratio=float(self.ratio), seed=int(self.seed))
