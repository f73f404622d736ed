"""Finding the columns of a table that hold a value for each class."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from failrank.formats.frames import Column
from failrank.formats.names import ClassMatcher
from failrank.formats.predictions.headers import CONFIDENCE, OTHER, PREDICTED, fits
from failrank.formats.predictions.shares import (
    split_header,
    sums_to_one,
)
from failrank.records import Floats


def possible_class_columns(
    numeric: list[Column], classes: list[str] | None
) -> Iterator[tuple[list[Column], list[str]]]:
    """Sets of columns that may hold a value for each class, the likeliest first, each with its classes."""
    matcher = ClassMatcher(classes or [])
    named = [column for column in numeric if matcher.find(column.header) is not None]
    if classes and len(named) == len(classes):
        yield named, [column.header for column in named]
    by_kind: dict[str, dict[Column, str]] = defaultdict(dict)
    for column in numeric:
        kind, name = split_header(column.header)
        if column.in_vector:
            kind, _, name = column.header.rpartition("_")
        if kind:
            by_kind[kind][column] = name
    plain = [c for c in numeric if not any(fits(pattern, c) for pattern in (OTHER, *PREDICTED, *CONFIDENCE))]
    groups = sorted(by_kind.values(), key=len, reverse=True)
    fractions = [column for column in plain if not column.is_whole]
    sets = (_completed(plain, numeric), numeric, _completed(fractions, numeric))
    groups += [{column: column.header for column in columns} for columns in sets]
    yield from ((list(group), list(group.values())) for group in groups if len(group) > 1)


def _completed(columns: list[Column], numeric: list[Column]) -> list[Column]:
    """With the columns that bring the rows' sums closer to one: a rare class may be called `true frog` or `other`."""
    if not columns or not len(sample := sample_of(numeric)):
        return columns
    chosen = set(columns)
    sums = sample[:, [column in chosen for column in numeric]].sum(axis=1, dtype=float)
    lack = (100 if np.median(sums) > 2 else 1) - sums
    for column, values in zip(numeric, sample.T, strict=True):
        if column not in chosen and abs(lack - values).sum() < abs(lack).sum():
            chosen.add(column)
            lack -= values
    return [column for column in numeric if column in chosen]


def are_one_hot(columns: list[Column]) -> bool:
    return all(column.is_whole for column in columns) and bool(np.isin(sample_of(columns), (0, 1)).all())


def are_logits(columns: list[Column]) -> bool:
    return all("logit" in column.header.lower() for column in columns)


def sample_of(columns: list[Column]) -> Floats:
    """Of the rows that have a number in each column."""
    values = np.column_stack([column.sample for column in columns])
    return np.asarray(values[np.isfinite(values).all(axis=1)])


def add_up(values: Floats) -> bool:
    """Whether most rows sum to one, or to 100. The others are then errors in the file."""
    return len(values) > 0 and max(sums_to_one(values).mean(), sums_to_one(values / 100).mean()) > 0.5
