"""A project's on-demand signals: what each needs, and their place in the cache."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from failrank.errors import FailrankError
from failrank.images.scan import list_images, listing_digest
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.neighbors import nearest_others
from failrank.obstacles import Lack, Obstacle
from failrank.ranking.registry import SELECTORS, on_demand_needs, selector_named
from failrank.ranking.selector import OnDemandSignal, Options, Signals
from failrank.records import Progress, no_progress
from failrank.state.committee import committee_obstacle, voters, votes
from failrank.state.in_sync import check_in_sync
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.measuring import ModelRun
from failrank.state.predictor import Predictor
from failrank.state.unfamiliar import measure_unfamiliar, obstacle_to_embedding, uses_encoder
from failrank.store.arrays import ArrayFolder

_FROM_TRAINING_SET = ("surprise", "coverage")
# The context has no part in these, so they outlast it.
OF_THE_MODEL = ("dropout", "coverage", "activity", "features", "radius", "mutation")


class OnDemandSignals:
    """Without `retrained_vote`, those versions have no say: where selectors are scored, none may know more labels."""

    def __init__(self, predictor: Predictor, signals: Signals, retrained_vote: bool = True) -> None:
        self._predictor = predictor
        self._folder = predictor.folder
        self._signals = signals
        self._retrained_vote = retrained_vote
        self._voters = partial(voters, predictor, retrained_vote)
        # Probabilities that were computed again from a changed model must not meet the old model's signals.
        sample = signals.probs[:: len(signals.probs) // 1000 + 1]
        self._model_key = _digest(sample.tobytes() + b"%d" % predictor.version)
        self._listing: tuple[object, str] = (None, "")

    def for_scoring(self, version: int) -> "OnDemandSignals":
        """The result tells the obstacles that scoring selectors on that version would meet."""
        return OnDemandSignals(self._predictor.of_version(version), self._signals, retrained_vote=False)

    def obstacle(self, selector: str, options: Options) -> Obstacle | None:
        """Why this project cannot use the selector, if it cannot."""
        found = next(filter(None, (self._obstacle(signal, options) for signal in on_demand_needs(selector))), None)
        if not found and not self._predictor.has_predictions and "probabilities" in selector_named(selector).needs:
            return self._predictor.obstacle("score")
        return found

    def _obstacle(self, signal: OnDemandSignal, options: Options) -> Obstacle | None:
        """A signal that is cached serves even if it could not be computed now."""
        if signal == "graph" or (signal == "features" and not self._has_features()):
            return None
        if signal == "votes":
            if not (self._retrained_vote or self._voters()):
                return Obstacle(Lack.NO_FURTHER_MODEL)
            to_computing = committee_obstacle(self._voters())
        elif signal == "unfamiliar":
            if absent := origin_obstacle(self._folder, "train"):
                return absent
            to_computing = obstacle_to_embedding(self._predictor)
        else:
            if lack := self._predictor.lack(signal):
                return lack
            to_computing = self._predictor.obstacle("run")
            if signal in _FROM_TRAINING_SET and (absent := origin_obstacle(self._folder, "train")):
                return to_computing or absent
        return to_computing if to_computing and self._cached(signal, options) is None else None

    def check(self, selector: str, options: Options) -> None:
        if obstacle := self.obstacle(selector, options):
            raise FailrankError(f"the selector {selector} {obstacle}", path=self._folder.path)

    def choose(self, selectors: Sequence[str], options: Options) -> tuple[list[str], list[str]]:
        """The selectors to run, and notes on those that "all" leaves out. Any other that cannot run is refused."""
        if not selectors:
            raise FailrankError("selectors: name at least one")
        if list(selectors) != ["all"]:
            for name in selectors:
                self.check(name, options)
            return list(selectors), []
        by_obstacle: dict[Obstacle | None, list[str]] = {}
        for name in SELECTORS:
            by_obstacle.setdefault(self.obstacle(name, options) or self._untraceable(name, options), []).append(name)
        notes = [f"Left out {', '.join(names)}: each {reason}." for reason, names in by_obstacle.items() if reason]
        return by_obstacle[None], notes

    def _untraceable(self, selector: str, options: Options) -> Obstacle | None:
        """Projects of format 2 did not record whether bounds can follow their model."""
        if "radius" not in on_demand_needs(selector) or not self.missing(selector, options):
            return None
        from failrank.state.bounded_network import probe_bounds

        classifier = self._predictor.load(no_progress)
        sample = sample_images(self._folder.pool_root(), self._folder.names, self._folder.settings.pixel_ranges)
        return probe_bounds(classifier, classifier.prepare(sample[0]))

    def is_ready(self, selector: str, options: Options) -> bool:
        return not self.obstacle(selector, options) and not self.missing(selector, options)

    def missing(self, selector: str, options: Options) -> str | None:
        """The name of what has to be computed before the selector can rank, if anything."""
        absent = (signal for signal in on_demand_needs(selector) if self._cached(signal, options) is None)
        return next((self._name(signal, options) for signal in absent), None)

    def cache_names(self, selector: str, options: Options) -> tuple[str, ...]:
        """They change when the selector's on-demand signals do."""
        return tuple(self._name(signal, options) for signal in on_demand_needs(selector))

    def list_again(self) -> None:
        self._listing = (None, "")

    def signals_for(self, selector: str, options: Options, progress: Progress) -> Signals:
        """The project's signals with those that the selector needs, computed now if they are not cached."""
        self.check(selector, options)
        on_demand = {signal: self.load(signal, options, progress) for signal in on_demand_needs(selector)}
        return replace(self._signals, on_demand=on_demand) if on_demand else self._signals

    def load(self, signal: OnDemandSignal, options: Options, progress: Progress) -> NDArray[Any]:
        values = self._cached(signal, options)
        if values is None:
            values = self._compute(signal, options, progress)
            self._home(signal).put(self._name(signal, options), values)
        return values

    def _cached(self, signal: OnDemandSignal, options: Options) -> NDArray[Any] | None:
        values = self._home(signal).get(self._name(signal, options))
        if values is None and signal == "features":
            if self._folder.settings.context == "model" and self._predictor.is_original:
                values = self._folder.home_of("embeddings").get("embeddings")
            if values is None and not self._has_features():
                return self._signals.context
        return values

    def _home(self, signal: OnDemandSignal) -> ArrayFolder:
        return self._folder.model_cache if signal in OF_THE_MODEL else self._folder.cache

    def _has_features(self) -> bool:
        """If not, the context stands in for them."""
        return self._predictor.has_module and not self._predictor.lack("features")

    def _compute(self, signal: OnDemandSignal, options: Options, progress: Progress) -> NDArray[Any]:
        if signal == "graph":
            return nearest_others(self._signals.context, options.k, progress)[0]
        folder = self._folder
        if signal == "votes":
            return votes(self._voters(), progress)
        if signal == "unfamiliar":
            # A model that hides its layers has its logits measured, which no cache holds.
            features = partial(self.load if self._has_features() else self._compute, "features", options, progress)
            return measure_unfamiliar(self._predictor, self._name(signal, options), features, progress)
        check_in_sync(folder, progress)
        classifier = self._predictor.load(progress)
        root = folder.training_root() if signal in _FROM_TRAINING_SET else None
        train = ImageFiles(root, list_images(root), classifier, folder.settings.pixel_ranges) if root else None
        pool = ImageFiles(folder.pool_root(), folder.names, classifier, folder.settings.pixel_ranges)
        run = ModelRun(classifier, pool, train, progress, needed=folder.usable())
        features = partial(self.load, "features", options, progress)
        return run.signal(signal, options.passes, self._signals, features)

    def _name(self, signal: OnDemandSignal, options: Options) -> str:
        detail = {"dropout": options.passes, "graph": options.k}.get(signal, "")
        if signal in (*_FROM_TRAINING_SET, "unfamiliar"):
            detail = f"-{self._training_key()}"
        if signal == "unfamiliar" and uses_encoder(self._folder):
            return f"{signal}{detail}"
        if signal == "votes":
            detail = f"-{_digest(' '.join(voter.key for voter in self._voters()).encode())}"
        return f"{signal}{detail}-{self._model_key}"

    def _training_key(self) -> str:
        """Listing a large set is slow, so it waits until a class's folder changes, or `list_again`."""
        root = self._folder.training_root()
        times = []
        if root is None:
            return ""
        with suppress(OSError):
            times = [folder.stat().st_mtime_ns for folder in (root, *root.iterdir())]
        if (root, times) != self._listing[0]:
            self._listing = ((root, times), listing_digest(root))
        return self._listing[1]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
