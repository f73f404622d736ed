"""DeepTest: every transformation at every severity, then the search over stacked ones."""

from collections.abc import Sequence

import numpy as np

from failrank.generation.plan import SEVERITIES, Generation
from failrank.generation.search import Chain, GuidedStacker, RandomStacker, Stacker, as_candidates, search, varied
from failrank.generation.search_coverage import RunCoverage
from failrank.generation.subject import Candidate, Generator, Sources, has_changed, observe
from failrank.generation.transformations import Step, transformed
from failrank.models.classifier import Classifier
from failrank.records import Floats, Ints, Mask
from failrank.results import DeepTestFigures, NeuronCoverage, StackedCounts


class DeepTest(Generator):
    def __init__(self, classifier: Classifier, plan: Generation, classes: Sequence[str]) -> None:
        self._classifier = classifier
        self._plan = plan
        self._class_names = classes
        self._classes: list[Ints] = []
        self._failed: list[Mask] = []  # (sources, transformations, severities)
        self._covered: list[Floats] = []  # (transformations, sources)
        self._stacked: StackedCounts = {"tried": 0, "failed": 0}
        self._searched: RunCoverage | None = None

    def generate(self, sources: Sources) -> list[Candidate]:
        plan = self._plan
        seeds = sources.seeds.tolist()
        guided = plan.stacking == "guided" and any(observe(self._classifier, sources.images[:1])[1].widths)
        stackers: list[Stacker] = [(GuidedStacker if guided else RandomStacker)(plan.transformations, s) for s in seeds]
        calls = plan.calls if len(plan.transformations) > 1 else 0
        found = search(self._classifier, sources, stackers, calls)
        singles = self._sweep(sources, found.trace.sources.active)
        self._searched = self._searched or RunCoverage(found.trace.sources.widths)
        self._searched.add(found.trace)
        self._stacked["tried"] += calls * len(sources)
        self._stacked["failed"] += sum(map(len, found.failures))
        self._classes.append(sources.classes)
        kept = [
            varied([*_by_name(single), stacked], plan.keep, seed)
            for single, stacked, seed in zip(singles, found.failures, seeds, strict=True)
        ]
        return as_candidates(sources, kept)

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
                logits, activity = observe(self._classifier, transformed(sources.images, chains))
                failed[:, kind, level] = has_changed(logits, sources.classes)
                covered = covered | activity.active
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

        return {
            "severities": list(SEVERITIES),
            "rates": rates(slice(None)),
            "classes": [
                {"class": self._class_names[code], "sources": int(count), "rates": rates(classes == code)}
                for code, count in zip(*np.unique(classes, return_counts=True), strict=True)
            ],
            "stacked": self._stacked,
            "coverage": self._coverage(),
        }

    def _coverage(self) -> NeuronCoverage | None:
        if self._searched is None or (searched := self._searched.figures()) is None:
            return None
        single = np.hstack(self._covered).mean(axis=1) / searched["neurons"]
        return {**searched, "transformations": dict(zip(self._plan.transformations, single.tolist(), strict=True))}


def _by_name(singles: list[Chain]) -> list[list[Chain]]:
    names = dict.fromkeys(chain[0].name for chain in singles)
    return [[chain for chain in singles if chain[0].name == name] for name in names]
