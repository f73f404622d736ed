"""The methods of generating cases, and a run's settings. Does not import torch."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, cast, get_args

from failrank.errors import FailrankError
from failrank.records import check_whole
from failrank.results import GenerationSettings, Origin, SourceChoice, Stacking

ORIGINS: tuple[Origin, ...] = get_args(Origin)
STACKINGS: tuple[Stacking, ...] = get_args(Stacking)
SOURCE_CHOICES: tuple[SourceChoice, ...] = get_args(SourceChoice)

BOUNDED_ATTACKS = ("fgsm", "bim", "pgd")
ATTACKS = (*BOUNDED_ATTACKS, "jsma", "deepfool", "cw")
WITHOUT_GRADIENTS = ("deeptest", "deephunter")
METHODS = (*WITHOUT_GRADIENTS, "deepxplore", *ATTACKS)
TRANSFORMATIONS = ("brightness", "contrast", "translation", "scale", "shear", "rotation", "blur", "fog", "rain")
# DeepHunter's mutations. It always has the two noises, which are no choice of `transformations`.
PIXEL_VALUE = ("brightness", "contrast", "blur")
AFFINE = ("translation", "scale", "shear", "rotation")
NOISES = ("noise", "specks")
SEVERITIES = (1, 2, 3, 4, 5)
CONSTRAINTS = ("lighting", "occlusion", "dirt")

MAX_SOURCES = 100_000
MAX_KEPT = 50
MAX_CALLS = 1000
MAX_SEED = 2**32 - 1
DEFAULT_EPSILON = 16 / 255
# By whether the model's input is over 64 px.
DEFAULT_SOURCES = {False: 100, True: 16}


class _NoSource(str):
    """This stands for a source that was not given, and equals the released default."""


class _NoSeed(int):
    """This stands for a seed that was not given, and equals the released default."""


_NO_SOURCE = cast(SourceChoice, _NoSource("pool"))
_NO_SEED = _NoSeed(0)


@dataclass(frozen=True)
class Generation:
    method: str = "deeptest"
    seeds: int | None = None  # how many source images
    source: SourceChoice = _NO_SOURCE
    seed: int = _NO_SEED
    transformations: tuple[str, ...] = TRANSFORMATIONS
    calls: int = 30  # of the model, for each source, in DeepTest's search or DeepHunter's
    keep: int = 3  # of their failures, for each source
    epsilon: float = DEFAULT_EPSILON
    against: tuple[str, ...] = ()  # DeepXplore's other models; none for all
    stacking: Stacking = "random"  # in DeepTest's search
    only_new: bool = False  # It goes on from earlier runs, with another seed and other sources.

    def __post_init__(self) -> None:
        if isinstance(self.source, _NoSource):
            # Released programs that give only `seeds` look their sources up in the pool.
            vars(self).update(source="auto" if self.seeds is None else "pool")
        if isinstance(self.seed, _NoSeed):
            vars(self).update(only_new=True)
        for name, choices in (("method", METHODS), ("source", SOURCE_CHOICES), ("stacking", STACKINGS)):
            if getattr(self, name) not in choices:
                raise FailrankError(f"{name}: must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.seeds is not None:
            check_whole("seeds", self.seeds, 1, MAX_SOURCES)
        least_calls = int(self.method == "deephunter")
        for name, least, most in (("seed", 0, MAX_SEED), ("calls", least_calls, MAX_CALLS), ("keep", 1, MAX_KEPT)):
            check_whole(name, getattr(self, name), least, most)
        epsilon: object = self.epsilon
        if not (isinstance(epsilon, Real) and 1 <= round(255 * float(epsilon), 1) <= 255):
            raise FailrankError(f"epsilon: must be from 1/255, an image file's least step, to 1, not {epsilon!r}")
        names = _names(self.transformations)
        if unknown := [name for name in names or [""] if name not in TRANSFORMATIONS]:
            raise FailrankError(f"transformations: choose from {', '.join(TRANSFORMATIONS)}, not {unknown[0]!r}")
        plain = {name: int(getattr(self, name)) for name in ("seed", "calls", "keep")}
        vars(self).update(plain, seeds=self.seeds and int(self.seeds), epsilon=float(self.epsilon))
        vars(self).update(transformations=names, against=_names(self.against))

    def as_settings(self) -> GenerationSettings:
        """Return the plan as its run stores it."""
        return {
            "method": self.method,
            "seeds": self.seeds,
            "source": self.source,
            "seed": self.seed,
            "transformations": list(self.transformations),
            "calls": self.calls,
            "keep": self.keep,
            "epsilon": self.epsilon,
            "against": list(self.against),
            "stacking": self.stacking,
        }


def _names(given: Any) -> tuple[str, ...]:
    several = hasattr(given, "__iter__") and not isinstance(given, str)
    return tuple(dict.fromkeys(map(str, given if several else [given])))
