"""Excel workbooks (.xlsx) as tables."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from failrank.errors import FailrankError, cause_of
from failrank.formats.cells import Row, cell_text, filled_rows, verbatim
from failrank.formats.limits import check_cells, check_rows, check_text, fitting_in_memory

MAX_SHEET_ROWS = 1_048_576
_WIDE_ROW = 128
_BYTES_AT_ONCE = 1 << 20
# XML cannot hold control characters, so Excel writes them as _x0001_, and escapes text that looks like that.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")

# About styles and validation rules, which are not read.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def read_workbook(path: Path) -> list[Row]:
    """The first visible sheet that has two columns, so that a cover sheet is passed over; or else the first."""
    try:
        _check_parts(path)
        # From a stream, since openpyxl judges a path by its extension.
        with fitting_in_memory(path), path.open("rb") as stream, closing(_Sheets(path, stream)) as sheets:
            first: list[Row] = []
            for title in sheets.visible():
                table = filled_rows(path, chain([Row(0, [title])], sheets.rows(title)))[1:]
                if any(sum(map(bool, row.cells)) > 1 for row in table):
                    return table
                first = first or table
            return filled_rows(path, first)
    except FailrankError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, the XML or openpyxl, each in its own way.
        raise FailrankError(f"not a readable workbook: {cause_of(error)}", path=path) from error


def _check_parts(path: Path) -> None:
    """openpyxl takes microseconds for each element. No real workbook has so many within the limit of text."""
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        check_text(path, sum(part.file_size for part in parts))
        elements = 0
        for part in parts:
            with archive.open(part) as stream:
                while xml := stream.read(_BYTES_AT_ONCE):
                    elements += xml.count(b"<") - xml.count(b"</")
                    check_cells(path, elements)


class _Sheets:
    """openpyxl gives either formulas or their results. The results are loaded only if a formula is met."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self._path = path
        self._stream = stream
        self._cells_read = 0  # in all the sheets, the empty ones before a row's last included
        self._books: dict[bool, Any] = {}

    def close(self) -> None:
        for book in self._books.values():
            book.close()

    def visible(self) -> list[str]:
        return [sheet.title for sheet in self._book(results=False).worksheets if sheet.sheet_state == "visible"]

    def rows(self, title: str) -> Iterator[Row]:
        from openpyxl.utils.escape import unescape

        results = None
        for number, cells in self._counted(title):
            if any(cell.data_type == "f" for cell in cells):
                results = results or self._cells(title, results=True)
                computed = next(row for at, row in results if at == number)
                # A script that wrote "=1+1" left a formula with no result, and meant the text.
                cells = [
                    typed if result.value is None and result.data_type == "n" else result
                    for typed, result in zip(cells, computed, strict=True)
                ]
            yield Row(number, ["" if cell.value is None else unescape(_shown(cell)).strip() for cell in cells], "row")

    def _counted(self, title: str) -> Iterator[tuple[int, Sequence[Any]]]:
        """One cell far to the right makes a row of thousands, so a sheet with such a row is counted ahead, whole."""
        rows = self._cells(title, results=False)
        for number, cells in rows:
            if len(cells) > _WIDE_ROW:
                for later, row in self._cells(title, results=False):
                    self._count(len(row) if later >= number else 0)
                yield from chain([(number, cells)], rows)
                return
            self._count(len(cells))
            yield number, cells

    def _count(self, cells: int) -> None:
        self._cells_read += cells
        check_cells(self._path, self._cells_read)

    def _cells(self, title: str, results: bool) -> Iterator[tuple[int, Sequence[Any]]]:
        """The rows that have any, with their numbers."""
        sheet = self._book(results)[title]
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
        for number, cells in enumerate(sheet.iter_rows(), 1):
            check_rows(self._path, number)
            if cells:
                yield number, cells

    def _book(self, results: bool) -> Any:
        from openpyxl import load_workbook

        if results not in self._books:
            self._books[results] = load_workbook(self._stream, read_only=True, data_only=results, keep_links=False)
        return self._books[results]


def _shown(cell: Any) -> str:
    """The number 7 in the format 000 is 007 to whoever looks at the sheet."""
    text = cell_text(cell.value)
    padded = cell.data_type == "n" and text.isdecimal() and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if padded else text


def write_workbook(stream: BinaryIO, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One sheet, in which every cell is text, and stays text when it is edited."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"
    sheet.column_dimensions["A"].width = 40

    def text_cell(text: str) -> Any:
        cell = WriteOnlyCell(sheet, _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", verbatim(text)))
        cell.data_type = "s"
        cell.number_format = "@"
        return cell

    for row in chain([header], rows):
        sheet.append([text_cell(text) if text else None for text in row])
    book.save(stream)
