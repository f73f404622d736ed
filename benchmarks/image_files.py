"""The benchmark data's images as files."""

import tarfile
from pathlib import Path

import numpy as np


def unpacked(data: Path, name: str, work: Path) -> Path:
    """The folder that the archive of this name holds. One that is already in `work` is used."""
    if not (work / name).exists():
        with tarfile.open(data / f"{name}.tar.xz") as archive:
            archive.extractall(work, filter="data")
    return work / name


def cifar_names(data: Path, count: int) -> list[str]:
    """The pool's last images."""
    with np.load(data / "pools" / "cifar10.npz") as arrays:
        return [str(name) for name in arrays["names"][-count:]]
