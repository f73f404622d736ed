"""Fog and rain. Sizes are shares of the image, so a scene looks the same at any resolution."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

_FOG_COLOUR = (0.80, 0.82, 0.84)
_RAIN_COLOUR = (0.86, 0.89, 0.94)
_OCTAVES = (2, 4, 8, 16)
# From far to near: streaks in a square image at full density, their length and width, and their opacity.
_RAIN_LAYERS = ((260, 0.06, 0.003, 0.40), (90, 0.12, 0.005, 0.60), (22, 0.24, 0.008, 0.85))
_MIN_CANVAS = 192


def fog(images: torch.Tensor, density: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    """Koschmieder's law, with banks of fractal noise. The top of a picture is taken to be farther away."""
    height, width = images.shape[2:]
    randoms = [np.random.default_rng([seed, 1]) for seed in seeds]
    banks = torch.zeros(len(images), 1, height, width)
    for cells in _OCTAVES:
        shape = (1, cells + 1, math.ceil(cells * width / height / 1.5) + 1)  # Banks are wider than they are tall.
        noise = torch.tensor(np.array([random.uniform(-1, 1, shape) for random in randoms]), dtype=torch.float32)
        banks += functional.interpolate(noise, (height, width), mode="bicubic", align_corners=True) / cells
    depth = torch.linspace(1.25, 0.7, height).view(-1, 1) * (1 + 0.75 * banks).clamp_min(0.15)
    clear = torch.exp(-density.view(-1, 1, 1, 1) * depth)
    return images * clear + _colour(_FOG_COLOUR) * (1 - clear)


def rain(images: torch.Tensor, density: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    """Overcast light, and wind-slanted streaks at three distances."""
    height, width = images.shape[2:]
    layers = [_streaks(height, width, heaviness, seed) for heaviness, seed in zip(density.tolist(), seeds, strict=True)]
    streaks = torch.from_numpy(np.array(layers))[:, None] / 255
    heavy = density.view(-1, 1, 1, 1)
    dull = torch.lerp(images, images.mean(dim=1, keepdim=True), 0.3 * heavy) * (1 - 0.35 * heavy) + 0.06 * heavy
    return torch.lerp(dull, _colour(_RAIN_COLOUR), streaks)


def _streaks(height: int, width: int, density: float, seed: int) -> np.ndarray:
    # Drawn larger and reduced, which smooths the lines.
    random = np.random.default_rng([seed, 2])
    zoom = max(math.ceil(_MIN_CANVAS / min(height, width)), 2)
    canvas = np.zeros((height * zoom, width * zoom), dtype=np.uint8)
    wind = random.uniform(-0.35, 0.35)
    side = min(canvas.shape)
    ends = np.array(canvas.shape)
    for full_count, length, thickness, opacity in _RAIN_LAYERS:
        count = math.ceil(full_count * density * max(canvas.shape) / side)
        row, column, stretch, shade = random.uniform(size=(4, count, 1, 1))
        along = np.linspace(-1, 1, math.ceil(1.4 * side * length) + 1)[:, None] * side * length * (0.3 + 0.4 * stretch)
        slant = wind + random.normal(0, 0.03, (count, 1, 1))
        across = np.arange(max(round(side * thickness), 1))
        rows = (row * ends[0] + along * np.cos(slant)).astype(int) % ends[0]
        columns = (column * ends[1] + along * np.sin(slant) + across).astype(int) % ends[1]
        canvas[rows, columns] = 255 * opacity * (0.4 + 0.6 * shade)
    return np.asarray(Image.fromarray(canvas).reduce(zoom))


def _colour(values: Sequence[float]) -> torch.Tensor:
    return torch.tensor(values).view(3, 1, 1)
