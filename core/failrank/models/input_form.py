"""The input that a model file declares: its size, layout, number type and batch size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from failrank.errors import FailrankError


@dataclass(frozen=True)
class InputForm:
    """None stands for what the model leaves open."""

    size: tuple[int, int] | None = None  # width and height
    fixed_size: bool = False
    grey: bool | None = None
    layout: Literal["NCHW", "NHWC", "NHW", "flat"] = "NCHW"
    dtype: torch.dtype | None = None
    least_batch: int = 1
    most_batch: int | None = None

    @classmethod
    def declared(cls, name: str, shape: Sequence[int | None], dtype: torch.dtype) -> "InputForm":
        if not dtype.is_floating_point and dtype != torch.uint8:
            raise FailrankError(f"takes {dtype} values, but images come as floats or as uint8", path=name)
        layout: Literal["NCHW", "NHWC", "NHW", "flat"]
        match shape:
            case [batch, 1 | 3 as channels, height, width]:
                layout = "NCHW"
            case [batch, height, width, 1 | 3 as channels]:
                layout = "NHWC"
            case [batch, None as channels, height, width]:
                layout = "NCHW"
            case [batch, height, width] if batch != 3 and width not in (1, 3):
                layout = "NHW"
                channels = 1
            case [batch, int(count)] if math.isqrt(count) ** 2 == count:
                layout = "flat"
                channels = 1
                height = math.isqrt(count)
                width = math.isqrt(count)
            case _:
                found = ", ".join(str(side or "any") for side in shape)
                raise FailrankError(f"takes an input shaped ({found}), not a batch of grey or RGB images", path=name)
        size = (width, height) if width and height else None
        return cls(
            size, size is not None, None if channels is None else channels == 1, layout, dtype, batch or 1, batch
        )

    def batches(self, images: torch.Tensor) -> Iterator[torch.Tensor]:
        """In sizes that the model takes. The last is filled up with copies, whose results the caller cuts off."""
        for batch in torch.split(images, self.most_batch) if self.most_batch else [images]:
            lacking = self.least_batch - len(batch)
            yield torch.cat([batch, batch[-1:].expand(lacking, -1, -1, -1)]) if lacking > 0 else batch

    def arrange(self, images: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """From normalised floats (N, channels, H, W)."""
        if self.layout == "NHWC":
            images = images.permute(0, 2, 3, 1).contiguous()
        elif self.layout != "NCHW":
            images = images[:, 0] if self.layout == "NHW" else images.flatten(1)
        return (images.round().clamp(0, 255) if dtype == torch.uint8 else images).to(dtype)
