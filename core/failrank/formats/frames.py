"""A table by columns, for those that hold many numbers: from a file of any kind, or from a pandas DataFrame."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError
from failrank.files import is_path, user_path
from failrank.formats.arrays import Matrix, is_numpy_file
from failrank.formats.cells import Row, cell_text, from_spreadsheet_text
from failrank.formats.columns import find_item_column
from failrank.formats.json_records import as_rows, is_json, parse_records
from failrank.formats.limits import check_array, check_cells, check_rows, fitting_in_memory
from failrank.formats.names import ItemMatcher
from failrank.formats.nested import flat_fields, is_nested, parts_of
from failrank.formats.parquet import read_parquet_frame
from failrank.formats.text import container_of, parse_table, read_table, read_text
from failrank.records import Floats, Ints, Mask

_SAMPLE = 200
_ROWS_TRIED = 1000
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_VECTOR = re.compile(r"\[[-+.,\de\s]+\]", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: NDArray[Any]  # numbers, or else text
    in_vector: bool = False

    @cached_property
    def texts(self) -> list[str]:
        return [from_spreadsheet_text(cell_text(cell).strip()) for cell in self.cells.tolist()]

    @cached_property
    def are_empty(self) -> Mask:
        return np.array([text.lower() in _NO_VALUE for text in self.texts])

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of its values are numbers, by a sample."""
        numbers, faulty = _parsed(self.cells[:: len(self.cells) // _SAMPLE + 1])
        return bool(np.sum(~np.isnan(numbers)) > faulty.sum())

    @cached_property
    def is_whole(self) -> bool:
        """Whether no value has a fraction, by a sample."""
        return not np.any(abs(np.modf(self.sample)[0]) > 0)

    @cached_property
    def sample(self) -> Floats:
        """Of the same rows in each column, with NaN where there is no number."""
        return _parsed(self.cells[:: len(self.cells) // _ROWS_TRIED + 1])[0]


def _parsed(cells: NDArray[Any]) -> tuple[Floats, Mask]:
    """The numbers, with NaN where there is none, and which cells hold something else."""
    with np.errstate(over="ignore"):
        try:
            return cells.astype(np.float32), np.zeros(len(cells), dtype=bool)
        except (TypeError, ValueError, OverflowError):
            import pandas as pd

            texts = pd.Series([cell_text(cell).strip().lower() for cell in cells.tolist()], dtype=object)
            plain = texts.str.rstrip("% \u00a0").str.replace(",", ".")
            numbers = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64) / np.where(
                texts.str.endswith("%"), 100, 1
            )
            return numbers.astype(np.float32), np.isnan(numbers) & ~texts.isin(_NO_VALUE).to_numpy()


@dataclass(frozen=True)
class Frame:
    origin: str  # the file, or the argument's name
    names: list[str] | None  # the item of each row, if the table says
    columns: list[Column]  # all the others
    place: Callable[[int], str]  # of a row, as its user counts

    def numbers(self, columns: list[Column]) -> Floats:
        """The values, (N, len(columns)), with NaN for an empty cell."""
        check_array(self.origin, len(columns) * len(columns[0].cells) * np.dtype(np.float32).itemsize)
        values = np.empty((len(columns[0].cells), len(columns)), np.float32)
        for position, column in enumerate(columns):
            values[:, position], faulty = _parsed(column.cells)
            if (faulty := faulty | np.isinf(values[:, position])).any():
                row = int(faulty.argmax())
                raise self.error(row, f"{column.texts[row]!r:.60} under {column.header!r:.60} is not a number")
        return values

    def filled(self, values: Floats) -> Ints:
        """The rows that have values. An item's row may be wholly empty, as where the model failed on it."""
        gaps = np.isnan(values)
        faulty = gaps.any(axis=1) & ~(gaps.all(axis=1) & (self.names is not None))
        if faulty.any():
            raise self.error(int(faulty.argmax()), "a value is missing")
        if gaps.all():
            raise FailrankError("has no values", path=self.origin)
        return np.flatnonzero(~gaps[:, 0])

    def matrix(self, values: Floats) -> Matrix:
        rows = self.filled(values)
        names = None if self.names is None else [self.names[row] for row in rows]
        return Matrix(self.origin, values[rows] if len(rows) < len(values) else values, names)

    def error(self, row: int, cause: str) -> FailrankError:
        return FailrankError(f"{self.place(row)}: {cause}", path=self.origin)


def frame_of(source: Any, argument: str, items: ItemMatcher) -> Frame | None:
    """The table that the source is, or None for an array or a NumPy file."""
    if not is_path(source):
        is_pandas = any(kind.__module__.partition(".")[0] == "pandas" for kind in type(source).__mro__)
        return _pandas_frame(source, argument, items) if is_pandas and hasattr(source, "iloc") else None
    if is_numpy_file(path := user_path(source)):
        return None
    with fitting_in_memory(path):
        if container_of(path) == "parquet":
            return _pandas_frame(read_parquet_frame(path), str(path), items, first_row=1)
        return _frame_of_rows(str(path), _rows(path), items)


def _rows(path: Path) -> list[Row]:
    if container_of(path) != "text":
        return read_table(path)
    text = read_text(path)
    if not is_json(path, text):
        return parse_table(path, text)
    return as_rows(path, [replace(record, fields=flat_fields(record.fields)) for record in parse_records(path, text)])


def _frame_of_rows(origin: str, rows: list[Row], items: ItemMatcher) -> Frame:
    if found := find_item_column(rows, items):
        header, body, item = found.header, rows[found.first_row :], found.column
    else:
        item = None
        header, body = _header_and_body(rows)
    body = [row for row in body if header is None or row.cells != header.cells]  # Joined files repeat it.
    if not body:
        raise FailrankError("has no row below its header", path=origin)
    width = len(header.cells) if header else max(len(row.cells) for row in body)
    if long := next((row for row in body if any(row.cells[width:])), None):
        raise FailrankError(f"{long.place}: more cells than the header has; quote values with commas", path=origin)
    columns = [
        Column(
            from_spreadsheet_text(header.cell(at)) if header else "", np.array([row.cell(at) for row in body], object)
        )
        for at in range(width)
    ]
    names = None if item is None else columns.pop(item).texts
    return _frame(origin, names, columns, lambda row: body[row].place)


def _header_and_body(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """For a table without items. Titles are narrower than it, and a header has a word, or else counts from zero."""
    widths = [sum(map(bool, row.cells)) for row in rows[:_SAMPLE]]
    start = next((at for at, width in enumerate(widths) if width > 1), 0)
    first = [cell for cell in rows[start].cells if cell]
    counts = len(first) > 1 and first == [str(number) for number in range(len(first))]
    if counts or _parsed(np.array(first, object))[1].any():
        return rows[start], rows[start + 1 :]
    return None, rows[start:]


def _pandas_frame(table: Any, origin: str, items: ItemMatcher, first_row: int = 0) -> Frame:
    """An index names the items, unless it is the one of whole numbers that pandas gives by itself."""
    if table.ndim == 1:
        table = table.to_frame("" if table.name is None else table.name)
    if table.empty:
        raise FailrankError("is empty", path=origin)
    check_rows(origin, len(table))
    index = table.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    named = [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]
    columns = [Column("item" if level.name is None else str(level.name), _cells(level)) for level in named]
    columns += [Column(str(header).strip(), _cells(values)) for header, values in table.items()]
    possible = [c for c in columns if c.cells.dtype.kind != "f" and _vector(c.cells[0]) is None and not _nests(c)]
    sample = zip(*(Column("", column.cells[:: len(table) // _SAMPLE + 1]).texts for column in possible), strict=True)
    rows = [Row(0, [column.header for column in possible]), *(Row(0, list(cells)) for cells in sample)]
    names = None
    if possible and (found := find_item_column(rows, items)):
        columns.remove(possible[found.column])
        names = possible[found.column].texts
    return _frame(origin, names, columns, lambda row: f"row {row + first_row}")


def _cells(values: Any) -> NDArray[Any]:
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
    return np.asarray(values if is_plain else values.to_numpy(dtype=object, na_value=None))


def _frame(origin: str, names: list[str] | None, columns: list[Column], place: Callable[[int], str]) -> Frame:
    """It leaves out the row counter that `to_csv` writes, and makes a column of each place in a column of vectors."""
    is_counter = len(columns) > 1 and columns[0].header in ("", "Unnamed: 0") and columns[1].header != ""
    if is_counter and all(map(str.isdecimal, columns[0].texts)):
        columns = columns[1:]
    frame = Frame(origin, names, columns, place)
    return replace(frame, columns=[part for column in columns for part in _spread_out(frame, column)])


def _nests(column: Column) -> bool:
    return column.cells.dtype == object and any(map(is_nested, column.cells[:_SAMPLE]))


def _spread_out(frame: Frame, column: Column) -> list[Column]:
    if _nests(column):
        rows = [parts_of(column.header, cell) for cell in column.cells]
        headers = dict.fromkeys(header for row in rows for header in row)
        check_cells(Path(frame.origin), len(headers) * len(rows))
        return [Column(header, np.array([row.get(header, "") for row in rows], object)) for header in headers]
    first = next((vector for cell in column.cells[:_SAMPLE] if (vector := _vector(cell)) is not None), None)
    if first is None:
        return [column]
    check_array(frame.origin, len(column.cells) * first.nbytes)
    values = np.full((len(column.cells), len(first)), np.nan, np.float32)
    for row, cell in enumerate(column.cells):
        if (vector := _vector(cell)) is not None and len(vector) == len(first):
            values[row] = vector
        elif vector is not None or str(cell).lower() not in _NO_VALUE:
            raise frame.error(row, f"needs {len(first)} numbers under {column.header!r:.60}, as the rows above have")
    return [Column(f"{column.header or 'prob'}_{at}", values[:, at], in_vector=True) for at in range(len(first))]


def _vector(cell: object) -> Floats | None:
    if isinstance(cell, str) and _VECTOR.fullmatch(cell):
        cell = cell[1:-1].replace(",", " ").split()
    if not isinstance(cell, np.ndarray | list | tuple):
        return None
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        return np.asarray(cell, np.float32).ravel() if len(cell) else None
    return None
