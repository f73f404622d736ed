"""DeepHunter, DeepTest's guided search and random stacking, at an equal number of model calls.

python benchmarks/stress_search.py DATA WORK
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from cifar_project import cifar_project, cifar_tensors

from failrank.cli.tables import aligned
from failrank.generation.deephunter import hunt, mutations_among
from failrank.generation.plan import TRANSFORMATIONS, Generation
from failrank.generation.search import GuidedStacker, RandomStacker, Search, Stacker, as_candidates, search
from failrank.generation.search_coverage import RunCoverage
from failrank.generation.subject import Sources, logits_of
from failrank.models.classifier import Classifier
from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded

HEADER = ["Model", "Search", "Calls", "Failures", "Sources that failed", "Steps", "Change", "Next model right"]
COVERAGE = ["Neurons of a source", "Of all", "Two-way of a source", "Of all"]


def stacking(
    stacker: Callable[[Sequence[str], int], Stacker], classifier: Classifier, sources: Sources, calls: int
) -> Search:
    return search(classifier, sources, [stacker(TRANSFORMATIONS, seed) for seed in sources.seeds], calls)


SEARCHES: dict[str, Callable[..., Search]] = {
    "random, three": partial(stacking, RandomStacker),
    "random, two": partial(stacking, partial(RandomStacker, length=2)),
    "guided": partial(stacking, GuidedStacker),
    "DeepHunter": partial(hunt, names=mutations_among(TRANSFORMATIONS)),
    "DeepHunter, unguided": partial(hunt, names=mutations_among(TRANSFORMATIONS), guided=False),
}


def failure_cells(found: Search, sources: Sources, other: Classifier) -> list[str]:
    """How many failed, and how far those images are changed: in steps, in levels of 255, and to another model."""
    counts = np.array([len(chains) for chains in found.failures])
    cases = as_candidates(sources, found.failures)
    places = [case.place for case in cases]
    images = torch.stack([case.image for case in cases])
    right = logits_of(other, images).argmax(dim=1).numpy() == sources.classes[places]
    return [
        f"{counts.sum():,} ± {counts.std(ddof=1) * len(counts) ** 0.5:.0f}",
        str(np.count_nonzero(counts)),
        f"{np.mean([len(chain) for chains in found.failures for chain in chains]):.2f}",
        f"{255 * (images - sources.images[places]).abs().mean():.1f}",
        f"{100 * right.mean():.1f}",
    ]


def coverage_cells(found: Search) -> list[str]:
    coverage = RunCoverage(found.trace.sources.widths)
    coverage.add(found.trace)
    neurons = coverage.figures()
    assert neurons is not None
    pairs = neurons["two_way"]
    assert pairs is not None
    curves = (neurons["per_source"], neurons["all_sources"], pairs["per_source"], pairs["all_sources"])
    return [f"{100 * curve[0]:.1f} → {100 * curve[-1]:.1f}" for curve in curves]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--calls", type=int, default=Generation.calls)
    options = parser.parse_args()

    images, truth = cifar_tensors(cifar_project(options.data, "a", options.work)[0].path / "holdout")
    images = images[: 3 * options.sources].contiguous(memory_format=torch.channels_last)
    given: list[int] = []
    classifiers = {}
    for model in "abc":
        module = call_factory(options.data / "models" / "small_cnn.py", f"cifar_{model}")
        module.register_forward_pre_hook(lambda _, inputs: given.append(len(inputs[0])))
        classifiers[model] = Loaded(model, module).classifier((32, 32), None, None)
    rows = [HEADER + COVERAGE]
    for model, other in zip("abc", "bca", strict=True):
        classifier = classifiers[model]
        right = np.flatnonzero(logits_of(classifier, images).argmax(dim=1) == truth[: len(images)])[: options.sources]
        sources = Sources(images[right], truth[right].numpy(), right)
        for name, run in SEARCHES.items():
            given.clear()
            found = run(classifier, sources, calls=options.calls)
            calls = f"{sum(given):,}"
            rows.append(
                [model, name, calls, *failure_cells(found, sources, classifiers[other]), *coverage_cells(found)]
            )
    print(f"{options.calls} tries for each of {options.sources} holdout images that the model gets right")
    print("Calls are the images that the model was given, the sources included")
    print(aligned(rows))


if __name__ == "__main__":
    main()
