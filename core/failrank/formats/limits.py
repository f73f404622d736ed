"""The limits on users' files (see docs/reference/limits.md), and the checks that readers make before the slow work."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from failrank.errors import FailrankError

MAX_TEXT_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_CELLS = 50_000_000
MAX_CSV_CELLS = 120_000_000  # A million items with all the metadata fields that they may have.
MAX_CLASSES = 100_000
MAX_ARRAY_BYTES = 20_000_000_000
# A source of images is refused if it unpacks to more than both of these.
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_PACKING_RATIO = 100

_CHARACTERS_AT_ONCE = 1 << 20


def check_text(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise FailrankError(f"larger than the limit of {MAX_TEXT_BYTES // 1_000_000} MB of text", path=path)


def check_rows(path: Path | str, count: int, what: str = "rows") -> None:
    _check_count(path, count, what, MAX_ROWS)


def check_lines(path: Path, text: str) -> None:
    ends = max(text.count("\n"), text.count("\r"))
    check_rows(path, ends if text.endswith(("\n", "\r")) else ends + 1, "lines")


def check_cells(path: Path, count: int) -> None:
    _check_count(path, count, "cells", MAX_CELLS)


def check_csv(path: Path, text: str, delimiter: str) -> None:
    check_lines(path, text)
    _check_marks(path, text, delimiter + "\n", "cells", MAX_CSV_CELLS)


def check_json(path: Path, text: str) -> None:
    """An empty object takes two bytes in the file, and thirty times that in memory."""
    text = text.replace("\\\\", "").replace('\\"', "")
    _check_marks(path, text, "{", "objects", MAX_ROWS)
    _check_marks(path, text, ",[", "values", MAX_CELLS)


def check_classes(origin: Path | str, count: int) -> None:
    _check_count(origin, count, "classes", MAX_CLASSES)


def check_array(origin: Path | str, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        limit = f"{MAX_ARRAY_BYTES / 1e9:g} GB"
        raise FailrankError(f"takes {size / 1e9:,.1f} GB in memory, and the limit is {limit}", path=origin)


def check_unpacked(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise FailrankError(
            f"unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB and over {MAX_PACKING_RATIO} times its size, which is "
            "the limit; give the images as a folder",
            path=path,
        )


@contextmanager
def fitting_in_memory(origin: Path | str) -> Iterator[None]:
    """A file within the limits can still be too much for this machine."""
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # What was read so far must go, to leave room for the error.
        raise FailrankError("is too large for the memory that is free", path=origin) from error


def _check_count(path: Path | str, count: int, what: str, limit: int) -> None:
    if count > limit:
        raise FailrankError(f"has more {what} than the limit of {limit:,}", path=path)


def _check_marks(path: Path, text: str, marks: str, what: str, limit: int) -> None:
    """Count these characters where they are outside quotes, which is far quicker than parsing."""
    if sum(map(text.count, marks)) <= limit:
        return
    count = 0
    quotes = 0
    for start in range(0, len(text), _CHARACTERS_AT_ONCE):
        parts = text[start : start + _CHARACTERS_AT_ONCE].split('"')
        count += sum(map("".join(parts[quotes % 2 :: 2]).count, marks))
        quotes += len(parts) - 1
        _check_count(path, count, what, limit)
