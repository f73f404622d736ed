"""The one wrapper that every classifier sits behind."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.models.input_form import InputForm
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


def split_normalisation(process: Prepare) -> tuple[Prepare, list[float], list[float]]:
    """A library's whole preprocessing as the part that ends in [0, 1], and the mean and std that follow."""
    # Libraries spell their normalisation in many ways; what they do to black and white tells it.
    black, white = (process(Image.new("RGB", (64, 64), shade)) for shade in ("black", "white"))
    centre = (slice(None), black.shape[1] // 2, black.shape[2] // 2)
    spread = 1 / (white[centre] - black[centre])
    mean, std = (-black[centre] * spread).tolist(), spread.tolist()
    scale, shift = per_channel(std), per_channel(mean)
    return lambda image: process(image) * scale + shift, mean, std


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
        form: InputForm | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.module = module
        self.prepare = prepare
        self.classes = classes
        self.form = form or InputForm()
        self.mean = per_channel(mean)
        self.std = per_channel(std)
        self.grey = bool(self.form.grey)
        self._gives_probabilities = False

    def probe(self, images: Sequence[Image.Image]) -> int:
        """Learn from a few real images what the module takes and gives. Returns its number of classes."""
        batch = torch.stack([self.prepare(image) for image in images])
        try:
            outputs = self.run(self._outputs, batch)
        except FailrankError as colour_error:
            if self.form.grey is not None:
                raise
            self.grey = True
            try:
                outputs = self.run(self._outputs, batch)
            except FailrankError:
                raise colour_error from None
        rounding = max(1e-4, torch.finfo(outputs.dtype).eps * 2) if outputs.is_floating_point() else 0
        sums_to_one = torch.allclose(outputs.float().sum(dim=1), torch.ones(len(outputs)), atol=rounding)
        self._gives_probabilities = sums_to_one and bool((outputs >= 0).all())
        return int(outputs.shape[1])

    def normalised_by(self, mean: Sequence[float], std: Sequence[float]) -> "Classifier":
        """Another wrapper around the same module."""
        other = copy.copy(self)
        other.mean, other.std = per_channel(mean), per_channel(std)
        return other

    def seen(self, images: torch.Tensor) -> torch.Tensor:
        """What the module gets, before normalisation: (N, 3, H, W), or (N, 1, H, W) if it takes greyscale."""
        return (images * per_channel(_LUMA)).sum(dim=1, keepdim=True) if self.grey else images

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        outputs = self._outputs(images).float()
        return outputs.clamp_min(1e-30).log() if self._gives_probabilities else outputs

    def predict(self, images: torch.Tensor) -> tuple[Floats, Floats]:
        """Probabilities (N, C), and features (N, D): the last linear layer's input, or else the logits."""
        parts = [self.logits_and_features(batch) for batch in self.form.batches(images)]
        logits = torch.cat([logits for logits, _ in parts])
        features = torch.cat([(logits if features is None else features).flatten(1) for logits, features in parts])
        return logits[: len(images)].softmax(dim=1).numpy(), features[: len(images)].float().cpu().numpy()

    def logits_and_features(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """For one of `form.batches`. A module that shows no linear layer has no features."""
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
        return logits, layer_inputs[0] if layer_inputs and len(layer_inputs[0]) == len(images) else None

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
        if self.form.most_batch is None and self.form.least_batch <= len(images):
            return self._batch_outputs(images)
        return torch.cat([self._batch_outputs(batch) for batch in self.form.batches(images)])[: len(images)]

    def _batch_outputs(self, images: torch.Tensor) -> torch.Tensor:
        channels = 1 if self.grey else 3
        images = (self.seen(images) - self.mean[:channels]) / self.std[:channels]
        weight = next((weight for weight in self.module.parameters() if weight.is_floating_point()), images)
        inputs = self.form.arrange(images, self.form.dtype or weight.dtype)
        outputs = _class_scores(self.module(inputs.to(weight.device)))
        if not isinstance(outputs, torch.Tensor) or outputs.ndim != 2 or outputs.shape[1] < 2:
            found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, torch.Tensor) else type(outputs).__name__
            raise FailrankError(f"{self.name}: must return scores shaped (images, two or more classes), not {found}")
        return outputs.cpu()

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


def copy_of(classifier: Classifier) -> Classifier:
    # Weight normalisation leaves computed tensors on its layers, which `deepcopy` refuses.
    held = (value for layer in classifier.modules() for value in vars(layer).values())
    computed = {id(value): value.detach() for value in held if isinstance(value, torch.Tensor) and not value.is_leaf}
    try:
        with torch.no_grad():  # Or TorchScript's copies would hang on the originals.
            return copy.deepcopy(classifier, computed)
    except Exception as error:
        raise FailrankError(f"{classifier.name}: cannot be copied for training: {cause_of(error)}") from error


def _class_scores(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        return outputs.get("logits", outputs)
    return outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs
