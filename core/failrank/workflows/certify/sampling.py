"""Counting the random changes of an image that alter its prediction. Imports torch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from failrank.certification.black_box import Target
from failrank.certification.sampling import batch_counts, exact_interval, noisy
from failrank.generation.plan import MAX_SEED, TRANSFORMATIONS
from failrank.generation.transformations import Step, transformed
from failrank.results import SampledBound, Sampling


def sampled_bound(
    target: Target, sampling: Sampling, random: np.random.Generator, on_done: Callable[[int], None]
) -> SampledBound:
    """All the samples are drawn, whatever the first ones show. `on_done` is told how many have been."""
    image = target.image
    kind = sampling["kind"]
    if kind == "transformations":
        draw = partial(_transformed, image, int(sampling["strength"]), random)
    else:
        seeded = torch.Generator().manual_seed(int(random.integers(MAX_SEED)))
        draw = partial(noisy, image, kind, sampling["strength"], seeded)
    changed = 0
    done = 0
    for count in batch_counts(image, sampling["samples"]):
        changed += int((target.logits(draw(count)).argmax(dim=1) != target.predicted).sum())
        done += count
        on_done(done)
    low, high = exact_interval(changed, done, sampling["confidence"])
    return {"changed": changed, "samples": done, "low": low, "high": high}


def _transformed(image: Tensor, severity: int, random: np.random.Generator, count: int) -> Tensor:
    """Each copy gets one of the transformations, all equally likely, in a random direction."""
    steps = (
        [Step(str(random.choice(TRANSFORMATIONS)), severity, int(random.integers(MAX_SEED)))] for _ in range(count)
    )
    return transformed(image.repeat(count, 1, 1, 1), list(steps))
