"""One step's gradients, on the best device: in bfloat16 where that works, and in parts where memory is short."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import nn

from failrank.devices import is_out_of_memory, training_precision
from failrank.models.placement import Fallback, Placed, device_of


class Diverged(ArithmeticError):
    pass


class Gradients:
    def __init__(
        self, network: Placed, parameters: Sequence[nn.Parameter], mixed: bool, resized: Callable[[int], None]
    ) -> None:
        """`resized` is told how many images the network takes at once, whenever memory changes that."""
        self._network = network
        self._parameters = parameters
        self._mixed = mixed
        self._resized = resized
        self._last_parts = 1
        self._in_full_precision = Fallback(when_out_of_memory=False)
        self._parts: dict[torch.device, int] = {}
        self._has_stepped = False

    def compute(self, inputs: torch.Tensor, targets: torch.Tensor) -> float:
        """Leaves the gradients of the batch's mean loss on the parameters, and returns that loss."""
        statistics = [buffer.clone() for buffer in self._network.buffers()]
        tries = 0

        def once(parts: int, mixed: bool) -> float:
            nonlocal tries
            if (tries := tries + 1) > 1:
                self._undo(statistics)
            return self._accumulate(inputs, targets, parts, mixed)

        def in_parts_that_fit() -> float:
            device = device_of(self._network)
            while True:
                parts = min(self._parts.get(device, 1), len(inputs))
                if parts != self._last_parts:
                    self._last_parts = parts
                    self._resized(len(inputs) // parts)
                try:
                    if not (self._mixed and training_precision(device)):
                        return once(parts, False)
                    note = f"{self._network.name} trains in full precision, as it fails in bfloat16"
                    return self._in_full_precision.run(partial(once, parts, True), partial(once, parts, False), note)
                except Exception as error:
                    if parts == len(inputs) or not is_out_of_memory(error):
                        raise
                    self._parts[device] = 2 * parts

        loss = self._network.on_best_device(in_parts_that_fit)
        self._has_stepped = True
        return loss

    def _accumulate(self, inputs: torch.Tensor, targets: torch.Tensor, parts: int, mixed: bool) -> float:
        device = device_of(self._network)
        total = 0.0
        # The optimiser's two moments come only after the first gradients, too late to make room for.
        room = [] if self._has_stepped else [torch.empty_like(weight) for weight in [*self._parameters] * 2]
        for some, wanted in zip(inputs.tensor_split(parts), targets.tensor_split(parts), strict=True):
            with torch.enable_grad():
                with torch.autocast(device.type, training_precision(device)) if mixed else nullcontext():
                    logits = self._network(some)
                loss = nn.functional.cross_entropy(logits, wanted) * (len(some) / len(inputs))
                if not math.isfinite(total := total + loss.item()):
                    raise Diverged("the loss is not finite")
                torch.autograd.backward(loss)
        del room
        return total

    def _undo(self, statistics: list[torch.Tensor]) -> None:
        """A try that failed has left some gradients, and moved batch norm's running statistics."""
        for weight in self._parameters:
            weight.grad = None
        with torch.no_grad():
            for buffer, before in zip(self._network.buffers(), statistics, strict=False):
                if buffer.shape == before.shape:
                    buffer.copy_(before)
