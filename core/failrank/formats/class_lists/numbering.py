"""Names that come with their numbers, which win over their position."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from failrank.errors import FailrankError

_NUMBER = re.compile(r"[0-9]{1,9}(\.0+)?")


def numbers_in(cells: Sequence[str]) -> list[int]:
    """The cells as whole numbers, or none at all if one is not."""
    return [int(float(cell)) for cell in cells] if all(map(_NUMBER.fullmatch, cells)) else []


def is_numbering(numbers: Sequence[int]) -> bool:
    """Whether they count from 0 or 1, in any order, with no gap or repeat."""
    first = min(numbers, default=2)
    return first < 2 and sorted(numbers) == list(range(first, first + len(numbers)))


def by_number(origin: Path | str, numbers: Sequence[int], names: Sequence[str]) -> list[str]:
    if is_numbering(numbers):
        return [name for _, name in sorted(zip(numbers, names, strict=True))]
    uses = Counter(numbers)
    number = next(n for n in range(0 if 0 in uses else 1, len(numbers) + 1) if uses[n] != 1)
    raise FailrankError(
        f"{uses[number] or 'no'} classes have the number {number}, so their order is not clear; number them from 0 "
        'or 1 without gaps, or give the names alone in the model\'s order, as in ["7 up", "cola"]',
        path=origin,
    )


def are_counts(names: Sequence[str]) -> bool:
    """Whether one word stands beside every number, as in "1 star" and "2 stars": the numbers then are the names."""
    return len({name.casefold().removesuffix("s") for name in names}) == 1
