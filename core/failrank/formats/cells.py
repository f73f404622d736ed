"""A table's rows, and values of any type as the text of their cells."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.limits import check_cells, check_rows, check_text

_FORMULA_START = re.compile(r"'*[=+\-@\s]")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    unit: str = "line"  # What `line` counts, in a file that has no lines.

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line}"

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def filled_rows(path: Path, rows: Iterable[Row]) -> list[Row]:
    """The rows that are not blank. Sizes are counted on the way, since a compressed file can understate them."""
    filled: list[Row] = []
    text_bytes = 0
    cells = 0
    for row in rows:
        text_bytes = text_bytes + sum(map(len, row.cells))
        cells = cells + max(len(row.cells), 1)
        check_text(path, text_bytes)
        check_cells(path, cells)
        check_rows(path, len(filled))
        if any(row.cells):
            filled.append(row)
    if not filled:
        raise FailrankError("is empty", path=path)
    return filled


def cell_text(value: object) -> str:
    """The value as a CSV file would hold it."""
    match value:
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer() and abs(value) < 1e16:
            return str(int(value))
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case list() if len(value) < 2:
            return cell_text(value[0]) if value else ""
        case list() | dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def as_spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that trimming would change."""
    return f"'{cell}" if _FORMULA_START.match(cell) else cell


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell


def verbatim(cell: str) -> str:
    """For typed cells: an apostrophe only where `from_spreadsheet_text` or trimming would lose the start."""
    cell = cell.rstrip()
    return as_spreadsheet_text(cell) if cell[:1].isspace() or cell.startswith("'") else cell
