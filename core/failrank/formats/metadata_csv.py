"""A table with a row for each item, and a column for each thing that is known of it."""

from collections import Counter
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.labels.table import ITEM_HEADERS, find_item
from failrank.formats.names import ItemMatcher, bare
from failrank.formats.text import Row, from_spreadsheet_text, read_table

MOST_FIELDS = 100
_HEADER_SEARCH_ROWS = 30


def read_metadata(path: Path, items: ItemMatcher) -> tuple[dict[str, dict[int, str]], list[str]]:
    """Values by field and item position, and notes. Such a table often covers more than the pool, and that may pass."""
    rows = read_table(path)
    position, item_column = _find_header(path, rows, items)
    header = rows[position]
    names = {column: from_spreadsheet_text(cell) for column, cell in enumerate(header.cells) if cell}
    names.pop(item_column, None)
    if len(names) > MOST_FIELDS:
        raise FailrankError(f"{path}: has {len(names):,} columns; the limit is {MOST_FIELDS}")
    for name, uses in Counter(names.values()).most_common(1):
        if uses > 1:
            raise FailrankError(f"{path}: line {header.line}: the column {name!r} appears {uses} times")
    found: dict[int, Row] = {}
    unknown: list[Row] = []
    for row in (row for row in rows[position + 1 :] if row.cells != header.cells):
        if any(row.cells[len(header.cells) :]):
            raise FailrankError(f"{path}: line {row.line}: more cells than the header has; quote values with commas")
        if (item := find_item(row.cell(item_column), items)) is None:
            unknown.append(row)
        elif any(found.setdefault(item, row).cell(column) != row.cell(column) for column in names):
            raise FailrankError(f"{path}: line {row.line}: the item has other values on line {found[item].line}")
    fields = {
        name: {item: from_spreadsheet_text(row.cell(column)) for item, row in found.items() if row.cell(column)}
        for column, name in names.items()
    }
    if not any(fields.values()):
        raise FailrankError(f"{path}: has no value for any item of the project")
    notes = [
        f"Rows of {path.name} that name no item were left out: {len(unknown):,}, such as {row.cell(item_column)!r:.80} "
        f"on line {row.line}."
        for row in unknown[:1]
    ]
    return {name: values for name, values in fields.items() if values}, notes


def _find_header(path: Path, rows: list[Row], items: ItemMatcher) -> tuple[int, int]:
    """The header's position among the rows, and the column of the items."""
    for position, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        headers = [bare(cell) for cell in row.cells]
        columns = [headers.index(header) for header in ITEM_HEADERS if header in headers]
        if columns and sum(map(bool, row.cells)) > 1:
            below = rows[position + 1 : position + _HEADER_SEARCH_ROWS]
            return position, max(columns, key=lambda c: any(find_item(r.cell(c), items) is not None for r in below))
    raise FailrankError(f"{path}: needs a header row with the column 'item', and one or more others")
