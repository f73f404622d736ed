"""DeepHunter (Xie et al., ISSTA 2019): coverage-guided fuzzing, with a queue of seeds for each source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from failrank.generation.plan import AFFINE, NOISES, PIXEL_VALUE, SEVERITIES, Generation
from failrank.generation.search import Chain, Search, as_candidates, varied
from failrank.generation.search_coverage import CoverageTrace, RunCoverage
from failrank.generation.subject import Candidate, Generator, Sources, has_changed, observe
from failrank.generation.transformations import Step, transformed
from failrank.models.classifier import Classifier
from failrank.records import Mask
from failrank.results import DeepHunterFigures

# A mutant changes under this share of the pixels, or none of them by this much.
_FEW_PIXELS = 0.02
_SMALL_CHANGE = 0.2
# A seed's weight would fall evenly from one to zero over this many draws, but stops at the floor.
_DECAY = 20
_LEAST_WEIGHT = 0.1
# Seeds are images, so a long run's queue must be bounded.
_MAX_QUEUED = 32


@dataclass(eq=False)
class Seed:
    chain: Chain  # from the source
    image: torch.Tensor
    reference: torch.Tensor  # the source after the chain's affine step alone
    fuzzed: int = 0


class SeedQueue:
    """One source, and those of its mutants that are worth mutating again."""

    def __init__(self, source: torch.Tensor, names: Sequence[str], seed: int) -> None:
        self.seeds = [Seed((), source, source)]
        self._names = names
        self._random = np.random.default_rng([seed, 3])

    def draw(self) -> tuple[Seed, Step]:
        """A seed, the less fuzzed the likelier, and a mutation that it may still undergo."""
        weights = np.maximum([1 - seed.fuzzed / _DECAY for seed in self.seeds], _LEAST_WEIGHT)
        seed = self.seeds[self._random.choice(len(weights), p=weights / weights.sum())]
        seed.fuzzed += 1
        moved = any(step.name in AFFINE for step in seed.chain)
        names = [name for name in self._names if not (moved and name in AFFINE)]
        name = names[self._random.integers(len(names))]
        return seed, Step(name, int(self._random.choice(SEVERITIES)), int(self._random.integers(2**31)))

    def add(self, mutant: Seed) -> None:
        """In a full queue it takes the place of the most fuzzed mutant."""
        if len(self.seeds) == _MAX_QUEUED:
            self.seeds.remove(max(self.seeds[1:], key=lambda seed: seed.fuzzed))
        self.seeds.append(mutant)


@dataclass(frozen=True)
class Hunt(Search):
    tried: Counter[str]  # mutants by their last mutation
    queued: Counter[str]
    failed_sources: list[int]  # by the number of calls, from zero


def mutations_among(transformations: Sequence[str]) -> list[str]:
    return [*(name for name in (*PIXEL_VALUE, *AFFINE) if name in transformations), *NOISES]


def hunt(classifier: Classifier, sources: Sources, names: Sequence[str], calls: int, guided: bool = True) -> Hunt:
    """A mutant that keeps the prediction is queued if it activates a neuron that no seed of its source has.

    Unguided, as for a model that hides its neurons, every such mutant is.
    """
    trace = CoverageTrace(observe(classifier, sources.images)[1])
    covered = trace.sources.active.copy()
    guided = guided and covered.size > 0
    queues = [SeedQueue(image, names, seed) for image, seed in zip(sources.images, sources.seeds.tolist(), strict=True)]
    found = Hunt([[] for _ in queues], trace, Counter(), Counter(), [0])
    for _ in range(calls):
        mutants = _mutants(queues)
        images = torch.stack([mutant.image for mutant in mutants]).contiguous(memory_format=sources.layout)
        logits, activity = observe(classifier, images)
        trace.add(activity.active)
        failed = has_changed(logits, sources.classes)
        for place, (mutant, active) in enumerate(zip(mutants, activity.active, strict=True)):
            name = mutant.chain[-1].name
            found.tried[name] += 1
            if failed[place]:
                found.failures[place].append(mutant.chain)
            elif not guided or (active & ~covered[place]).any():
                covered[place] |= active
                queues[place].add(mutant)
                found.queued[name] += 1
        found.failed_sources.append(sum(map(bool, found.failures)))
    return found


def _mutants(queues: Sequence[SeedQueue]) -> list[Seed]:
    """One for each queue. A draw that changes nothing, or too much, is made again before the model is called.

    That ends, since the source stays in its queue, and mild noise on it is always within the limits.
    """
    mutants: dict[int, Seed] = {}
    while left := [place for place in range(len(queues)) if place not in mutants]:
        seeds, steps = zip(*(queues[place].draw() for place in left), strict=True)
        parents = torch.stack([seed.image for seed in seeds])
        images = transformed(parents, [(step,) for step in steps])
        moves = [(step,) if step.name in AFFINE else () for step in steps]
        references = transformed(torch.stack([seed.reference for seed in seeds]), moves)
        valid = within_limits(images, references) & (images != parents).flatten(1).any(dim=1).numpy()
        for row in np.flatnonzero(valid).tolist():
            seed = seeds[row]
            # Copies, since a view would keep its whole batch in memory.
            reference = references[row].clone() if moves[row] else seed.reference
            mutants[left[row]] = Seed((*seed.chain, steps[row]), images[row].clone(), reference)
    return [mutants[place] for place in range(len(queues))]


def within_limits(images: torch.Tensor, references: torch.Tensor) -> Mask:
    """The paper's constraint: few pixels change, by any amount, or any number of them change a little."""
    levels = (255 * (images - references)).abs().amax(dim=1).flatten(1).round()
    few = (levels > 0).sum(dim=1) < _FEW_PIXELS * levels.shape[1]
    return np.asarray(few | (levels.amax(dim=1) < 255 * _SMALL_CHANGE))


class DeepHunter(Generator):
    def __init__(self, classifier: Classifier, plan: Generation) -> None:
        self._classifier = classifier
        self._plan = plan
        self._names = mutations_among(plan.transformations)
        self._tried: Counter[str] = Counter()
        self._queued: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._failed_sources = np.zeros(plan.calls + 1, dtype=int)
        self._coverage: RunCoverage | None = None

    def generate(self, sources: Sources) -> list[Candidate]:
        found = hunt(self._classifier, sources, self._names, self._plan.calls)
        self._coverage = self._coverage or RunCoverage(found.trace.sources.widths)
        self._coverage.add(found.trace)
        self._tried += found.tried
        self._queued += found.queued
        self._failed.update(chain[-1].name for chains in found.failures for chain in chains)
        self._failed_sources += found.failed_sources
        kept = [
            varied(
                [[chain for chain in chains if chain[-1].name == name] for name in self._names], self._plan.keep, seed
            )
            for chains, seed in zip(found.failures, sources.seeds.tolist(), strict=True)
        ]
        return as_candidates(sources, kept)

    def figures(self) -> DeepHunterFigures:
        return {
            "mutations": {
                name: {"tried": self._tried[name], "queued": self._queued[name], "failed": self._failed[name]}
                for name in self._names
            },
            "failed_sources": self._failed_sources.tolist(),
            "coverage": self._coverage.figures() if self._coverage else None,
        }
