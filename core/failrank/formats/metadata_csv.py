"""A table with a row for each item, and a column for each thing that is known of it."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from failrank.errors import FailrankError
from failrank.formats.cells import from_spreadsheet_text
from failrank.formats.columns import Finder, ItemColumn, find_item_column, headed_item_column
from failrank.formats.names import ItemMatcher
from failrank.formats.text import Row, read_table

MAX_FIELDS = 100

Item = TypeVar("Item")


def read_metadata(path: Path, items: ItemMatcher) -> tuple[dict[str, dict[int, str]], list[str]]:
    """Values by field and item position, and notes. Such a table often covers more than the pool, and that may pass."""
    rows = read_table(path)
    place = item_column_of(path, rows, items)
    if place.header is None:
        raise _no_header(path)
    cells = list(dict.fromkeys(row.cell(place.column) for row in rows[place.first_row :]))
    found = dict(zip(cells, items.find_all(cells), strict=True))
    fields, unmatched = columns_by_item(path, rows[place.first_row - 1 :], place.column, found.get)
    unknown = [row for row in unmatched if not items.is_set_aside(row.cell(place.column))]
    example = ""
    if unknown:
        why = items.why_not(name := unknown[0].cell(place.column))
        example = f"{name!r:.80} on {unknown[0].place}" + (f" ({why})" if why else "")
    if not fields:
        cause = f"; no item is {example}" if example else ""
        raise FailrankError(f"has no value for any item of the project{cause}", path=path)
    notes = []
    if unknown:
        notes.append(f"Rows of {path.name} that name no item were left out: {len(unknown):,}, such as {example}.")
    if set_aside := len(unmatched) - len(unknown):
        notes.append(f"Rows of {path.name} for images that were set aside were left out: {set_aside:,}.")
    return fields, notes


def item_column_of(path: Path, rows: list[Row], items: Finder) -> ItemColumn:
    if place := find_item_column(rows, items) or headed_item_column(rows, items):
        return place
    raise _no_header(path)


def _no_header(path: Path) -> FailrankError:
    return FailrankError("needs a header row with the column 'item'", path=path)


def columns_by_item(
    path: Path, rows: list[Row], item_column: int, find: Callable[[str], Item | None]
) -> tuple[dict[str, dict[Item, str]], list[Row]]:
    """From a header and its rows: the columns that have any value, and the rows that name no item."""
    header = rows[0]
    names = {column: from_spreadsheet_text(cell) for column, cell in enumerate(header.cells) if cell}
    names.pop(item_column, None)
    if len(names) > MAX_FIELDS:
        raise FailrankError(f"has {len(names):,} columns; the limit is {MAX_FIELDS}", path=path)
    for name, uses in Counter(names.values()).most_common(1):
        if uses > 1:
            raise FailrankError(f"{header.place}: the column {name!r} appears {uses} times", path=path)
    found: dict[Item, Row] = {}
    unknown: list[Row] = []
    for row in (row for row in rows if row.cells != header.cells):
        if any(row.cells[len(header.cells) :]):
            raise FailrankError(f"{row.place}: more cells than the header has; quote values with commas", path=path)
        if (item := find(row.cell(item_column))) is None:
            unknown.append(row)
        elif any(found.setdefault(item, row).cell(column) != row.cell(column) for column in names):
            raise FailrankError(f"{row.place}: the item has other values on {found[item].place}", path=path)
    fields = {
        name: {item: from_spreadsheet_text(row.cell(column)) for item, row in found.items() if row.cell(column)}
        for column, name in names.items()
    }
    return {name: values for name, values in fields.items() if values}, unknown
