"""A module with what its source says about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from PIL import Image
from torch import nn

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.models.description import size_text
from failrank.models.input_form import InputForm
from failrank.models.resizing import Prepare, Resizing, reverses_channels


@dataclass(frozen=True)
class Loaded:
    """`prepare`, `mean` and `std` are its own preprocessing, if it has any."""

    name: str
    module: nn.Module
    prepare: Prepare | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    labels: Sequence[str] | None = None
    form: InputForm = field(default_factory=InputForm)
    crop: float | None = None  # of a file that has no `prepare`
    outputs: str | None = None
    multi_label: bool = False

    @property
    def bgr(self) -> bool:
        return self.prepare is not None and reverses_channels(self.prepare)

    def classifier(
        self,
        size: tuple[int, int] | Resizing | None,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
        bgr: bool | None = None,
    ) -> Classifier:
        """The arguments override its own preprocessing. `size` takes the place of all of `prepare`."""
        resizing = Resizing(size) if isinstance(size, tuple) else size
        own_size = self.form.size
        if resizing and own_size and self.form.fixed_size and resizing.size != own_size:
            raise FailrankError(f"takes only {size_text(*own_size)} images; leave out --size", path=self.name)
        prepare = resizing or self.prepare
        if prepare is None:
            raise FailrankError("needs an input size (--size)", path=self.name)
        std = std or self.std or [1 / 255 if self.form.dtype == torch.uint8 else 1.0]
        if resizing is None and self.bgr:  # Stress tests and pages need RGB, so the classifier does the reversing.
            prepare = partial(_reversed, prepare)
            bgr = bgr is not False
        classes = list(self.labels) if self.labels else None
        if classes and len(classes) == 1:
            classes = [f"not {classes[0]}", *classes]
        mean = mean or self.mean or [0.0]
        return Classifier(self.name, self.module, prepare, mean, std, classes, self.form, bool(bgr))


def _reversed(prepare: Prepare, image: Image.Image) -> torch.Tensor:
    return prepare(image).flip(0)
