"""A user's selector runs behind a guard, so that its faults are clear errors and cannot reach the other selectors."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError, cause_of
from failrank.ranking.selector import OnDemandSignal, Options, Selector, SelectorClass, Signals
from failrank.records import Floats, Ints

# A module written as a script may call `sys.exit`, which must not end a server or a fit's thread.
FAULTS = (Exception, SystemExit)


class SelectorError(FailrankError):
    """A user's selector failed. The project and the other selectors are unharmed."""


def guarded(kind: SelectorClass) -> SelectorClass:
    """Return the class that stands in for a user's. It reaches theirs through the public members alone."""

    class Guarded(_Guard):
        name = kind.name
        summary = kind.summary.strip().removesuffix(".")  # The Label page adds the full stop.
        needs = tuple(dict.fromkeys(kind.needs))
        uses_seed = bool(kind.uses_seed)
        refit_growth = None if kind.fit is Selector.fit else kind.refit_growth
        _kind = kind

    return Guarded


def describe(error: BaseException) -> str:
    """Return an error's type and message as one line."""
    kind = type(error).__name__
    cause = cause_of(error)
    return cause if isinstance(error, FailrankError) or cause == kind else f"{kind}: {cause}"


class _Guard(Selector[Any]):
    _kind: ClassVar[SelectorClass]

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        lent = _read_only_signals(signals)
        with self._reporting("__init__"):
            self._selector = self._kind(lent, options)

    def fit(self, labels: Ints) -> Any:
        with self._reporting("fit"):
            return self._selector.fit(labels.copy())

    def scores(self, labels: Ints, fit: Any) -> Floats:
        with self._reporting("scores"):
            returned = self._selector.scores(labels.copy(), fit)
            scores = np.asarray(returned)
        if scores.dtype.kind not in "biuf":
            found = f"values of type {scores.dtype.name}" if scores.ndim else type(returned).__name__
            raise SelectorError(f"the selector {self.name} must return real numbers as scores, not {found}")
        if scores.shape != labels.shape:
            raise SelectorError(
                f"the selector {self.name} must return one score for each item: shape {labels.shape}, "
                f"not {scores.shape}"
            )
        scores = scores.astype(np.float64)  # A copy, as the selector may write into its array again.
        if count := np.count_nonzero(~np.isfinite(scores)):
            raise SelectorError(
                f"the selector {self.name} returned NaN or infinity for {count:,} of {len(scores):,} items"
            )
        return scores

    @contextmanager
    def _reporting(self, method: str) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            raise SelectorError(
                f"the selector {self.name} failed in {method}{_place(error)}: {describe(error)}"
            ) from error


class _DeclaredSignals(dict[OnDemandSignal, NDArray[Any]]):
    def __missing__(self, signal: str) -> NDArray[Any]:
        raise KeyError(f"{signal} is not in the selector's `needs`")


def _read_only_signals(signals: Signals) -> Signals:
    """Return signals that share the arrays' memory, but allow no write and have no way into the project's cache."""
    arrays = (signals.probs, signals.context, signals.neighbors, signals.similarities)
    on_demand = _DeclaredSignals({name: _read_only(array) for name, array in signals.on_demand.items()})
    probs, context, neighbors, similarities = map(_read_only, arrays)
    lent = Signals(probs, context, neighbors, similarities, on_demand)
    lent.predicted.setflags(write=False)
    return lent


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


def _place(error: BaseException) -> str:
    """Return the last line that ran in the user's file, since no front end shows a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
