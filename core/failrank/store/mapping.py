"""Memory-mapping a stored array, such that any process can still replace, rename or delete its file."""

import errno
import os
import shutil
import threading
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError, cause_of
from failrank.files import patiently
from failrank.systems import system

_copies: dict[Path, tuple[object, NDArray[Any]]] = {}
_copying = threading.Lock()


def mapped(path: Path) -> NDArray[Any] | None:
    """Read-only, or None if the file is missing or damaged."""
    try:
        if system() == "win32":  # It allows none of the three while a file is mapped.
            array = _private_copy(path)
        else:
            array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:  # The file is sound, and must not be replaced.
            raise FailrankError("is too large for the memory that is free", path=path) from error
        return None
    return array if array.ndim else None


def _private_copy(path: Path) -> NDArray[Any]:
    """It is made once for each state of the file, and leaves the disk with the last array that uses it."""
    with _copying, patiently(lambda: path.open("rb")) as stream:
        state = _state(os.fstat(stream.fileno()))
        if path not in _copies or _copies[path][0] != state:
            for outdated in [file for file, (known, _) in _copies.items() if not _is_still(file, known)]:
                del _copies[outdated]
            _copies[path] = (state, _copy(stream, path))
        return _copies[path][1].view()


def _copy(stream: BinaryIO, path: Path) -> NDArray[Any]:
    np.lib.format.read_magic(stream)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError("it holds objects")
    start = stream.tell()
    stream.seek(0)
    try:
        with TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            return np.asarray(np.memmap(copy, dtype, "r", start, shape, "F" if by_columns else "C"))
    except OSError as error:  # The file is sound, and must not be replaced.
        raise FailrankError(f"cannot be copied to the temporary folder: {cause_of(error)}", path=path) from error


def _state(status: os.stat_result) -> object:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_still(file: Path, state: object) -> bool:
    try:
        return _state(file.stat()) == state
    except OSError:
        return False
