"""A table with a row for each class: which column holds the names, and which their numbers."""

import re
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.cells import Row, from_spreadsheet_text
from failrank.formats.class_lists.numbering import are_counts, by_number, is_numbering, numbers_in
from failrank.formats.limits import check_cells
from failrank.formats.names import bare

HEADER_SEARCH_ROWS = 10
# The likeliest first.
_NAME_HEADERS = (
    *("classname", "labelname", "categoryname", "displayname", "name", "classnames", "names"),
    *("class", "label", "category", "classes", "labels", "categories"),
)
_NUMBER_HEADER = re.compile(
    r"(class|label|category|train|output)?(id|idx|index|no|nr|num|number)|class|label|category|target"
)
# What pandas calls an index without a name, once it has read it back.
_UNNAMED = ("", "unnamed0")
_CODE = re.compile(r"[A-Za-z]{1,3}[-_]?[0-9]{2,}|/[mg]/\w+")


def header_of(rows: list[Row]) -> int | None:
    """The position of a header that names the column of names. Only narrower rows, such as a title, stand above it."""
    widths = [sum(map(bool, row.cells)) for row in rows[:HEADER_SEARCH_ROWS]]
    for position, width in enumerate(widths):
        is_first = width > max(widths[:position], default=0)
        if is_first and any(bare(cell) in _NAME_HEADERS for cell in rows[position].cells):
            return position
    return None


def has_keys(rows: list[Row]) -> bool:
    """Whether a column numbers the rows or gives them codes, which names that hold a comma would not do."""
    columns = _columns(rows[(header_of(rows) or 0) + 1 :])
    if len(columns) < 2 or not all(map(all, list(columns.values())[:2])):
        return False
    whole = _columns(rows).values()
    is_key = [_are_codes(cells) or is_numbering(numbers_in(cells)) for cells in whole]
    if any(is_key):
        return not all(are_counts(cells) for cells, key in zip(whole, is_key, strict=True) if not key) or all(is_key)
    return any(len(cells) > 1 and is_numbering(numbers_in(cells)) for cells in columns.values())


def names_of_table(path: Path, rows: list[Row], header: int | None) -> list[str]:
    """`header` is the position of a row that is known to be one."""
    check_cells(path, len(rows) * max(len(row.cells) for row in rows))
    if header is None and _stands_above_numbers(rows):
        header = 0
    headers = [] if header is None else rows[header].cells
    body = rows if header is None else rows[header + 1 :]
    for row in body if headers else ():
        if any(row.cells[len(headers) :]):
            raise FailrankError(f"{row.place}: more cells than the header has; quote names with commas", path=path)
    columns = _columns(body)
    if body and "name" in (bare(title) for column, title in enumerate(headers) if column not in columns):
        raise FailrankError("the column 'name' is empty", path=path)
    titles = {column: bare(headers[column]) if headers else "" for column in columns}
    numbers = _take_numbers(path, columns, titles) if len(columns) > 1 else []
    names = [from_spreadsheet_text(cell) for cell in _names(path, columns, titles)] if columns else []
    return by_number(path, numbers, names) if numbers else names


def _columns(rows: list[Row]) -> dict[int, list[str]]:
    """Those that are not blank, by position."""
    filled = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return {column: [row.cell(column) for row in rows] for column in filled}


def _are_codes(cells: list[str]) -> bool:
    return all(map(_CODE.fullmatch, cells)) and len({re.sub(r"(?<=/)\w+|\d", "", cell) for cell in cells}) == 1


def _stands_above_numbers(rows: list[Row]) -> bool:
    columns = _columns(rows).values()
    return len(columns) > 1 and any(not numbers_in(cells[:1]) and numbers_in(cells[1:]) for cells in columns)


def _take_numbers(path: Path, columns: dict[int, list[str]], titles: dict[int, str]) -> list[int]:
    """The classes' numbers, if the table has them. Their columns are taken out of `columns`."""
    numeric = {column: numbers for column, cells in columns.items() if (numbers := numbers_in(cells))}
    named = [column for column in numeric if _NUMBER_HEADER.fullmatch(titles[column])]
    # Under another header they may be counts or sizes, unless they come first.
    others = [c for c in numeric if (c == min(columns) or titles[c] in _UNNAMED) and is_numbering(numeric[c])]
    found = [column for column in named if is_numbering(numeric[column])] or named or others
    if len(found) == len(columns):
        found = found[:1]
    if len({tuple(number - first for number in numeric[c]) for c in found for first in [min(numeric[c])]}) > 1:
        raise FailrankError(
            f"columns {' and '.join(str(column + 1) for column in found[:3])} number the classes differently; "
            "keep the one that the model follows",
            path=path,
        )
    for column in found:
        del columns[column]
    return numeric[found[0]] if found else []


def _names(path: Path, columns: dict[int, list[str]], titles: dict[int, str]) -> list[str]:
    named = [column for title in _NAME_HEADERS for column in columns if titles[column] == title]
    texts = [column for column, cells in columns.items() if not numbers_in(cells)]
    found = named[:1] or [column for column in texts if not _are_codes(columns[column])] or texts or list(columns)
    if len(found) > 1:
        examples = " or ".join(f"{columns[column][0]!r:.40}" for column in found[:3])
        raise FailrankError(
            f"cannot tell which column holds the class names, that of {examples}; give it the header 'name'", path=path
        )
    return columns[found[0]]
