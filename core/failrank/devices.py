"""Where torch and faiss compute: on a GPU if there is one, unless the user chooses."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from failrank.errors import FailrankError

if TYPE_CHECKING:
    import torch

# In the environment, so that worker processes follow.
VARIABLE = "FAILRANK_DEVICE"

_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|(can't|failed to) allocate memory|ALLOC(ATION)?_FAILED", re.IGNORECASE)

Result = TypeVar("Result")


def use_device(name: str) -> None:
    """Compute on "cpu", "cuda", "cuda:N" or "mps" from now on, in this process and its jobs. "auto" takes the best."""
    if name not in ("auto", "cpu"):
        _present(name)
    os.environ[VARIABLE] = name


def torch_device() -> "torch.device":
    import torch

    if (name := _chosen()) == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return _present(name)


def faiss_gpu(count: int) -> int | None:
    """Which of the `count` GPUs that faiss sees it should search on, if any."""
    kind, _, number = _chosen().partition(":")
    return int(number or 0) if kind in ("auto", "cuda") and int(number or 0) < count else None


def mixed_precision(device: "torch.device") -> AbstractContextManager[Any]:
    import torch

    return torch.autocast("cuda", torch.float16) if device.type == "cuda" else nullcontext()


def training_precision(device: "torch.device") -> "torch.dtype | None":
    """bfloat16 on the GPUs that are built for it. It has float32's range, so gradients need no scaling."""
    import torch

    return torch.bfloat16 if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 else None


class ShrinkingBatches:
    """Runs a step over a batch, in halves once the device has been out of memory. It remembers the size that fits."""

    def __init__(self) -> None:
        self.most: int | None = None

    def run(self, step: Callable[["torch.Tensor"], Result], batch: "torch.Tensor") -> list[Result]:
        results: list[Result] = []
        while len(batch):
            part = batch[: self.most]
            try:
                results.append(step(part))
                batch = batch[len(part) :]
            except Exception as error:
                if len(part) == 1 or not is_out_of_memory(error):
                    raise
                self.most = len(part) // 2
        return results


def is_out_of_memory(error: BaseException | None) -> bool:
    """By its text and causes, since each backend raises a kind of its own."""
    if error is None:
        return False
    said = _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}")
    return bool(said) or isinstance(error, MemoryError) or is_out_of_memory(error.__cause__)


def _chosen() -> str:
    return _well_formed(os.environ.get(VARIABLE) or "auto")


def _well_formed(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
        raise FailrankError(f"device: must be auto, cpu, cuda, cuda:N or mps, not {name!r:.60}")
    return name


def _present(name: str) -> "torch.device":
    kind, _, number = _well_formed(name).partition(":")
    import torch

    count = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}[kind]
    if int(number or 0) >= count:
        raise FailrankError(f"device: PyTorch finds no {name} on this machine; use --device cpu")
    return torch.device(name)
