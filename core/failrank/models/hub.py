"""Loading Hugging Face models with their own preprocessing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from failrank.errors import FailrankError, cause_of
from failrank.models.classifier import Prepare, per_channel


@dataclass(frozen=True)
class Pretrained:
    """A model, and its processor split into `prepare` (to [0, 1]) and the normalisation that follows."""

    module: Any
    prepare: Prepare
    mean: list[float]
    std: list[float]
    untrained: list[str]


def load_pretrained(name: str, auto_class: Any) -> Pretrained:
    """Load by name or folder. Code that comes with a model is never run."""
    try:
        with _quiet():
            try:
                return _load(name, auto_class, local_files_only=True)
            except OSError:
                return _load(name, auto_class, local_files_only=False)
    except Exception as error:
        raise FailrankError(f"{name}: cannot be loaded as a Hugging Face model: {cause_of(error)}") from error


def save_pretrained(module: Any, source: str, folder: Path) -> None:
    """The module, with the processor of the model at `source`, which is already on this machine."""
    with _quiet():
        module.save_pretrained(folder)
        options = {"trust_remote_code": False, "local_files_only": True}
        transformers.AutoImageProcessor.from_pretrained(source, **options).save_pretrained(folder)


def _load(name: str, auto_class: Any, local_files_only: bool) -> Pretrained:
    options = {"trust_remote_code": False, "local_files_only": local_files_only}
    module, report = auto_class.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
    processor = transformers.AutoImageProcessor.from_pretrained(name, **options)

    def process(image: Image.Image) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt")["pixel_values"][0]
        return pixels

    # Processors spell their normalisation in many ways; what they do to black and white tells it.
    black, white = (process(Image.new("RGB", (64, 64), shade)) for shade in ("black", "white"))
    centre = (slice(None), black.shape[1] // 2, black.shape[2] // 2)
    spread = 1 / (white[centre] - black[centre])
    mean, std = (-black[centre] * spread).tolist(), spread.tolist()
    scale, shift = per_channel(std), per_channel(mean)
    return Pretrained(module, lambda image: process(image) * scale + shift, mean, std, sorted(report["missing_keys"]))


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep the library's loading reports and bars out of the way of one-line errors."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
