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

_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|(can't|failed to) allocate memory|ALLOC(ATION)?_FAILED|bad_alloc"
    # MPS when one tensor is too large, and cuDNN when it has no room to work in.
    r"|invalid buffer size|unable to find (a valid cuDNN algorithm|an engine)",
    re.IGNORECASE,
)

Result = TypeVar("Result")


def use_device(name: str) -> None:
    """Choose the device that this process and its jobs compute on from now on.

    Args:
        name: "cpu", "cuda", "cuda:N" or "mps"; or "auto" for the best one that the machine has.

    Raises:
        FailrankError: The name is none of those, or the machine lacks the device.
    """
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

    precision = inference_precision(device)
    return torch.autocast(device.type, precision) if precision else nullcontext()


def inference_precision(device: "torch.device") -> "torch.dtype | None":
    """Not on MPS, where an operation on mixed types can abort the process, which no fallback survives."""
    import torch

    return torch.float16 if device.type == "cuda" else None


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
        while len(batch) or not results:
            part = batch[: self.most]
            try:
                results.append(step(part))
                batch = batch[len(part) :]
            except Exception as error:
                if len(part) <= 1 or not is_out_of_memory(error):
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

    count = torch.cuda.device_count() if kind == "cuda" else int(kind == "cpu" or torch.backends.mps.is_available())
    if int(number or 0) >= count:
        raise FailrankError(f"device: PyTorch finds no {name} on this machine; use --device cpu")
    return torch.device(name)
