"""Conditions such as "predicted=cat" on the columns of the table, as `--where` gives them."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from failrank.errors import FailrankError
from failrank.ranking.unfamiliar import Unfamiliar
from failrank.records import Ints, Mask
from failrank.workflows.explore.column_kinds import Column, Measure, RowSets
from failrank.workflows.explore.columns import PoolColumns
from failrank.workflows.explore.metadata_columns import MetadataColumn
from failrank.workflows.explore.request import NO_TAG, UNFAMILIAR, literal
from failrank.workflows.explore.table import TableColumn, table_columns

_LISTED = 20
_COMPARED = 5000
_RANGES = {"number": "0.5..0.9, 0.5.. or ..0.9", "date": "2024-01-01..2024-03-31"}


def rows_where(columns: PoolColumns, conditions: Sequence[str]) -> Ints:
    """Conditions on one column combine by "or", and columns by "and". An empty value stands for a missing one."""
    known: dict[str, Callable[[], TableColumn]] = {"item": lambda: _items(columns), **table_columns(columns)}
    masks: dict[str, Mask] = {}
    for condition in conditions:
        # A column's name may hold an equals sign too.
        name = max((name for name in known if condition.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            given, equals, _ = condition.partition("=")
            cause = f"there is no column {given!r:.80}" if equals else "must be COLUMN=VALUE"
            raise _refusal(condition, f"{cause}. {_advice(given, list(known), 'columns', len(known))}")
        if name == UNFAMILIAR:
            columns.scores(Unfamiliar.name)  # It measures the distances, or says what that needs.
        mask = _matching(known[name](), condition, condition[len(name) + 1 :], columns.count)
        masks[name] = masks[name] | mask if name in masks else mask
    rows = columns.name_order
    return np.asarray(rows[np.logical_and.reduce([columns.present, *masks.values()])[rows]])


def _items(columns: PoolColumns) -> Column:
    codes = np.where(columns.present, np.cumsum(columns.present) - 1, -1)
    return Column(codes, list(columns.folder.row_of))


def _matching(column: TableColumn, condition: str, value: str, count: int) -> Mask:
    if isinstance(column, Measure):
        if value and not column.takes(value):
            raise _refusal(condition, f"needs a range, such as {_RANGES[column.kind]}")
        return column.mask([value]) if value else np.isnan(column.numbers)
    if isinstance(column, Mapping):
        if value and value not in column:
            raise _refusal(condition, f"no image has the tag {value!r:.80}. {_advice(value, list(column), 'tags')}")
        return RowSets.of_tags(count, column).mask([literal(value) or NO_TAG])
    texts = column.values if isinstance(column, MetadataColumn) else column
    if not value:
        return np.asarray((texts.codes < 0) | (texts.codes >= len(texts.names)))
    if texts.takes(literal(value)):
        return texts.mask([literal(value)])
    if isinstance(column, MetadataColumn) and ".." in value and column.measure:
        return _matching(column.measure, condition, value, count)
    raise _refusal(condition, f"that column has no value {value!r:.80}. {_advice(value, texts.names, 'values')}")


def _advice(given: str, names: Sequence[str], what: str, listed: int = _LISTED) -> str:
    by_case = {name.casefold(): name for name in names[:_COMPARED]}
    close = get_close_matches(given.casefold()[:200], by_case, 1)
    guess = f"Did you mean {by_case[close[0]]!r}? " if close else ""
    more = f" and {len(names) - listed:,} more" if len(names) > listed else ""
    return f"{guess}The {what} are {', '.join(names[:listed])}{more}" if names else f"There are no {what} yet"


def _refusal(condition: str, cause: str) -> FailrankError:
    return FailrankError(f"--where {condition:.200}: {cause}")
