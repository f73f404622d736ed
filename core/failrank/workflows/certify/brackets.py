"""One version's brackets: a proved radius below, where bounds can follow it, and an attack above. Imports torch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from failrank.certification.black_box import Attack, Target
from failrank.certification.network import Network
from failrank.certification.proven import noise_levels
from failrank.certification.radius import batch_size, certified_radii
from failrank.certification.regions import Goals, Regions
from failrank.certification.search import Problem
from failrank.certification.verifier import verify
from failrank.generation.subject import MIN_LEAD, logits_of
from failrank.models.classifier import Classifier
from failrank.records import Floats
from failrank.results import AttackSearch, PropertyVerdict
from failrank.state.bounded_network import network_or_obstacle, weight_count
from failrank.workflows.certify.attacking import confirmed, gradient_leads, model_leads, with_gradients
from failrank.workflows.certify.request import Certification

# Without bounds, a model counts as small up to so many input values and weights.
_SMALL_INPUT = 3 * 64 * 64
_SMALL_WEIGHTS = 2_000_000
# By whether it is small: the images that are attacked at once, and the other classes that are tried for each.
_ATTACKED = {True: 5, False: 1}
_RIVALS = {True: 3, False: 2}


@dataclass
class Bracket:
    target: Target
    attack: Attack | None
    search: AttackSearch
    no_proof: str | None
    radius: float | None = None
    verdict: PropertyVerdict | None = None
    noise_level: float | None = None

    def replay(self, point: Tensor) -> Floats | None:
        """Takes the point into the bracket, if the real model changes its prediction there."""
        if (found := self.target.replay(point.view_as(self.target.image).clone())) is None:
            return None
        self.attack = found
        self.search = "verifier"
        return point.numpy()


class Certifier:
    def __init__(self, classifier: Classifier, example: Tensor, request: Certification) -> None:
        self._logits = partial(logits_of, classifier)
        self._request = request
        found = network_or_obstacle(classifier, example)
        if isinstance(found, Network):
            self._network: Network | None = found
            self.no_proof: str | None = None
            self.is_small = batch_size(found) > 1
            self.step = batch_size(found) if request.epsilon is None else 1
        else:
            self._network = None
            self.no_proof = f"A proof {found}."
            self.is_small = example.numel() <= _SMALL_INPUT and weight_count(classifier) <= _SMALL_WEIGHTS
            self.step = _ATTACKED[self.is_small]
            self._with_gradients = with_gradients(classifier, example)

    @torch.no_grad()
    def brackets(self, images: Tensor, randoms: Sequence[np.random.Generator]) -> list[Bracket]:
        request = self._request
        network = self._network
        targets = [
            Target(self._logits, image, int(self._logits(image[None]).argmax()), request.norm, MIN_LEAD)
            for image in images
        ]
        if network is None:
            leads = model_leads(self._with_gradients, targets, _RIVALS[self.is_small])
        else:
            leads = gradient_leads(network, targets)
        found = [
            Bracket(each[0], *confirmed(*each), self.no_proof) for each in zip(targets, *leads, randoms, strict=True)
        ]
        if network is not None:
            self._prove(network, images.flatten(1), found)
        elif request.epsilon is not None:
            for bracket in found:
                bracket.verdict = "violated" if _is_broken(bracket, request.epsilon) else "unknown"
        return found

    def _prove(self, network: Network, flat: Tensor, found: list[Bracket]) -> None:
        request = self._request
        logits = network(flat)
        goals = Goals.keeping(logits, torch.tensor([each.target.predicted for each in found])).tightened(logits)
        most = torch.tensor([each.attack.distance if each.attack else np.inf for each in found], dtype=torch.float32)
        radii = certified_radii(network, flat, goals, request.norm, most)
        levels = noise_levels(network, flat, goals, request.noise, request.confidence) if request.noise else None
        for place, bracket in enumerate(found):
            bracket.radius = float(radii[place])
            bracket.noise_level = None if levels is None else float(levels[place])
            if request.epsilon is not None:
                bracket.verdict = self._decide(network, bracket, goals[place : place + 1], request.epsilon)

    def _decide(self, network: Network, bracket: Bracket, goals: Goals, epsilon: float) -> PropertyVerdict:
        if (bracket.radius or 0) >= epsilon:
            return "holds"
        if _is_broken(bracket, epsilon):
            return "violated"
        region = Regions.around(bracket.target.image.flatten()[None], torch.tensor([epsilon]), self._request.norm)
        deadline = time.monotonic() + self._request.timeout
        verdict = verify(Problem(network, region, goals, bracket.replay, deadline)).verdict
        if verdict == "holds":
            bracket.radius = epsilon
        elif verdict == "violated" and (attack := bracket.attack):
            # Single precision can put it a hair beyond.
            bracket.attack = Attack(attack.point, min(attack.distance, epsilon), attack.gives)
        return verdict


def _is_broken(bracket: Bracket, epsilon: float) -> bool:
    return bracket.attack is not None and bracket.attack.distance <= epsilon
