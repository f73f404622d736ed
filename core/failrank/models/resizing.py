"""Bringing an image to a model's input size, and measuring how a library's preprocessing does that."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

# An RGB image to floats in [0, 1], shaped (3, H, W).
Prepare = Callable[[Image.Image], torch.Tensor]

_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.NEAREST)


@dataclass(frozen=True)
class Resizing:
    """With `crop`, an image is scaled until it covers `size / crop`, and the centre is kept."""

    size: tuple[int, int]  # width and height
    resample: int = Image.Resampling.BILINEAR
    crop: float | None = None
    stretch: bool = False  # to just that size before the crop, whatever the image's shape

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return torch.from_numpy(self.pixels(image).copy()).permute(2, 0, 1) / 255

    def pixels(self, image: Image.Image) -> NDArray[np.uint8]:
        """They are shaped (H, W, 3), and read-only."""
        resized = image if self.keeps(image) else self._resized(image)
        return np.frombuffer(resized.tobytes(), np.uint8).reshape(resized.height, resized.width, -1)

    def keeps(self, image: Image.Image) -> bool:
        """Whether it leaves the image as it is."""
        return image.size == self.size and not self.crop

    def _resized(self, image: Image.Image) -> Image.Image:
        scaled = self.uncropped
        if self.crop and not self.stretch:
            wide, high = scaled
            scaled = max(wide, high * image.width // image.height), max(high, wide * image.height // image.width)
        left, top = self.corner(scaled)
        # Only what is kept is computed, or a long strip would fill the memory.
        edges = (left, top, left + self.size[0], top + self.size[1])
        x0, y0, x1, y1 = (edge * own / new for edge, own, new in zip(edges, image.size * 2, scaled * 2, strict=True))
        return image.resize(self.size, self.resample, (x0, y0, x1, y1))

    @property
    def uncropped(self) -> tuple[int, int]:
        """An image of this size is only cropped."""
        width, height = (int(side / (self.crop or 1) + 1e-6) for side in self.size)
        return width, height

    def corner(self, scaled: tuple[int, int]) -> tuple[int, int]:
        """Where the crop starts in an image of that size, rounded as torchvision does."""
        return round((scaled[0] - self.size[0]) / 2), round((scaled[1] - self.size[1]) / 2)


def input_size(prepare: Prepare, shape: tuple[int, int] = (64, 64)) -> tuple[int, int]:
    _, height, width = prepare(Image.new("RGB", shape)).shape
    return width, height


def reverses_channels(prepare: Prepare) -> bool:
    red, _, blue = prepare(Image.new("RGB", (64, 64), "red")).mean(dim=(1, 2))
    return bool(blue > red + 0.1)


def measured(prepare: Prepare) -> Resizing | None:
    """Libraries spell their crop and filter in many ways; what they do to ramps and noise tells both.

    The result is None for one that pads.
    """
    size = input_size(prepare)
    side = 2 * max(size)
    if prepare(Image.new("RGB", (2 * side, side), "white")).min() < 0.99:
        return None
    ramp = Image.linear_gradient("L")
    down = _share_kept(prepare(ramp.resize((2 * side, side)).convert("RGB"))[0].mean(dim=1))
    turned = ramp.transpose(Image.Transpose.TRANSPOSE)
    across = _share_kept(prepare(turned.resize((2 * side, side)).convert("RGB"))[0].mean(dim=0))
    crop = min(size[1] / round(size[1] / down), 1)
    stretch = across > 0.75 * down
    found = Resizing(size, crop=None if stretch and crop == 1 else crop, stretch=stretch and crop < 1)
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(side + 7, side + 7, 3), dtype=np.uint8))
    contrast = prepare(noise).std()
    return min(
        (replace(found, resample=int(each)) for each in _FILTERS), key=lambda it: abs(it(noise).std() - contrast)
    )


def _share_kept(ramp: torch.Tensor) -> float:
    """`ramp` is what is left of one that ran from black to white."""
    slope = np.polyfit(np.arange(len(ramp)), ramp.numpy(), 1)[0]
    return float(slope * len(ramp) * 255 / 256)
