"""What to certify. Does not import torch."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from failrank.errors import FailrankError
from failrank.generation.plan import MAX_SEED, ORIGINS, SEVERITIES
from failrank.records import check_whole
from failrank.results import CertifiedNorm, Noise, Origin, SampleKind, Sampling

NORMS = ("linf", "l2")
NOISES = ("uniform", "gaussian")
SAMPLE_KINDS = (*NOISES, "transformations")
DEFAULT_SAMPLES = 500
DEFAULT_NOISE_SIZE = 8 / 255
DEFAULT_SEVERITY = 2
MAX_SAMPLES = 1_000_000
DEFAULT_TIMEOUT = 60.0
MAX_IMAGES = 10_000
_MAX_SECONDS = 1e7


def check_seconds(seconds: object) -> None:
    if not (isinstance(seconds, Real) and 0 < float(seconds) <= _MAX_SECONDS):
        raise FailrankError(f"timeout: must be above 0 and at most {_MAX_SECONDS:,.0f} seconds, not {seconds!r}")


@dataclass(frozen=True)
class Certification:
    items: Any = ()  # by name; or else `n` at random
    n: int | None = None
    source: Origin = "pool"
    seed: int = 0
    norm: CertifiedNorm = "linf"
    versions: Any = ()  # numbers, or "all"; none for the one in use
    epsilon: float | None = None  # at which to decide each image completely
    timeout: float = 10.0  # for that, an image
    noise: Noise | None = None
    confidence: float = 0.99  # of `noise`'s level, and of the statistical bound's interval
    # Any of these three asks for a statistical bound, which otherwise comes only where there is no proof.
    sample: SampleKind | None = None
    strength: float | None = None
    samples: int | None = None

    def __post_init__(self) -> None:
        kinds = {"source": ORIGINS, "norm": NORMS, "noise": (None, *NOISES), "sample": (None, *SAMPLE_KINDS)}
        for name, choices in kinds.items():
            if getattr(self, name) not in choices:
                raise FailrankError(
                    f"{name}: must be one of {', '.join(filter(None, choices))}, not {getattr(self, name)!r}"
                )
        items = _listed(self.items)
        versions = _listed(self.versions)
        if self.n is not None:
            check_whole("n", self.n, 1, MAX_IMAGES)
        if len(items) > MAX_IMAGES or (items and self.n) or not all(isinstance(item, str) for item in items):
            raise FailrankError(f"items: must be up to {MAX_IMAGES:,} names, and then without n")
        check_whole("seed", self.seed, 0, MAX_SEED)
        check_seconds(self.timeout)
        epsilon: object = self.epsilon
        if epsilon is not None and not (
            isinstance(epsilon, Real) and 0 < float(epsilon) <= (1 if self.norm == "linf" else 1e4)
        ):
            raise FailrankError(f"epsilon: must be above 0, for pixels in [0, 1], such as 2/255; not {epsilon!r}")
        confidence: object = self.confidence
        if not (isinstance(confidence, Real) and 0.5 <= float(confidence) < 1):
            raise FailrankError(f"confidence: must be from 0.5 to below 1, not {confidence!r}")
        self._check_sampling()
        vars(self).update(samples=self.samples and int(self.samples), strength=self.strength and float(self.strength))
        vars(self).update(items=items, versions=versions, n=self.n and int(self.n), seed=int(self.seed))
        vars(self).update(
            {name: float(value) for name in ("epsilon", "timeout", "confidence") if (value := getattr(self, name))}
        )

    def _check_sampling(self) -> None:
        if self.samples is not None:
            check_whole("samples", self.samples, 1, MAX_SAMPLES)
        strength: object = self.strength
        if strength is None:
            return
        if self.sample == "transformations":
            if not (isinstance(strength, Real) and float(strength) in SEVERITIES):
                raise FailrankError(f"strength: must be a severity from 1 to {max(SEVERITIES)}, not {strength!r}")
        elif not (isinstance(strength, Real) and 0 < float(strength) <= 1):
            raise FailrankError(f"strength: must be above 0, for pixels in [0, 1], such as 8/255; not {strength!r}")

    @property
    def asks_for_samples(self) -> bool:
        return bool(self.sample or self.strength or self.samples)

    def sampling(self) -> Sampling:
        """What a statistical bound is drawn under, with the defaults filled in."""
        kind = self.sample or self.noise or "gaussian"
        return {
            "kind": kind,
            "strength": self.strength or (DEFAULT_SEVERITY if kind == "transformations" else DEFAULT_NOISE_SIZE),
            "samples": self.samples or DEFAULT_SAMPLES,
            "confidence": self.confidence,
        }


def _listed(given: Any) -> tuple[Any, ...]:
    several = hasattr(given, "__iter__") and not isinstance(given, str)
    values = [] if given is None else list(given) if several else [given]
    return tuple(value for place, value in enumerate(values) if value not in values[:place])
