"""Where torch and faiss compute: on a GPU if there is one, unless the user chooses."""

import os
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from failrank.errors import FailrankError, cause_of
from failrank.systems import system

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
        name = "cuda" if _cuda_works("cuda") else "mps" if torch.backends.mps.is_available() else "cpu"
    device = _present(name)
    return device if device.type != "cuda" or _cuda_works(name) else torch.device("cpu")


def faiss_gpu() -> int | None:
    """The GPU that faiss should search on, if it has that one."""
    kind, _, number = _chosen().partition(":")
    return int(number or 0) if kind in ("auto", "cuda") and system() != "darwin" else None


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


@cache
def _cuda_works(name: str) -> bool:
    """Where there is a card that cannot be used, one note says why."""
    import torch

    from failrank.records import log_note  # It loads NumPy, which the command line must not wait for.

    # PyTorch tells of a broken driver only by a warning.
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            if torch.cuda.is_available():
                _try_card(name)
                return True
            cause = cause_of(UserWarning(warned[0].message)) if warned else None
        except Exception as error:
            cause = cause_of(error)
    if cause:
        log_note(f"PyTorch cannot use the GPU, so models run on the CPU: {cause}")
    return False


def _try_card(name: str) -> None:
    import torch

    major, minor = torch.cuda.get_device_capability(name)
    oldest = min(map(int, re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor < oldest:
        raise RuntimeError(f"its compute capability is {major}.{minor}, and this build needs {oldest / 10} or more")
    torch.ones(1, device=name).sum().item()


def _present(name: str) -> "torch.device":
    kind, _, number = _well_formed(name).partition(":")
    import torch

    count = torch.cuda.device_count() if kind == "cuda" else int(kind == "cpu" or torch.backends.mps.is_available())
    if int(number or 0) >= count:
        raise FailrankError(f"device: PyTorch finds no {name} on this machine; use --device cpu")
    return torch.device(name)
