"""Running a classifier many times with dropout on. Its torch calls are intercepted, so the model never changes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.models.shared_prefix import LAYERS, Function, Pass, run_passes
from failrank.records import Floats

ADDED_RATE = 0.35

# For each kind of dropout, how many trailing dimensions share one draw.
_DROPOUTS: dict[Function, int] = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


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
        each = (_DropoutPass(number, self._add_before) for number in range(passes))
        return torch.stack(list(run_passes(self._classifier, images, each)), dim=1)


def _rate(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> float:
    return float(kwargs.get("p", args[1] if args[1:] else 0.5)) if function in _DROPOUTS else 0.0


class _LayerProbe(TorchFunctionMode):
    layers = 0
    has_dropout = False

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.layers += function in LAYERS
        self.has_dropout |= _rate(function, args, kwargs or {}) > 0
        return function(*args, **(kwargs or {}))


class _DropoutPass(Pass):
    def __init__(self, number: int, add_before: int | None) -> None:
        self._random = torch.Generator().manual_seed(number)  # The CPU's, so that every device drops the same.
        self._add_before = add_before

    def replacement(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Callable[[], Any] | None:
        if function in LAYERS and self.layers == self._add_before:
            return lambda: function(self._drop(args[0], ADDED_RATE, 0), *args[1:], **kwargs)
        if (rate := _rate(function, args, kwargs)) > 0:
            return lambda: self._drop(args[0], rate, _DROPOUTS[function])
        return None

    def _drop(self, values: torch.Tensor, rate: float, shared: int) -> torch.Tensor:
        shape = [*values.shape[1 : values.ndim - shared], *[1] * shared]
        kept = torch.rand(shape, generator=self._random) >= rate
        return values * kept.to(values) / max(1 - rate, 1e-6)
