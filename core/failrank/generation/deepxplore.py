"""DeepXplore (Pei et al., SOSP 2017): gradient ascent on the models' disagreement, plus neuron coverage."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from failrank.generation.plan import CONSTRAINTS
from failrank.generation.subject import (
    Activity,
    Candidate,
    Generator,
    Sources,
    activity_of,
    as_file,
    has_changed,
    with_gradients,
)
from failrank.generation.two_way import TwoWayCoverage
from failrank.models.classifier import Classifier
from failrank.models.neurons import neurons_and_logits
from failrank.records import Ints, Mask
from failrank.results import DeepXploreFigures, DeepXploreParameters, ModelCoverage

# The paper's λ1 and λ2.
_OWN_WEIGHT = 1.0
_COVERAGE_WEIGHT = 0.1
_MAX_STEPS = 40
# Lighting ends 100 levels from the source, and forty specks cover a seventh of it at most.
_LIGHT_STEP = 5 / 255
_PATCH_STEP = 10 / 255
_DIRT_STEP = 0.6
_PATCH_SIDE = 1 / 4
_SPECK_SIDE = 1 / 17
_SPECKS_TRIED = 8


class _Coverage:
    """The neurons that some images have activated, and the combinations of two."""

    def __init__(self) -> None:
        self.neurons: Mask | None = None
        self._pairs: TwoWayCoverage | None = None

    def add(self, active: Mask, widths: Sequence[int]) -> None:
        if active.size:
            self.neurons = np.asarray(active.any(axis=0) | (False if self.neurons is None else self.neurons))
            self._pairs = self._pairs or TwoWayCoverage(widths)
            self._pairs.add(active)

    def share(self) -> float | None:
        return None if self.neurons is None else float(self.neurons.mean())

    def two_way(self) -> float | None:
        return None if self._pairs is None else self._pairs.share()


class Member:
    """A model that takes part, with its neurons that the run has activated. `size` is its input's height and width."""

    def __init__(self, name: str, classifier: Classifier, size: Sequence[int]) -> None:
        self.name = name
        self.classifier = classifier
        self._size = list(size)
        self.covered = _Coverage()
        self.covered_by_sources = _Coverage()

    def look(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, Activity]:
        """The logits, each neuron's output on its layer's scale, and which are active."""
        if list(images.shape[2:]) != self._size:
            images = functional.interpolate(images, self._size, mode="bilinear", antialias=True)
        *layers, logits = with_gradients(self.classifier, partial(self._outputs, images), images)
        scaled = [layer / (layer.amax(1, True) - layer.amin(1, True)).detach().clamp_min(1e-6) for layer in layers]
        return logits, torch.cat([images.new_zeros(len(images), 0), *scaled], dim=1), activity_of(layers, len(images))

    def _outputs(self, images: torch.Tensor) -> list[torch.Tensor]:
        parts = [neurons_and_logits(self.classifier, batch) for batch in self.classifier.form.batches(images)]
        return [torch.cat(column)[: len(images)] for column in zip(*parts, strict=True)]

    def figures(self) -> ModelCoverage:
        return {
            "name": self.name,
            "sources": self.covered_by_sources.share(),
            "with_cases": self.covered.share(),
            "two_way_sources": self.covered_by_sources.two_way(),
            "two_way_with_cases": self.covered.two_way(),
        }


class DeepXplore(Generator):
    """The first member is the one under test. A case makes it leave a class that another member keeps."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._tried = 0
        self._disputed = 0
        self._found = dict.fromkeys(CONSTRAINTS, 0)

    def generate(self, sources: Sources) -> list[Candidate]:
        agreed = np.ones(len(sources), dtype=bool)
        inactive = []
        for member in self._members:
            logits, _, activity = member.look(sources.images)
            member.covered.add(activity.active, activity.widths)
            member.covered_by_sources.add(activity.active, activity.widths)
            agreed &= logits.argmax(dim=1).numpy() == sources.classes
            inactive.append(~activity.active)
        self._tried, self._disputed = self._tried + len(sources), self._disputed + int((~agreed).sum())
        return [candidate for name in CONSTRAINTS for candidate in self._ascend(sources, name, inactive)]

    def _ascend(self, sources: Sources, constraint: str, inactive: list[Mask]) -> list[Candidate]:
        randoms = [np.random.default_rng([seed, CONSTRAINTS.index(constraint)]) for seed in sources.seeds.tolist()]
        neurons = [_wanted_neurons(member, off, randoms) for member, off in zip(self._members, inactive, strict=True)]
        limits = [_Constraint(constraint, sources.images.shape[2:], random) for random in randoms]
        images = sources.images.clone()
        left = np.arange(len(sources))
        found = []
        for step in range(_MAX_STEPS + 1):
            classes = sources.classes[left]
            batch = as_file(self._members[0].classifier, images[left]).requires_grad_()
            with torch.enable_grad():
                looks = [member.look(batch) for member in self._members]
                objective = _objective(looks, classes, [wanted[left] for wanted in neurons])
            votes = np.array([logits.argmax(dim=1).numpy() for logits, _, _ in looks[1:]])
            done = has_changed(looks[0][0].detach(), classes) & (votes == classes).any(axis=0)
            for place in np.flatnonzero(done):
                said = {m.name: int(vote) for m, vote in zip(self._members[1:], votes[:, place], strict=True)}
                keeping = [name for name, vote in said.items() if vote == classes[place]]
                parameters = DeepXploreParameters(constraint=constraint, iterations=step, unmoved=keeping, votes=said)
                found.append(Candidate(int(left[place]), batch[place].detach(), parameters))
            for member, (_, _, activity) in zip(self._members, looks, strict=True):
                member.covered.add(activity.active[done], activity.widths)
            if done.all() or step == _MAX_STEPS:
                break
            gradients = torch.autograd.grad(objective, batch)[0][~done].nan_to_num()
            left = left[~done]
            for row, gradient in zip(left.tolist(), gradients, strict=True):
                limits[row].step(images[row], gradient)
        self._found[constraint] += len(found)
        return found

    def figures(self) -> DeepXploreFigures:
        return {
            "disputed": self._disputed,
            "constraints": {name: count / self._tried for name, count in self._found.items()},
            "models": [member.figures() for member in self._members],
        }


def _objective(
    looks: list[tuple[torch.Tensor, torch.Tensor, Activity]], classes: Ints, neurons: list[Ints]
) -> torch.Tensor:
    rows = np.arange(len(classes))
    # In double precision, or a confident model's probability would have no gradient.
    own, *others = (logits.double().softmax(dim=1)[rows, classes].sum() for logits, _, _ in looks)
    raised = (
        outputs[rows, wanted].sum()
        for (_, outputs, _), wanted in zip(looks, neurons, strict=True)
        if outputs.numel() and wanted.min() >= 0
    )
    total: torch.Tensor = sum(others) - _OWN_WEIGHT * own + _COVERAGE_WEIGHT * sum(raised)
    return total


def _wanted_neurons(member: Member, inactive: Mask, randoms: list[np.random.Generator]) -> Ints:
    """For each source, one that the run has not activated or, failing that, one that the source does not."""
    if member.covered.neurons is None or inactive.size == 0:
        return np.full(len(randoms), -1)
    never = np.flatnonzero(~member.covered.neurons)
    return np.array(
        [
            random.choice(never if len(never) else np.flatnonzero(off))
            for random, off in zip(randoms, inactive, strict=True)
        ]
    )


class _Constraint:
    """What one image may undergo: all pixels alike, one rectangle freely, or tiny rectangles darker."""

    def __init__(self, name: str, size: Sequence[int], random: np.random.Generator) -> None:
        self._name = name
        self._size = size
        self._random = random
        self._patch = self._box(_PATCH_SIDE)
        self._light = 0.0
        self._steps = 0

    def step(self, image: torch.Tensor, gradient: torch.Tensor) -> None:
        """In place."""
        if self._name == "lighting":
            # With one thing to vary, plain ascent stalls on the first bump. So it goes one way, then the other.
            self._light = self._light or _LIGHT_STEP * float(gradient.mean().sign())
            if self._steps == _MAX_STEPS // 2:
                image -= self._steps * self._light
                self._light = -self._light
            image += self._light
            self._steps += 1
        elif self._name == "occlusion":
            image[self._patch] = (image[self._patch] + _PATCH_STEP * gradient[self._patch].sign()).clamp(0, 1)
        else:
            specks = [self._box(_SPECK_SIDE) for _ in range(_SPECKS_TRIED)]
            gains = [-float((gradient[speck] * image[speck]).sum()) for speck in specks]
            if max(gains) > 0:
                image[specks[int(np.argmax(gains))]] *= 1 - _DIRT_STEP

    def _box(self, share: float) -> tuple[slice, ...]:
        sides = [max(round(side * share), 1) for side in self._size]
        starts = [self._random.integers(whole - side + 1) for whole, side in zip(self._size, sides, strict=True)]
        return slice(None), *(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
