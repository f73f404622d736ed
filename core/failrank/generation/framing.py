"""Saving a model's input as an image that its preprocessing turns back into that input."""

import numpy as np
import torch
from PIL import Image

from failrank.models.resizing import Prepare, Resizing

# Usual preprocessing keeps seven eighths of a side or more.
_WIDEST_MARGIN = 0.25


class Frame:
    """Where preprocessing crops, a bare input would be cropped again. So it gets the border that the crop removes."""

    def __init__(self, prepare: Prepare, height: int, width: int) -> None:
        if isinstance(prepare, Resizing):
            wide, high = prepare.uncropped
            left, top = prepare.corner(prepare.uncropped)
            self.borders = [(top, high - height - top), (left, wide - width - left)]
            return
        noise = torch.rand(3, height, width, generator=torch.Generator().manual_seed(0)).mul(255).round() / 255
        for margin in range(int(_WIDEST_MARGIN * max(height, width)) + 1):
            for before in {margin // 2, (margin + 1) // 2}:
                self.borders = [(before, margin - before)] * 2
                back = prepare(self.around(noise))
                if back.shape == noise.shape and torch.allclose(back, noise, atol=0.4 / 255):
                    return
        self.borders = [(0, 0)] * 2

    @property
    def border(self) -> list[int]:
        """Before and after on both axes, or where those differ: top, bottom, left and right."""
        down, across = self.borders
        return [*down] if down == across else [*down, *across]

    def around(self, image: torch.Tensor) -> Image.Image:
        pixels = (image * 255).round().clamp(0, 255).byte().permute(1, 2, 0).numpy()
        return Image.fromarray(np.pad(pixels, [*self.borders, (0, 0)], mode="edge"))
