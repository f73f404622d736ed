"""Users' probabilities and embeddings as arrays: in memory, or in .npy and .npz files."""

import errno
import os
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError, cause_of
from failrank.formats.limits import check_array, check_rows, fitting_in_memory
from failrank.formats.text import container_of
from failrank.records import Floats, by_chunks

_NAMES_KEY = "names"
_CLASS_KEYS = ("classes", "class_names", "classnames", "label_names", "columns")
_NUMPY_MARK = b"\x93NUMPY"


@dataclass(frozen=True)
class Matrix:
    origin: str  # the file, or the argument's name
    values: Floats  # (N, D), float32 and finite
    names: list[str] | None  # the item of each row, if the file says
    key: str | None = None
    columns: list[str] | None = None  # the class of each column, if the file says


def is_numpy_file(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            if stream.read(len(_NUMPY_MARK)) == _NUMPY_MARK:
                return True
    except OSError as error:
        raise FailrankError(f"cannot be read: {cause_of(error)}", path=path) from error
    return path.suffix.lower() in (".npy", ".npz") or container_of(path) == "zip"


def read_matrix(source: Any, argument: str, keys: tuple[str, ...], may_be_flat: bool = False) -> Matrix:
    """`keys` are the names that it may have in an .npz file. With `may_be_flat`, shape (N,) reads as (N, 1)."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with fitting_in_memory(path):
            if isinstance(arrays := load_arrays(path), np.ndarray):
                return Matrix(str(path), _checked(arrays, str(path), may_be_flat, is_own=False), None)
            key = _matrix_key(path, arrays, keys)
            values = _checked(arrays[key], str(path), may_be_flat, is_own=True)
            return Matrix(str(path), values, _row_names(path, arrays, values), key, _column_names(arrays, values))
    with fitting_in_memory(argument):
        if hasattr(source, "detach"):  # A torch tensor, perhaps with gradients or on a GPU.
            source = source.detach().cpu().float().numpy()
        return Matrix(argument, _checked(source, argument, may_be_flat, is_own=False), None)


def load_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """An .npy file's one array, mapped, or an .npz file's by name."""
    try:
        with path.open("rb") as stream:
            if not stream.read(6).startswith((_NUMPY_MARK, b"PK")):
                raise FailrankError("not a NumPy .npy or .npz file", path=path)
        if isinstance(loaded := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
            return loaded
        with loaded:
            check_array(path, sum(member.file_size for member in loaded.zip.infolist()))
            return {name: np.asarray(array) for name, array in loaded.items()}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:  # It cannot even be mapped.
            raise MemoryError from error
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise FailrankError("holds pickled objects; save numbers, and names with dtype=str", path=path) from error
        raise FailrankError(f"cannot be read: {cause_of(error)}", path=path) from error


def _row_names(path: Path, arrays: dict[str, NDArray[Any]], values: Floats) -> list[str] | None:
    # Names under any other key must count too: passing them over would put the rows on the wrong images.
    distinct = (
        array
        for name, array in arrays.items()
        if "class" not in name
        and name not in _CLASS_KEYS
        and array.dtype.kind in "US"
        and array.shape == values.shape[:1] == (len(set(array.ravel().tolist())),)
    )
    names = arrays.get(_NAMES_KEY, next(distinct, None))
    return None if names is None else _checked_names(path, names, values)


def _column_names(arrays: dict[str, NDArray[Any]], values: Floats) -> list[str] | None:
    found = (arrays[key] for key in _CLASS_KEYS if key in arrays)
    return next(
        (_texts(names) for names in found if names.shape == values.shape[1:] and names.dtype.kind in "US"), None
    )


def _texts(stored: NDArray[Any]) -> list[str]:
    return [os.fsdecode(name) if isinstance(name, bytes) else str(name) for name in stored.ravel().tolist()]


def _matrix_key(path: Path, arrays: dict[str, NDArray[Any]], wanted: tuple[str, ...]) -> str:
    present = list(arrays)
    others = [key for key in present if arrays[key].ndim == 2]
    key = next((key for key in wanted if key in present), others[0] if len(others) == 1 else None)
    if key is None:
        raise FailrankError(f"has no array named {wanted[0]!r}, only: {', '.join(present[:12])}", path=path)
    return key


def _checked_names(path: Path, stored: NDArray[Any], values: NDArray[Any]) -> list[str]:
    if (stored.size,) != values.shape[:1]:
        raise FailrankError(f"has {stored.size} names for an array of shape {values.shape}", path=path)
    names = _texts(stored)
    for name, uses in Counter(names).most_common(1):
        if uses > 1:
            raise FailrankError(f"the name {name!r} appears {uses} times", path=path)
    return names


def _check_size(values: NDArray[Any], origin: str) -> None:
    if values.ndim:
        check_rows(origin, len(values))
    check_array(origin, values.size * np.dtype(np.float32).itemsize)


def _checked(source: object, origin: str, may_be_flat: bool, is_own: bool) -> Floats:
    """The values may be changed: they are a copy, unless nobody else has the source."""
    if isinstance(source, np.ndarray):
        _check_size(source, origin)
    try:
        with np.errstate(over="ignore"):
            values = np.array(source, dtype=np.float32, order="C", copy=None if is_own else True)
    except (TypeError, ValueError) as error:
        raise FailrankError(f"not an array of numbers: {cause_of(error)}", path=origin) from error
    if may_be_flat and values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or values.size == 0:
        raise FailrankError(
            f"needs two dimensions, with a row of values for each item, but has shape {values.shape}", path=origin
        )
    if len(wrong := np.flatnonzero(~by_chunks(lambda rows: np.all(np.isfinite(rows), axis=1), values))):
        fault = "NaN" if np.isnan(values[wrong[0]]).any() else "an infinite value"
        raise FailrankError(f"row {wrong[0]} holds {fault}", path=origin)
    return values
