"""Text files and delimited tables, as editors and spreadsheets really save them."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from failrank.errors import FailrankError, cause_of

MAX_TEXT_BYTES = 500_000_000
_DELIMITERS = ",;\t|"
_SNIFFED_ROWS = 200
# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FORMULA_START = re.compile(r"'*[=+\-@\s]")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_text(path: Path) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise FailrankError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 1_000_000} MB")
        data = path.read_bytes()
    except OSError as error:
        raise FailrankError(f"{path}: {cause_of(error)}") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FailrankError(f"{path}: is a workbook or an archive; save it as CSV")
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding).lstrip("\ufeff").rstrip("\x00\x1a")
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            return text
    raise FailrankError(f"{path}: not a text file: it holds zero bytes or an unknown encoding")


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    head = data[:400].rstrip(b"\x00")
    if head.count(0) > len(head) / 8:  # UTF-16 without a mark: ASCII characters show which byte is the zero.
        return ("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be",)
    return ("utf-8", "cp1252")


def read_table(path: Path) -> list[Row]:
    """The rows that are not blank, with their cells trimmed."""
    text = read_text(path)
    declared = re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)
    delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    # Strict, or else one unclosed quote would swallow the rows after it.
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for cells in reader:
            rows.append(Row(reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error as error:
        line = rows[-1].line + 1 if rows else 1
        raise FailrankError(f"{path}: line {line}: a quote is unclosed or misplaced ({cause_of(error)})") from error
    rows = [row for row in rows[1 if declared else 0 :] if any(row.cells)]
    if not rows:
        raise FailrankError(f"{path}: is empty")
    return rows


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells, two or more."""
    reader = csv.reader(io.StringIO(text[:1_000_000], newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        widths = Counter(len(cells) for cells in islice(reader, _SNIFFED_ROWS) if len(cells) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A table as UTF-8, in which text stays text in a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([as_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    content = text.getvalue()
    # Excel needs the byte order mark to read UTF-8; plain ASCII is better off without it.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def as_spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that trimming would change."""
    return f"'{cell}" if _FORMULA_START.match(cell) else cell


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell
