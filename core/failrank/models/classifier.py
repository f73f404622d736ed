"""The one wrapper that every classifier sits behind."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.records import Floats

# An RGB image to floats in [0, 1], shaped (3, H, W).
Prepare = Callable[[Image.Image], torch.Tensor]

_LUMA = (0.299, 0.587, 0.114)


def resizing(size: tuple[int, int], resample: Image.Resampling = Image.Resampling.BILINEAR) -> Prepare:
    """Resize the whole image to (width, height), with no crop."""
    return partial(_resize, size=size, resample=resample)


def _resize(image: Image.Image, size: tuple[int, int], resample: Image.Resampling) -> torch.Tensor:
    return torch.from_numpy(np.array(image.resize(size, resample))).permute(2, 0, 1) / 255


def per_channel(values: Sequence[float]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)


class Classifier(nn.Module):
    """RGB floats in [0, 1] go in, shaped (N, 3, H, W); logits come out. Normalisation happens inside."""

    def __init__(
        self,
        name: str,
        module: nn.Module,
        prepare: Prepare,
        mean: Sequence[float],
        std: Sequence[float],
        classes: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.module = module
        self.prepare = prepare
        self.classes = classes
        self._mean = per_channel(mean)
        self._std = per_channel(std)
        self._grey = False
        self._gives_probabilities = False

    def probe(self, images: Sequence[Image.Image]) -> int:
        """Learn from a few real images what the module takes and gives. Returns its number of classes."""
        batch = torch.stack([self.prepare(image) for image in images])
        try:
            outputs = self.run(self._outputs, batch)
        except FailrankError as colour_error:
            self._grey = True
            try:
                outputs = self.run(self._outputs, batch)
            except FailrankError:
                raise colour_error from None
        sums_to_one = torch.allclose(outputs.sum(dim=1), torch.ones(len(outputs)), atol=1e-4)
        self._gives_probabilities = sums_to_one and bool((outputs >= 0).all())
        return int(outputs.shape[1])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        outputs = self._outputs(images)
        return outputs.clamp_min(1e-30).log() if self._gives_probabilities else outputs

    def predict(self, images: torch.Tensor) -> tuple[Floats, Floats]:
        """Probabilities (N, C), and features (N, D): the last linear layer's input, or else the logits."""
        layer_inputs: list[torch.Tensor] = []

        def keep(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            layer_inputs[:] = inputs[:1]

        layers = [layer for layer in self.module.modules() if isinstance(layer, nn.Linear)]
        hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
        try:
            logits = self.run(self, images)
        finally:
            for hook in hooks:
                hook.remove()
        features = layer_inputs[0] if layer_inputs and len(layer_inputs[0]) == len(images) else logits
        # Copied, because a view would keep the whole batch's activations alive.
        return logits.softmax(dim=1).numpy(), features.flatten(1).float().cpu().numpy().copy()

    def takes_channels_last(self, images: torch.Tensor) -> bool:
        """Convolutions are much faster on that memory layout, but a module that calls `view` may fail on it."""

        def there_and_back(batch: torch.Tensor) -> torch.Tensor:
            with torch.enable_grad():
                batch = batch.clone(memory_format=torch.channels_last).requires_grad_()
                return torch.autograd.grad(self(batch).sum(), batch)[0]

        try:
            self.run(there_and_back, images)
        except FailrankError:
            return False
        return True

    def _outputs(self, images: torch.Tensor) -> torch.Tensor:
        mean, std = self._mean, self._std
        if self._grey:
            images = (images * per_channel(_LUMA)).sum(dim=1, keepdim=True)
            mean, std = mean[:1], std[:1]
        images = (images - mean) / std
        weight = next((weight for weight in self.module.parameters() if weight.is_floating_point()), images)
        outputs = _class_scores(self.module(images.to(weight.device, weight.dtype)))
        if not isinstance(outputs, torch.Tensor) or outputs.ndim != 2 or outputs.shape[1] < 2:
            found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, torch.Tensor) else type(outputs).__name__
            raise FailrankError(f"{self.name}: must return scores shaped (images, two or more classes), not {found}")
        return outputs.float().cpu()

    def run(self, step: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> torch.Tensor:
        """Call `step` in eval mode and without gradients."""
        # The module may be the caller's own, so its training flags are put back.
        modes = {layer: layer.training for layer in self.module.modules()}
        for layer in modes:
            layer.training = False
        try:
            with torch.no_grad():
                return step(images)
        except FailrankError:
            raise
        except Exception as error:
            size = f"{images.shape[3]}×{images.shape[2]}"
            raise FailrankError(f"{self.name}: fails on {size} images (see --size): {cause_of(error)}") from error
        finally:
            for layer, training in modes.items():
                layer.training = training


def _class_scores(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        return outputs.get("logits", outputs)
    return outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs
