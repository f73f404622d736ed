"""DeepTest: every transformation at every severity, then the search over stacked ones."""

from collections.abc import Sequence

import numpy as np

from failrank.generation.plan import SEVERITIES, Generation
from failrank.generation.search import Chain, GuidedStacker, RandomStacker, Search, search
from failrank.generation.subject import Candidate, Generator, Sources, has_changed, observe
from failrank.generation.transformations import Step, transformed
from failrank.models.classifier import Classifier
from failrank.records import Floats, Ints, Mask
from failrank.results import DeepTestFigures, NeuronCoverage


class DeepTest(Generator):
    def __init__(self, classifier: Classifier, plan: Generation, classes: Sequence[str]) -> None:
        self._classifier = classifier
        self._plan = plan
        self._class_names = classes
        self._classes: list[Ints] = []
        self._failed: list[Mask] = []  # (sources, transformations, severities)
        self._covered: list[Floats] = []  # (transformations, sources)
        self._searches: list[Search] = []

    def generate(self, sources: Sources) -> list[Candidate]:
        plan = self._plan
        own = observe(self._classifier, sources.images)[1]
        singles = self._sweep(sources, own)
        stacker = GuidedStacker if own.size else RandomStacker
        stackers = [stacker(plan.transformations, seed) for seed in sources.seeds.tolist()]
        found = search(self._classifier, sources, stackers, plan.calls if len(plan.transformations) > 1 else 0)
        self._searches.append(found)
        self._classes.append(sources.classes)
        kept = [
            (place, chain)
            for place, seed in enumerate(sources.seeds.tolist())
            for chain in _varied(singles[place], found.failures[place], plan.keep, seed)
        ]
        images = transformed(sources.images[[place for place, _ in kept]], [chain for _, chain in kept])
        return [
            Candidate(place, image, {"steps": [step.as_json() for step in chain]})
            for (place, chain), image in zip(kept, images, strict=True)
        ]

    def _sweep(self, sources: Sources, own: Mask) -> list[list[Chain]]:
        """Each source's failing steps. One direction serves all severities of a transformation."""
        names = self._plan.transformations
        seeds = [np.random.default_rng([seed, 0]).integers(2**31, size=len(names)) for seed in sources.seeds.tolist()]
        failed = np.zeros((len(sources), len(names), len(SEVERITIES)), dtype=bool)
        counts = []
        failures: list[list[Chain]] = [[] for _ in seeds]
        for kind, name in enumerate(names):
            covered = own
            for level, severity in enumerate(SEVERITIES):
                chains = [(Step(name, severity, int(each[kind])),) for each in seeds]
                logits, active = observe(self._classifier, transformed(sources.images, chains))
                failed[:, kind, level] = has_changed(logits, sources.classes)
                covered = covered | active
                for place in np.flatnonzero(failed[:, kind, level]):
                    failures[place].append(chains[place])
            counts.append(covered.sum(axis=1))
        self._failed.append(failed)
        self._covered.append(np.array(counts))
        return failures

    def figures(self) -> DeepTestFigures:
        names = self._plan.transformations
        classes = np.concatenate(self._classes)
        failed = np.concatenate(self._failed)

        def rates(among: Mask | slice) -> dict[str, list[float]]:
            return dict(zip(names, failed[among].mean(axis=0).round(4).tolist(), strict=True))

        calls = len(self._searches[0].own) - 1
        return {
            "severities": list(SEVERITIES),
            "rates": rates(slice(None)),
            "classes": [
                {"class": self._class_names[code], "sources": int(count), "rates": rates(classes == code)}
                for code, count in zip(*np.unique(classes, return_counts=True), strict=True)
            ],
            "stacked": {
                "tried": calls * len(classes),
                "failed": sum(len(chains) for found in self._searches for chains in found.failures),
            },
            "coverage": self._coverage(),
        }

    def _coverage(self) -> NeuronCoverage | None:
        joint = np.logical_or.reduce([found.joint for found in self._searches])
        if (neurons := joint.shape[1]) == 0:
            return None
        single = np.hstack(self._covered).mean(axis=1) / neurons
        return {
            "neurons": neurons,
            "transformations": dict(zip(self._plan.transformations, single.tolist(), strict=True)),
            "per_source": (np.hstack([found.own for found in self._searches]).mean(axis=1) / neurons).tolist(),
            "all_sources": joint.mean(axis=1).tolist(),
        }


def _varied(singles: list[Chain], stacked: list[Chain], count: int, seed: int) -> list[Chain]:
    """Up to `count` at random, taking the transformations in turn. The stacked ones count as one more."""
    random = np.random.default_rng([seed, 2])
    groups = [
        [chain for chain in singles if chain[0].name == name] for name in dict.fromkeys(c[0].name for c in singles)
    ]
    turns = [
        (turn + random.random(), group[place])
        for group in [*groups, stacked]
        for turn, place in enumerate(random.permutation(len(group)))
    ]
    return [chain for _, chain in sorted(turns, key=lambda turn: turn[0])[:count]]
