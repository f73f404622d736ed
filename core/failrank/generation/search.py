"""Searches over stacked transformations: at random, or by DeepTest's greedy rule."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from failrank.generation.search_coverage import CoverageTrace
from failrank.generation.subject import Candidate, Sources, has_changed, observe
from failrank.generation.transformations import Step, transformed
from failrank.models.classifier import Classifier

Chain = tuple[Step, ...]

# More, or stronger, and few results would still show their class.
MAX_CHAIN_LENGTH = 3
_MAX_SEVERITY = 3
_PATIENCE = 3


class Stacker(ABC):
    """Proposes chains for one source, each of different transformations."""

    def __init__(self, names: Sequence[str], seed: int) -> None:
        self._names = names
        self._random = np.random.default_rng([seed, 1])

    @abstractmethod
    def propose(self) -> Chain: ...

    @abstractmethod
    def learn(self, chain: Chain, covered_more: bool) -> None: ...

    def _extended(self, chain: Chain, length: int, wanted: str | None = None) -> Chain:
        while len(chain) < min(length, len(self._names)):
            unused = [name for name in self._names if name not in {step.name for step in chain}]
            name = wanted if wanted is not None and wanted in unused else unused[self._random.integers(len(unused))]
            chain += (Step(name, int(self._random.integers(_MAX_SEVERITY)) + 1, int(self._random.integers(2**31))),)
        return chain


class RandomStacker(Stacker):
    def __init__(self, names: Sequence[str], seed: int, length: int = MAX_CHAIN_LENGTH) -> None:
        super().__init__(names, seed)
        self._length = length

    def propose(self) -> Chain:
        return self._extended((), self._length)

    def learn(self, chain: Chain, covered_more: bool) -> None:
        return


class GuidedStacker(Stacker):
    """The paper's algorithm 1: build on an image that raised coverage, with the transformations that did so."""

    def __init__(self, names: Sequence[str], seed: int) -> None:
        super().__init__(names, seed)
        self._parent: Chain = ()
        self._useful: deque[str] = deque()
        self._failed = 0

    def propose(self) -> Chain:
        wanted = self._useful.popleft() if self._useful else None
        return self._extended(self._parent, max(len(self._parent) + 1, 2), wanted)

    def learn(self, chain: Chain, covered_more: bool) -> None:
        if covered_more:
            self._useful.extend(step.name for step in chain[len(self._parent) :])
            self._failed = 0
            if len(chain) < min(MAX_CHAIN_LENGTH, len(self._names)):
                self._parent = chain
        elif (failed := self._failed + 1) < _PATIENCE:
            self._failed = failed
        else:
            self._parent = ()
            self._failed = 0


@dataclass(frozen=True)
class Search:
    failures: list[list[Chain]]  # for each source
    trace: CoverageTrace


def search(classifier: Classifier, sources: Sources, stackers: Sequence[Stacker], calls: int) -> Search:
    """Coverage is each source's own: over a whole set it is soon complete, and then guides nothing."""
    trace = CoverageTrace(observe(classifier, sources.images)[1])
    failures: list[list[Chain]] = [[] for _ in stackers]
    for _ in range(calls):
        chains = [stacker.propose() for stacker in stackers]
        logits, activity = observe(classifier, transformed(sources.images, chains))
        for stacker, chain, more in zip(stackers, chains, trace.add(activity.active), strict=True):
            stacker.learn(chain, bool(more))
        for place in np.flatnonzero(has_changed(logits, sources.classes)):
            failures[place].append(chains[place])
    return Search(failures, trace)


def varied(groups: Sequence[Sequence[Chain]], count: int, seed: int) -> list[Chain]:
    """Up to `count` at random, taking the groups in turn."""
    random = np.random.default_rng([seed, 2])
    turns = [
        (turn + random.random(), group[place])
        for group in groups
        for turn, place in enumerate(random.permutation(len(group)))
    ]
    return [chain for _, chain in sorted(turns, key=lambda turn: turn[0])[:count]]


def as_candidates(sources: Sources, chains: Sequence[Sequence[Chain]]) -> list[Candidate]:
    """Each source's chains, with their images made again."""
    kept = [(place, chain) for place, own in enumerate(chains) for chain in own]
    images = transformed(sources.images[[place for place, _ in kept]], [chain for _, chain in kept])
    return [
        Candidate(place, image, {"steps": [step.as_json() for step in chain]})
        for (place, chain), image in zip(kept, images, strict=True)
    ]
