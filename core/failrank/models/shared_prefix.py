"""Running a model many times on one batch, with the torch calls that all the passes share computed once."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from failrank.models.classifier import Classifier

Function = Callable[..., Any]
LAYERS = (functional.linear, functional.conv2d)


class _Diverged(BaseException):
    """Not an Exception, so that no handler in the model takes it."""


@dataclass
class _Call:
    """A torch call of the prefix. Of a tensor, only a shell is held unless the model still uses it."""

    function: Function
    result: Any
    original: "weakref.ref[torch.Tensor] | None" = None


class Pass(TorchFunctionMode):
    """One run of a model, in which a subclass replaces some calls. The prefix is the calls before the first of them."""

    def replacement(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Callable[[], Any] | None:
        """Return what to run in this call's place, if anything. `layers` has counted the call."""
        raise NotImplementedError

    def run(self, classifier: Classifier, images: torch.Tensor, prefix: list[_Call]) -> torch.Tensor:
        """Return the logits. It fills an empty `prefix`, or answers the first calls from a full one."""
        self.layers = 0
        self._prefix = prefix
        self._recorded: list[_Call] | None = None if prefix else []
        self._to_replay = prefix[::-1]
        self._copies: dict[int, torch.Tensor] = {}
        try:
            with self:
                return classifier.forward(images)
        except _Diverged:  # As when the first pass filled a cache inside the model.
            prefix.clear()
            return self.run(classifier, images, prefix)
        finally:
            self._copies = {}

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.layers += function in LAYERS
        replacement = self.replacement(function, args, kwargs)
        if self._to_replay:
            call = self._to_replay.pop()
            if call.function != function or replacement:
                raise _Diverged
            return self._copy(call.result)
        if replacement:
            self._end_recording()
            return replacement()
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


def run_passes(classifier: Classifier, images: torch.Tensor, passes: Iterable[Pass]) -> Iterator[torch.Tensor]:
    """Yield each pass's logits for one batch that the model takes."""
    prefix: list[_Call] = []
    return (each.run(classifier, images, prefix) for each in passes)
