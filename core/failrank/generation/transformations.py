"""DeepTest's nine transformations (Tian et al., ICSE 2018) and DeepHunter's two noises, at five severities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from kornia import enhance, filters
from kornia.geometry import transform

from failrank.generation.plan import SEVERITIES
from failrank.generation.weather import fog, rain
from failrank.results import TransformationStep

# Images (N, 3, H, W), with an amount and a seed for each.
Change = Callable[[torch.Tensor, torch.Tensor, Sequence[int]], torch.Tensor]

_BLUR_STEP = 0.25
_BLUR_SIDE = 32


@dataclass(frozen=True)
class Step:
    """One transformation of one image. The seed chooses its direction, and the weather's pattern."""

    name: str
    severity: int
    seed: int

    @property
    def amount(self) -> float:
        _, amount_at, both_ways = _KINDS[self.name]
        return round(amount_at(-self.severity if both_ways and self.seed % 2 else self.severity), 4)

    def as_json(self) -> TransformationStep:
        return {"name": self.name, "severity": self.severity, "amount": self.amount, "seed": self.seed}


def as_saved(images: torch.Tensor) -> torch.Tensor:
    """Rounded to the 256 levels of an image file."""
    return (images.clamp(0, 1) * 255).round() / 255


def transformed(images: torch.Tensor, chains: Sequence[Sequence[Step]]) -> torch.Tensor:
    """Each image after its own chain of steps."""
    images = images.clone()
    for depth in range(max(map(len, chains), default=0)):
        steps = {place: chain[depth] for place, chain in enumerate(chains) if depth < len(chain)}
        for name in {step.name for step in steps.values()}:
            places = [place for place, step in steps.items() if step.name == name]
            amounts = torch.tensor([steps[p].amount for p in places])
            seeds = [steps[p].seed for p in places]
            images[places] = as_saved(_KINDS[name][0](images[places], amounts, seeds))
    return images


def _brightness(images: torch.Tensor, added: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    return enhance.adjust_brightness(images, added)


def _contrast(images: torch.Tensor, factor: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    return enhance.adjust_contrast_with_mean_subtraction(images, factor)


def _translation(images: torch.Tensor, share: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    heading = torch.tensor([np.random.default_rng(seed).uniform(0, 2 * math.pi) for seed in seeds])
    shift = torch.stack([heading.cos() * images.shape[3], heading.sin() * images.shape[2]], dim=1)
    return transform.translate(images, shift * share[:, None], padding_mode="border")


def _scale(images: torch.Tensor, factor: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    return transform.scale(images, factor[:, None].expand(-1, 2), padding_mode="border")


def _shear(images: torch.Tensor, slope: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    """About the middle row: kornia's `shear` holds the top one still, and so pushes the subject aside."""
    matrices = torch.eye(2, 3).repeat(len(images), 1, 1)
    matrices[:, 0, 1] = slope
    matrices[:, 0, 2] = -slope * (images.shape[2] - 1) / 2
    return transform.affine(images, matrices, padding_mode="border")


def _rotation(images: torch.Tensor, degrees: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    return transform.rotate(images, degrees, padding_mode="border")


def _blur(images: torch.Tensor, sigma: torch.Tensor, _: Sequence[int]) -> torch.Tensor:
    """`sigma` is for 32 px. It grows with the side's root: in proportion, it would wipe out a photo's detail."""
    growth = math.sqrt(min(images.shape[2:]) / _BLUR_SIDE)
    size = 2 * math.ceil(3 * _BLUR_STEP * max(SEVERITIES) * growth) + 1
    return filters.gaussian_blur2d(images, size, growth * sigma[:, None].expand(-1, 2), border_type="replicate")


def _noise(images: torch.Tensor, sigma: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    """Alike in all channels, so that a grey image stays grey."""
    drawn = [np.random.default_rng(seed).standard_normal(images.shape[2:], dtype=np.float32) for seed in seeds]
    return images + (sigma[:, None, None] * torch.from_numpy(np.stack(drawn)))[:, None]


def _specks(images: torch.Tensor, share: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    """That share of the pixels, or at least one, turns black or white."""
    pixels = images.flatten(2).clone()
    for image, part, seed in zip(pixels, share.tolist(), seeds, strict=True):
        random = np.random.default_rng(seed)
        places = random.choice(image.shape[1], max(round(part * image.shape[1]), 1), replace=False)
        image[:, places] = torch.from_numpy(random.integers(2, size=len(places))).to(image.dtype)
    return pixels.reshape(images.shape)


# By name: the change, its amount at a signed severity, and whether it goes both ways.
_KINDS: dict[str, tuple[Change, Callable[[int], float], bool]] = {
    "brightness": (_brightness, lambda severity: 0.08 * severity, True),
    "contrast": (_contrast, lambda severity: 1.25**severity, True),
    "translation": (_translation, lambda severity: 0.04 * severity, False),
    "scale": (_scale, lambda severity: 1.08**severity, True),
    "shear": (_shear, lambda severity: 0.1 * severity, True),
    "rotation": (_rotation, lambda severity: 6.0 * severity, True),
    "blur": (_blur, lambda severity: _BLUR_STEP * severity, False),
    "fog": (fog, lambda severity: 0.3 * severity, False),
    "rain": (rain, lambda severity: 0.2 * severity, False),
    "noise": (_noise, lambda severity: 0.008 * severity, False),
    "specks": (_specks, lambda severity: 0.002 * severity, False),
}
