"""Text files and tables, as editors and spreadsheets really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

import chardet

from failrank.errors import FailrankError, cause_of
from failrank.formats.cells import Row, as_spreadsheet_text, from_spreadsheet_text
from failrank.formats.limits import check_csv, check_text, fitting_in_memory
from failrank.formats.parquet import PARQUET_MARK, read_parquet
from failrank.formats.workbook import is_workbook, read_workbook

__all__ = ["Row", "as_csv", "container_of", "from_spreadsheet_text", "parse_table", "read_table", "read_text"]

_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_OLD_OFFICE_MARK = b"\xd0\xcf\x11\xe0"
_DELIMITERS = ",;\t|"
_SNIFFED_ROWS = 200
_BYTES_AT_ONCE = 1 << 20
# Not StringIO's lines, as it would copy the text at four bytes a character.
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")


def container_of(path: Path) -> Literal["parquet", "workbook", "zip", "text"]:
    """What kind of file it is, by its content."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            return "text"  # A pipe, which can be read only once.
        with path.open("rb") as stream:
            mark = stream.read(5)
    except OSError as error:
        raise FailrankError(cause_of(error), path=path) from error
    if mark.startswith(_OLD_OFFICE_MARK):
        raise FailrankError("is an old or encrypted workbook; save it as CSV or .xlsx, with no password", path=path)
    if mark.startswith(_ZIP_MARKS):
        return "workbook" if is_workbook(path) else "zip"
    # A text may begin with the same four letters.
    return "parquet" if mark.startswith(PARQUET_MARK) and not mark.decode("latin-1").isprintable() else "text"


def read_text(path: Path) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    with fitting_in_memory(path):
        return _decoded(path, _content(path))


def _content(path: Path) -> bytearray:
    data = bytearray()
    try:
        check_text(path, path.stat().st_size)
        with path.open("rb") as stream:
            while part := stream.read(_BYTES_AT_ONCE):
                data += part
                check_text(path, len(data))  # A pipe states no size.
    except OSError as error:
        raise FailrankError(cause_of(error), path=path) from error
    return data


def _decoded(path: Path, data: bytearray) -> str:
    if data.startswith((*_ZIP_MARKS, _OLD_OFFICE_MARK)):
        raise FailrankError("is a workbook or an archive; save it as CSV", path=path)
    # All of it is examined, since the only accent may be on the last line. DOS ends a file with Ctrl-Z.
    encoding = chardet.detect(data.rstrip(b"\x1a"), max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    with suppress(UnicodeDecodeError):
        if encoding and "\x00" not in (text := data.decode(encoding).lstrip("\ufeff").rstrip("\x00\x1a")):
            return text
    raise FailrankError("not a text file: it holds zero bytes, control codes or an unknown encoding", path=path)


def read_table(path: Path) -> list[Row]:
    """The rows of a CSV, Excel or Parquet file that are not blank, with their cells as trimmed text."""
    container = container_of(path)
    if container == "parquet":
        return read_parquet(path)
    return read_workbook(path) if container == "workbook" else parse_table(path, read_text(path))


def parse_table(path: Path, text: str) -> list[Row]:
    declared = re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)
    delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    check_csv(path, text, delimiter)
    with fitting_in_memory(path):
        rows = _filled_rows(path, text, delimiter, after_line=1 if declared else 0)
    if not rows:
        raise FailrankError("is empty", path=path)
    return rows


def _filled_rows(path: Path, text: str, delimiter: str, after_line: int) -> list[Row]:
    lines = (line[0] for line in _LINE.finditer(text))
    # Strict, or else one unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    line = 0
    try:
        for cells in reader:
            line = reader.line_num
            if any(trimmed := [cell.strip() for cell in cells]) and line > after_line:
                rows.append(Row(line, trimmed))
    except csv.Error as error:
        fault = f"a quote is unclosed or misplaced ({cause_of(error)})"
        raise FailrankError(f"line {line + 1}: {fault}", path=path) from error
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
