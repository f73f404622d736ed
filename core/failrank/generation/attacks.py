"""Adversarial attacks from foolbox and ART, made to survive rounding to an image file."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from failrank.generation.gradients import gradients_at, log_odds_against
from failrank.generation.plan import BOUNDED_ATTACKS, Generation
from failrank.generation.subject import (
    Candidate,
    Generator,
    Sources,
    as_file,
    has_changed,
    logits_of,
    with_gradients,
)
from failrank.models.classifier import Classifier
from failrank.records import Floats, Ints
from failrank.results import AttackFigures, AttackNorm, AttackParameters, AttackSettings
from failrank.training.loop import seeded

# foolbox imports GitPython for its model zoo, which would refuse to load on a machine without git.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")

# By method: foolbox's class, and its settings.
_FOOLBOX: dict[str, tuple[str, AttackSettings]] = {
    "fgsm": ("LinfFastGradientAttack", {}),
    "bim": ("LinfBasicIterativeAttack", {"steps": 10, "rel_stepsize": 0.2}),
    "pgd": ("LinfProjectedGradientDescentAttack", {"steps": 20, "rel_stepsize": 0.125}),
    "deepfool": ("L2DeepFoolAttack", {"steps": 50, "candidates": 10, "overshoot": 0.02}),
    "cw": ("L2CarliniWagnerAttack", {"steps": 100, "binary_search_steps": 5, "initial_const": 0.1, "confidence": 0.05}),
}
_NORMS: dict[str, AttackNorm] = {"jsma": "l0", "deepfool": "l2", "cw": "l2"}
# Rounding wipes out most of a minimal change, so it is stretched until the rounded image works.
_STRETCHES = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0)
_CURVE_POINTS = 60


def epsilon_levels(most: float) -> list[int]:
    """In an image file's levels, doubling up to the nearest to `most`. A share of a level could not be saved."""
    top = round(255 * most)
    return sorted({top, *(2**power for power in range(top.bit_length()))})


def distance(change: torch.Tensor, norm: str) -> float:
    """Of one image, with pixels in [0, 1]. "l0" counts the pixels that changed."""
    if norm == "l0":
        return float((change.abs() > 0.5 / 255).any(dim=0).sum())
    return float(change.norm() if norm == "l2" else change.abs().max())


class Attack(Generator):
    """`classifier` is a copy with frozen weights. `already_wrong` sources count against accuracy at every ε."""

    def __init__(self, classifier: Classifier, plan: Generation, already_wrong: int = 0) -> None:
        self._classifier = classifier
        self._plan = plan
        self._already_wrong = already_wrong
        self._norm: AttackNorm = _NORMS.get(plan.method, "linf")
        self._needed: list[float] = []  # For each source, the least ε that worked. NaN if it had nothing to follow.

    def generate(self, sources: Sources) -> list[Candidate]:
        found: dict[int, Candidate] = {}
        needed = [np.inf] * len(sources)

        def attempt(make: Callable[[Ints], torch.Tensor], settings: AttackSettings) -> None:
            """On the sources that still stand."""
            left = np.array([place for place in range(len(sources)) if place not in found], dtype=np.int64)
            if len(left) == 0:
                return
            images = as_file(self._classifier, make(left).nan_to_num())
            for index in np.flatnonzero(has_changed(logits_of(self._classifier, images), sources.classes[left])):
                place = int(left[index])
                image = images[index]
                size = distance(image - sources.images[place], self._norm)
                parameters: AttackParameters = {**settings, "norm": self._norm, "distance": size}
                found[place] = Candidate(place, image, parameters)
                needed[place] = settings.get("epsilon", size)

        with seeded(int(sources.seeds[0])):
            for make, settings in self._attempts(sources):
                attempt(make, settings)
            if standing := [place for place in range(len(sources)) if place not in found]:
                for index in np.flatnonzero(~gradients_at(self._classifier, sources.images[standing]).usable):
                    needed[standing[index]] = np.nan
        self._needed += needed
        return [found[place] for place in sorted(found)]

    def _attempts(self, sources: Sources) -> list[tuple[Callable[[Ints], torch.Tensor], AttackSettings]]:
        """Ways to change some of the sources, the least change first, each with its settings."""
        if self._plan.method == "jsma":
            from failrank.generation.jsma import saliency_attack

            def salient(theta: float, left: Ints) -> torch.Tensor:
                return saliency_attack(self._classifier, sources.images[left], theta)

            return [(partial(salient, theta), {"theta": theta}) for theta in (1.0, -1.0)]
        settings = _FOOLBOX[self._plan.method][1]
        if self._plan.method in BOUNDED_ATTACKS:
            levels = [level / 255 for level in epsilon_levels(self._plan.epsilon)]
            return [(partial(self._foolbox, sources, each), settings | {"epsilon": each}) for each in levels]
        change = self._foolbox(sources, None, np.arange(len(sources))) - sources.images

        def stretched(stretch: float, left: Ints) -> torch.Tensor:
            return sources.images[left] + stretch * change[left]

        return [(partial(stretched, stretch), settings | {"stretch": stretch}) for stretch in _STRETCHES]

    def _foolbox(self, sources: Sources, epsilon: float | None, left: Ints) -> torch.Tensor:
        import foolbox

        name, settings = _FOOLBOX[self._plan.method]
        model = foolbox.PyTorchModel(_Unplaced(self._classifier, sources.layout).eval(), (0, 1), "cpu")
        images = sources.images[left].contiguous()
        classes = torch.from_numpy(sources.classes[left]).long()
        bound = {} if epsilon is None else {"epsilon": epsilon}
        attack = getattr(foolbox.attacks, name)(**settings)
        if epsilon is not None:
            attack.get_loss_fn = _unsaturated_loss
        run: Any = partial(attack.run, model, images, classes, **bound)
        result: torch.Tensor = with_gradients(self._classifier, run, images)
        return result.detach()

    def figures(self) -> AttackFigures:
        needed = np.array([each for each in self._needed if not np.isnan(each)])
        steps: Floats = np.array(epsilon_levels(self._plan.epsilon)) / 255
        if self._plan.method not in BOUNDED_ATTACKS:
            sizes = needed[np.isfinite(needed)]
            shares = np.linspace(0, 1, _CURVE_POINTS)
            steps = np.unique(np.quantile(sizes, shares, method="higher")) if len(sizes) else sizes
        epsilons = [0.0, *steps.tolist()]
        accuracy = [float((needed > each).sum() / (len(needed) + self._already_wrong)) for each in epsilons]
        unmeasured = len(self._needed) - len(needed)
        return {"norm": self._norm, "epsilon": epsilons, "accuracy": accuracy, "no_gradient": unmeasured}


def _unsaturated_loss(model: Any, classes: Any) -> Callable[[Any], Any]:
    """In place of foolbox's cross-entropy. All three are eagerpy's wrappers."""
    return lambda images: type(images)(log_odds_against(model(images).raw, classes.raw).sum())


class _Unplaced(torch.nn.Module):
    """Shows foolbox no weights, as it would move them off the device that the classifier has chosen."""

    def __init__(self, classifier: Classifier, layout: torch.memory_format) -> None:
        super().__init__()
        self._logits = classifier.forward
        self._layout = layout

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self._logits(images.contiguous(memory_format=self._layout))
