"""DeepTest's guided search against random stacking, at an equal number of model calls.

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
from failrank.generation.plan import TRANSFORMATIONS, Generation
from failrank.generation.search import MAX_CHAIN_LENGTH, GuidedStacker, RandomStacker, Stacker, search
from failrank.generation.subject import Sources, logits_of
from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded

STACKERS: dict[str, Callable[[Sequence[str], int], Stacker]] = {
    "guided": GuidedStacker,
    "random, 2 or 3": RandomStacker,
    "random, always 3": partial(RandomStacker, lengths=[MAX_CHAIN_LENGTH]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--calls", type=int, default=Generation.calls)
    options = parser.parse_args()

    images, truth = cifar_tensors(cifar_project(options.data, "a", options.work)[0].path / "holdout")
    images = images[: 3 * options.sources].contiguous(memory_format=torch.channels_last)
    rows = [["Model", "Stacking", "Steps", "Coverage of a source", "Of all sources", "Failures", "Sources that failed"]]
    for model in "abc":
        module = call_factory(options.data / "models" / "small_cnn.py", f"cifar_{model}")
        classifier = Loaded(model, module).classifier((32, 32), None, None)
        right = np.flatnonzero(logits_of(classifier, images).argmax(dim=1) == truth[: len(images)])[: options.sources]
        sources = Sources(images[right], truth[right].numpy(), right)
        for name, stacker in STACKERS.items():
            found = search(classifier, sources, [stacker(TRANSFORMATIONS, seed) for seed in right], options.calls)
            own = 100 * found.own.mean(axis=1) / found.joint.shape[1]
            joint = 100 * found.joint.mean(axis=1)
            failures = np.array([len(chains) for chains in found.failures])
            error = failures.std(ddof=1) * len(failures) ** 0.5
            figures = [f"{found.steps / options.calls / len(right):.2f}", f"{own[0]:.1f} → {own[-1]:.1f}"]
            figures += [f"{joint[0]:.1f} → {joint[-1]:.1f}", f"{failures.sum():,} ± {error:.0f}"]
            rows.append([model, name, *figures, str(np.count_nonzero(failures))])
    print(f"{options.calls} calls for each of {options.sources} holdout images that the model gets right")
    print(aligned(rows))


if __name__ == "__main__":
    main()
