"""A table with a row for each item, and a column for each thing that is known of it."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from failrank.errors import FailrankError
from failrank.formats.cells import from_spreadsheet_text
from failrank.formats.columns import ITEM_HEADERS
from failrank.formats.names import ItemMatcher, bare
from failrank.formats.text import Row, read_table

MAX_FIELDS = 100
_HEADER_SEARCH_ROWS = 30

Item = TypeVar("Item")


def read_metadata(path: Path, items: ItemMatcher) -> tuple[dict[str, dict[int, str]], list[str]]:
    """Values by field and item position, and notes. Such a table often covers more than the pool, and that may pass."""
    rows = read_table(path)
    position, column = find_header(path, rows, lambda cell: items.find(cell) is not None, fewest_columns=2)
    fields, unknown = columns_by_item(path, rows[position:], column, items.find)
    if not fields:
        raise FailrankError("has no value for any item of the project", path=path)
    notes = [
        f"Rows of {path.name} that name no item were left out: {len(unknown):,}, such as {row.cell(column)!r:.80} "
        f"on {row.place}."
        for row in unknown[:1]
    ]
    return fields, notes


def find_header(path: Path, rows: list[Row], is_item: Callable[[str], bool], fewest_columns: int) -> tuple[int, int]:
    """The header's position among the rows, and the column of the items."""
    top = list(enumerate(rows[:_HEADER_SEARCH_ROWS]))
    for position, row in top:
        headers = [bare(cell) for cell in row.cells]
        columns = [headers.index(header) for header in ITEM_HEADERS if header in headers]
        if columns and sum(map(bool, row.cells)) >= fewest_columns:
            below = rows[position + 1 : position + _HEADER_SEARCH_ROWS]
            holds_items = [column for column in range(len(headers)) if any(is_item(r.cell(column)) for r in below)]
            return position, next((column for column in (*columns, *holds_items) if column in holds_items), columns[0])
    # Under a header that we do not know, the column is the one whose cells name image files.
    for position, row in top[1:]:
        for column, cell in enumerate(row.cells):
            above = rows[position - 1].cell(column)
            if "." in cell and is_item(cell) and above and "." not in above:
                return position - 1, column
    raise FailrankError("needs a header row with the column 'item'", path=path)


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
