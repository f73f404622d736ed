"""A module with what its source says about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import nn

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier, Prepare, resizing
from failrank.models.input_form import InputForm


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

    def classifier(
        self, size: tuple[int, int] | None, mean: Sequence[float] | None, std: Sequence[float] | None
    ) -> Classifier:
        """The arguments override its own preprocessing."""
        own_size = self.form.size
        if size and own_size and self.form.fixed_size and size != own_size:
            raise FailrankError(f"takes only {own_size[0]}×{own_size[1]} images; leave out --size", path=self.name)
        prepare = resizing(size) if size else self.prepare
        if prepare is None:
            raise FailrankError("needs an input size (--size)", path=self.name)
        std = std or self.std or [1 / 255 if self.form.dtype == torch.uint8 else 1.0]
        classes = list(self.labels) if self.labels else None
        return Classifier(self.name, self.module, prepare, mean or self.mean or [0.0], std, classes, self.form)
