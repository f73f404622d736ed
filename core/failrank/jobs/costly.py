"""A project's costly signals: what each needs, and their place in the cache."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError
from failrank.images.scan import list_images
from failrank.jobs.measuring import ModelRun
from failrank.neighbors import nearest_others
from failrank.ranking.registry import costly_needs
from failrank.ranking.selector import CostlySignal, Options, Signals
from failrank.records import Progress
from failrank.store.folder import ProjectFolder

_FROM_TRAINING_SET = ("surprise", "coverage")


class CostlySignals:
    """`module` is the model itself, for as long as the process that passed it in memory has it."""

    def __init__(self, folder: ProjectFolder, signals: Signals, module: object = None) -> None:
        self._folder, self._signals, self._module = folder, signals, module
        # Probabilities that were computed again from a changed model must not meet the old model's signals.
        self._model_key = _digest(signals.probs[:: len(signals.probs) // 1000 + 1].tobytes())
        self._listing: tuple[object, str] = (None, "")

    def obstacle(self, selector: str, options: Options) -> str | None:
        """Why this project cannot use the selector, if it cannot."""
        for signal in costly_needs(selector):
            if signal in _FROM_TRAINING_SET and (reason := self._no_training_set()):
                return self._no_model() or reason
            needs_model = signal != "graph" and (signal != "features" or self._runs_model())
            if needs_model and (reason := self._no_model()) and self._cached(signal, options) is None:
                return reason
        return None

    def check(self, selector: str, options: Options) -> None:
        if reason := self.obstacle(selector, options):
            raise FailrankError(f"{self._folder.path}: the selector {selector} {reason}")

    def is_ready(self, selector: str, options: Options) -> bool:
        return not self.obstacle(selector, options) and not self.missing(selector, options)

    def missing(self, selector: str, options: Options) -> str | None:
        """The name of what has to be computed before the selector can rank, if anything."""
        absent = (signal for signal in costly_needs(selector) if self._cached(signal, options) is None)
        return next((self._name(signal, options) for signal in absent), None)

    def cache_names(self, selector: str, options: Options) -> tuple[str, ...]:
        """They change when the selector's costly signals do."""
        return tuple(self._name(signal, options) for signal in costly_needs(selector))

    def list_again(self) -> None:
        self._listing = (None, "")

    def signals_for(self, selector: str, options: Options, progress: Progress) -> Signals:
        """The project's signals with those that the selector needs, computed now if they are not cached."""
        self.check(selector, options)
        costly = {signal: self._load(signal, options, progress) for signal in costly_needs(selector)}
        return replace(self._signals, costly=costly) if costly else self._signals

    def _load(self, signal: CostlySignal, options: Options, progress: Progress) -> NDArray[Any]:
        values = self._cached(signal, options)
        if values is None:
            values = self._compute(signal, options, progress)
            self._folder.cache.put(self._name(signal, options), values)
        return values

    def _cached(self, signal: CostlySignal, options: Options) -> NDArray[Any] | None:
        values = self._folder.cache.get(self._name(signal, options))
        if values is None and signal == "features":
            if self._folder.settings.context == "model":
                values = self._folder.home_of("embeddings").get("embeddings")
            if values is None and not self._runs_model():
                return self._signals.context
        return values

    def _compute(self, signal: CostlySignal, options: Options, progress: Progress) -> NDArray[Any]:
        if signal == "graph":
            return nearest_others(self._signals.context, options.k, progress)[0]
        features = self._load("features", options, progress) if signal == "surprise" else np.empty(0)
        model = ModelRun(self._folder, self._signals.probs, self._module, progress)
        if signal == "surprise":
            return model.surprise(features, self._training_root())
        if signal == "coverage":
            return model.coverage(self._training_root())
        if signal == "dropout":
            return model.dropout(options.passes)
        return model.activity() if signal == "activity" else model.features()

    def _name(self, signal: CostlySignal, options: Options) -> str:
        detail = {"dropout": options.passes, "graph": options.k}.get(signal, "")
        if signal in _FROM_TRAINING_SET:
            detail = f"-{self._training_key()}"
        return f"{signal}{detail}-{self._model_key}"

    def _training_key(self) -> str:
        """Listing a large set is slow, so it waits until a class's folder changes, or `list_again`."""
        root, times = self._training_root(), []
        with suppress(OSError):
            times = [folder.stat().st_mtime_ns for folder in (root, *root.iterdir())]
        if (root, times) != self._listing[0]:
            self._listing = ((root, times), _listing_digest(root))
        return self._listing[1]

    def _runs_model(self) -> bool:
        model = self._folder.settings.model
        return model is not None and (model.loadable or self._module is not None)

    def _no_model(self) -> str | None:
        model, root = self._folder.settings.model, self._folder.image_root()
        if model is None:
            return "needs the model, and this project has only its probabilities"
        if not self._runs_model():
            return "needs the model, which was passed in memory; give it as file.py:factory"
        if model.location and not (file := model.location.find(self._folder.path)).exists():
            return f"needs the model, and {file} is gone"
        return None if root is not None and root.is_dir() else f"needs the images, and {root} is gone"

    def _no_training_set(self) -> str | None:
        if self._folder.settings.train is None:
            return "needs the training set, and this project was made without one (--train)"
        root = self._training_root()
        return None if root.is_dir() else f"needs the training set, and {root} is gone"

    def _training_root(self) -> Path:
        if self._folder.settings.train is None:
            raise FailrankError(f"{self._folder.path}: has no training set")
        return self._folder.settings.train.find(self._folder.path)


def _listing_digest(root: Path) -> str:
    """Names and sizes, which survive a copy as times would not."""
    listing = []
    # A folder that cannot be listed is reported by the work that needs its images.
    with suppress(FailrankError):
        for name in list_images(root):
            with suppress(OSError):
                listing.append((name, (root / name).stat().st_size))
    return _digest(ascii(listing).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
