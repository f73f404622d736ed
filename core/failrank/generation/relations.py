"""Metamorphic relations: a change of the input, and what is then expected of the output."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from PIL import Image

from failrank.errors import FailrankError, cause_of
from failrank.generation.plan import MAX_SEED, SEVERITIES, TRANSFORMATIONS
from failrank.generation.transformations import Step, as_saved, transformed
from failrank.models.classifier import class_scores
from failrank.records import Floats, Mask, check_whole
from failrank.training.loop import seeded

Transform = Callable[[torch.Tensor], torch.Tensor]
# The outputs before and after, and the targets if there are any, to where the relation holds.
Expectation = Callable[[Floats, Floats, Floats | None], Any]

# Nearer values are clipped, as after adding noise. These come from another scale.
_FAR_OUT_OF_RANGE = 8


def transformation(name: str, severity: int = 3) -> Transform:
    """Return one of the nine image transformations of DeepTest (Tian et al., ICSE 2018), for a `Relation`.

    The function draws each image's direction and weather pattern from torch's generator, which `Relation.check` seeds.

    Args:
        name: "brightness", "contrast", "translation", "scale", "shear", "rotation", "blur", "fog" or "rain".
        severity: A whole number from 1, the mildest, to 5. The scale is failrank's own.

    Returns:
        A function from floats in [0, 1], shaped (N, 3, H, W) or (N, 1, H, W), to a tensor of the same shape that is
        rounded to the 256 levels of an image file.

    Raises:
        FailrankError: The name is not one of the nine, or the severity is out of range.
    """
    if name not in TRANSFORMATIONS:
        raise FailrankError(f"transformation: choose from {', '.join(TRANSFORMATIONS)}, not {name!r}")
    check_whole("severity", severity, min(SEVERITIES), max(SEVERITIES))
    return partial(_transform, name, int(severity))


def _transform(name: str, severity: int, images: torch.Tensor) -> torch.Tensor:
    batch = _as_batch(images)
    chains = [[Step(name, severity, seed)] for seed in torch.randint(2**31, (len(batch),)).tolist()]
    changed = transformed(batch.expand(-1, 3, -1, -1), chains)
    changed = changed if batch.shape[1] == 3 else as_saved(changed.mean(dim=1, keepdim=True))
    return changed.to(images.device) if isinstance(images, torch.Tensor) else changed


def same_class(before: Floats, after: Floats, targets: Floats | None = None) -> Mask:
    """Expect that the highest score stays with the same class. This is a `Relation`'s default.

    Args:
        before: The class scores for the unchanged images, shaped (N, C). Logits and probabilities both serve.
        after: The scores for the transformed images, shaped likewise.
        targets: These are ignored, so the images need no labels.

    Returns:
        N booleans, true where the relation holds. An image with a NaN among its scores in `after` violates it.

    Raises:
        FailrankError: `before` does not have a score for each of two or more classes.
    """
    if before.ndim != 2 or before.shape[1] < 2:
        raise FailrankError(
            f"same_class: needs a score for each class, not outputs shaped {before.shape}; see within_mse"
        )
    return np.asarray((before.argmax(axis=1) == after.argmax(axis=1)) & ~np.isnan(after).any(axis=1))


def within_mse(factor: float = 5.0, mse: float | None = None) -> Expectation:
    """Return the expectation for regression of DeepTest (Tian et al., ICSE 2018), for a `Relation`.

    It holds for an image where (target - output after)² ≤ `factor` × `mse`. For a model with several outputs, the
    left side is the mean over them. An image can break the bound even when it is unchanged.

    Args:
        factor: The paper's λ. A larger one tolerates more error.
        mse: By default this is the model's own mean squared error on the unchanged images. Give one to hold several
            models to the same bound.

    Returns:
        A function of the outputs before, the outputs after and the targets, which gives one boolean for each image.
        It raises FailrankError unless there is one finite target for each output.

    Raises:
        FailrankError: `factor` or `mse` is negative, or is not a finite number.
    """
    for name, value in (("factor", factor), ("mse", 1 if mse is None else mse)):
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise FailrankError(f"{name}: must be a number, zero or more, not {value!r}")

    def holds(before: Floats, after: Floats, targets: Floats | None) -> Mask:
        if targets is None or targets.size != before.size or not np.isfinite(targets).all():
            raise FailrankError(f"within_mse: needs finite targets shaped like the outputs, {before.shape}")
        old, new = (
            np.square(each - targets.reshape(each.shape)).reshape(len(each), -1).mean(axis=1)
            for each in (before, after)
        )
        return np.asarray(new <= factor * (old.mean() if mse is None else mse))

    return holds


@dataclass(frozen=True)
class RelationResult:
    """`Relation.check` returns this. Each array has one entry for each image, in the order given.

    Attributes:
        violated: N booleans, true where the expectation does not hold.
        before: The model's outputs for the unchanged images.
        after: Its outputs for the transformed images.
        images: The transformed images as the model got them, rounded to the 256 levels of an image file.
    """

    violated: Mask
    before: Floats
    after: Floats
    images: torch.Tensor

    @property
    def rate(self) -> float:
        """The share of images that violate the relation, from 0 to 1."""
        return float(self.violated.mean())


@dataclass(frozen=True)
class Relation:
    """A metamorphic relation pairs a change of the input with what is then expected of the output.

    It tests a model where the right output for a changed image is not known, as DeepTest (Tian et al., ICSE 2018)
    does for steering models. It needs no project.

    Args:
        transform: A function that takes and gives a tensor of floats in [0, 1], shaped (N, 3, H, W), or (N, 1, H, W)
            for greyscale images. Values a little outside that range are clipped. `transformation` makes such functions.
        expect: A function of three NumPy arrays: the outputs before, the outputs after, and the targets or None. It
            gives one boolean for each image, true where the relation holds. See `same_class` and `within_mse`.

    Raises:
        FailrankError: `transform` or `expect` cannot be called.

    Example:
        >>> result = Relation(transformation("fog", severity=3)).check(classifier, images)
        >>> failures = result.images[result.violated]
    """

    transform: Transform
    expect: Expectation = same_class

    def __post_init__(self) -> None:
        for name in ("transform", "expect"):
            if not callable(getattr(self, name)):
                raise FailrankError(f"{name}: must be a function, not {getattr(self, name)!r}")

    def check(self, model: Any, images: Any, targets: Any = None, *, seed: int = 0, batch: int = 64) -> RelationResult:
        """Run a model on images before and after the transformation, and find where the relation is violated.

        Args:
            model: A torch module, or a function of a tensor of images. It gets floats in [0, 1], so it must do its
                own normalising. A module runs in evaluation mode, and is then put back as it was.
            images: Floats in [0, 1], shaped (N, 3, H, W) or (N, 1, H, W), or a list of PIL images of one size.
            targets: The true outputs, if `expect` needs them, as `within_mse` does.
            seed: It seeds torch's generator while the transformation and the model run.
            batch: How many images are transformed, and given to the model, at once.

        Returns:
            The violations, the outputs before and after, and the transformed images.

        Raises:
            FailrankError: An argument is not as described; the model computes NaN for an unchanged image; or the
                model, `transform` or `expect` raises an error or returns the wrong shape.
        """
        check_whole("seed", seed, 0, MAX_SEED)
        check_whole("batch", batch, 1)
        sources = _as_batch(images)
        with seeded(int(seed)):
            changed = torch.cat([self._changed(part) for part in torch.split(sources, batch)])
            before, after = (_outputs(model, each, batch) for each in (sources, changed))
        if np.isnan(before).any():
            raise FailrankError("model: computed NaN for an unchanged image")
        wanted = None if targets is None else _as_numbers("targets", targets)
        holds = np.asarray(_called("expect", self.expect, before, after, wanted))
        if holds.dtype != bool or holds.size != len(sources):
            raise FailrankError(
                f"expect: must give True or False for each image, not {holds.dtype} shaped {holds.shape}"
            )
        return RelationResult(~holds.reshape(-1), before, after, changed)

    def _changed(self, images: torch.Tensor) -> torch.Tensor:
        changed: object = _called("transform", self.transform, images.clone())
        if not (isinstance(changed, torch.Tensor) and changed.ndim == 4 and len(changed) == len(images)):
            raise FailrankError("transform: must give a tensor with one image for each that it takes")
        if not changed.abs().max() <= _FAR_OUT_OF_RANGE:
            raise FailrankError("transform: must give floats in about [0, 1]")
        return as_saved(changed.detach().cpu().float())


def _called(name: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except FailrankError:
        raise
    except Exception as error:  # The user's code is running, and can raise anything.
        raise FailrankError(f"{name}: fails: {cause_of(error)}") from error


def _as_batch(images: Any) -> torch.Tensor:
    if isinstance(images, Sequence) and images and all(isinstance(image, Image.Image) for image in images):
        if len({image.size for image in images}) > 1:
            raise FailrankError("images: must all have one size")
        mode = "L" if all(image.mode == "L" for image in images) else "RGB"
        pixels = torch.from_numpy(np.stack([np.atleast_3d(image.convert(mode)) for image in images]))
        return pixels.permute(0, 3, 1, 2).contiguous() / 255
    batch = torch.tensor(_as_numbers("images", images), dtype=torch.float32)
    if batch.ndim != 4 or batch.shape[1] not in (1, 3) or batch.numel() == 0:
        raise FailrankError(f"images: must be shaped (N, 3, H, W) or (N, 1, H, W), not {tuple(batch.shape)}")
    if not (batch.min() >= -1e-4 and batch.max() <= 1 + 1e-4):
        raise FailrankError("images: must be floats in [0, 1]; normalise them inside the model")
    return batch


def _as_numbers(name: str, values: Any) -> Floats:
    try:
        array = np.asarray(values.detach().cpu().float() if isinstance(values, torch.Tensor) else values)
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise FailrankError(f"{name}: must be an array of numbers: {cause_of(error)}") from error


def _outputs(model: Any, images: torch.Tensor, batch: int) -> Floats:
    if not callable(model):
        raise FailrankError(f"model: must be a torch module or a function, not {type(model).__name__}")
    is_module = isinstance(model, torch.nn.Module)
    training = [layer for layer in model.modules() if layer.training] if is_module else []
    like = (
        next((weight for weight in model.parameters() if weight.is_floating_point()), images) if is_module else images
    )
    try:
        for layer in training:
            layer.training = False
        with torch.no_grad():
            parts = (part.to(like, copy=True) for part in torch.split(images, batch))
            outputs = np.concatenate(
                [np.atleast_1d(_as_numbers("model", _scores(_called("model", model, part)))) for part in parts]
            )
    finally:
        for layer in training:
            layer.training = True
    if len(outputs) != len(images):
        raise FailrankError(f"model: gave {len(outputs):,} outputs for {len(images):,} images")
    return outputs


def _scores(outputs: Any) -> Any:
    return outputs if isinstance(outputs, list) else class_scores(outputs)
