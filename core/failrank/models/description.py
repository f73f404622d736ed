"""The terms in which users describe a model's input and outputs. Imports no torch."""

from typing import Literal, get_args

Outputs = Literal["logits", "log-probabilities", "probabilities", "sigmoids"]
OUTPUTS: tuple[Outputs, ...] = get_args(Outputs)
SCALES = (1, 255)
MIN_CROP = 0.1


def size_text(width: int, height: int, unit: str = "") -> str:
    """The order is that of --size."""
    return f"{height}×{width}{unit}" + " (height×width)" * (width != height)
