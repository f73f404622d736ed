"""Running a classifier many times with dropout on. Its torch calls are intercepted, so the model never changes."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.records import Floats

ADDED_RATE = 0.35

Function = Callable[..., Any]
# For each kind of dropout, how many trailing dimensions share one draw.
_DROPOUTS: dict[Function, int] = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}
_LAYERS = (functional.linear, functional.conv2d)


class DropoutRunner:
    """A model without dropout gets some before its last layer.

    A pass drops the same neurons for every image, so an image's result does not depend on its batch.
    """

    def __init__(self, classifier: Classifier, sample: torch.Tensor) -> None:
        self._classifier = classifier

        def probed() -> _LayerProbe:
            with (probe := _LayerProbe()):
                classifier(next(classifier.form.batches(sample)))
            return probe

        probe = classifier.attempt(probed, sample)
        if not probe.has_dropout and probe.layers == 0:
            raise FailrankError(
                "shows no dropout, and no linear or convolutional layer to add it to", path=classifier.name
            )
        self._add_before = None if probe.has_dropout else probe.layers

    def probabilities(self, images: torch.Tensor, passes: int) -> Floats:
        """Shaped (passes, N, C). What comes before the first dropout is computed once."""
        (logits,) = self._classifier.rows(lambda batch: [self._logits(batch, passes)], images, mixed=True)
        return logits.transpose(0, 1).contiguous().softmax(dim=2).numpy()

    def _logits(self, images: torch.Tensor, passes: int) -> torch.Tensor:
        prefix: list[_Call] = []
        outputs = []
        for number in range(passes):
            try:
                outputs.append(self._run_pass(images, number, prefix))
            except _Diverged:  # As when the first pass filled a cache inside the model.
                prefix = []
                outputs.append(self._run_pass(images, number, prefix))
        return torch.stack(outputs, dim=1)

    def _run_pass(self, images: torch.Tensor, number: int, prefix: list["_Call"]) -> torch.Tensor:
        with _Pass(number, self._add_before, prefix):
            return self._classifier.forward(images)


class _Diverged(BaseException):
    """Not an Exception, so that no handler in the model takes it."""


def _rate(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> float:
    return float(kwargs.get("p", args[1] if args[1:] else 0.5)) if function in _DROPOUTS else 0.0


class _LayerProbe(TorchFunctionMode):
    layers = 0
    has_dropout = False

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.layers += function in _LAYERS
        self.has_dropout |= _rate(function, args, kwargs or {}) > 0
        return function(*args, **(kwargs or {}))


@dataclass
class _Call:
    """A torch call before the first dropout. Of a tensor, only a shell is held unless the model still uses it."""

    function: Function
    result: Any
    original: "weakref.ref[torch.Tensor] | None" = None


class _Pass(TorchFunctionMode):
    """Fills an empty `prefix` with the calls before the first dropout, or answers those calls from a full one."""

    def __init__(self, number: int, add_before: int | None, prefix: list[_Call]) -> None:
        self._random = torch.Generator().manual_seed(number)  # The CPU's, so that every device drops the same.
        self._add_before = add_before
        self._prefix = prefix
        self._recorded: list[_Call] | None = None if prefix else []
        self._to_replay = prefix[::-1]
        self._copies: dict[int, torch.Tensor] = {}
        self._layers = 0

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._layers += function in _LAYERS
        rate = _rate(function, args, kwargs)
        adding = function in _LAYERS and self._layers == self._add_before
        if self._to_replay:
            call = self._to_replay.pop()
            if call.function != function or rate > 0 or adding:
                raise _Diverged
            return self._copy(call.result)
        if rate > 0 or adding:
            self._end_recording()
            if adding:
                return function(self._drop(args[0], ADDED_RATE, 0), *args[1:], **kwargs)
            return self._drop(args[0], rate, _DROPOUTS[function])
        result = function(*args, **kwargs)
        if self._recorded is not None:
            self._recorded.append(_Call(function, result))
            if type(result) is torch.Tensor:
                with suppress(RuntimeError):  # Sparse and quantised tensors have no shell.
                    self._recorded[-1] = _Call(function, torch.empty_like(result, device="meta"), weakref.ref(result))
        return result

    def _end_recording(self) -> None:
        for call in self._recorded or ():
            if call.original and (alive := call.original()) is not None:
                call.result = alive
            self._prefix.append(_Call(call.function, self._copy(call.result)))
        self._recorded = None

    def _copy(self, result: Any) -> Any:
        """Later layers may write into what they are given. A tensor that several calls returned stays one tensor."""
        if type(result) in (tuple, list):
            return type(result)(map(self._copy, result))
        if type(result) is not torch.Tensor or result.is_meta:
            return result
        if id(result) not in self._copies:
            self._copies[id(result)] = result.clone()
        return self._copies[id(result)]

    def _drop(self, values: torch.Tensor, rate: float, shared: int) -> torch.Tensor:
        shape = [*values.shape[1 : values.ndim - shared], *[1] * shared]
        kept = torch.rand(shape, generator=self._random) >= rate
        return values * kept.to(values) / max(1 - rate, 1e-6)
