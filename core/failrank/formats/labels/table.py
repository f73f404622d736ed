"""Labels in and out as a table with a row for each item, whatever kind of file holds it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from failrank.errors import FailrankError
from failrank.formats.cells import from_spreadsheet_text
from failrank.formats.columns import HEADER_SEARCH_ROWS, ITEM_HEADERS
from failrank.formats.json_records import as_json_lines
from failrank.formats.labels.export import EXPORT_COLUMNS, Export
from failrank.formats.labels.intake import Intake, short
from failrank.formats.names import ClassMatcher, ItemMatcher, bare
from failrank.formats.parquet import write_parquet
from failrank.formats.text import Row, as_csv, parse_table, read_text
from failrank.formats.workbook import MAX_SHEET_ROWS, write_workbook
from failrank.records import CODE_OF_ANSWER

# Most telling first.
_LABEL_HEADERS = ("label", "truelabel", "trueclass", "truth", "groundtruth", "class", "classname", "category")
# Such as imagenet_class_index or true_label_id.
_LABEL_HEADER = re.compile(r".*(label|class|category|target)(index|idx|id|name)?")
NOT_A_LABEL = re.compile("pred|model|score|prob|conf|correct")
_CODE_OF_WORD = {bare(answer.value): code for answer, code in CODE_OF_ANSWER.items()}


@dataclass(frozen=True)
class _Layout:
    first_row: int
    header: list[str] | None
    item: int
    label: int
    answer: int | None = None
    # Under a header that does not say "label", a number could be anything, so only names count.
    names_only: bool = False


def read_rows(rows: list[Row], intake: Intake, find: Callable[[str], int | None] | None = None) -> None:
    """A row with an empty label is passed over. `find` takes the place of the matcher's."""
    layout = _find_layout(intake.path, rows, intake.items, intake.classes)
    for row in rows[layout.first_row :]:
        if row.cells == layout.header:  # Files that were joined end to end repeat it.
            continue
        with intake.at(row.place):
            if layout.header and any(row.cells[len(layout.header) :]):
                raise FailrankError("more cells than the header has; put quotes around names with commas")
            code = _code(row, layout, intake.classes)
            # A row without its label cell at all may be one with another delimiter.
            if code is None and (len(row.cells) > layout.label or row.unit != "line"):
                continue
            name = row.cell(layout.item)
            intake.add(name, find(name) if find else intake.items.find(name), code)


def label_columns(header: Row, item: int | None = None) -> list[int]:
    """The columns whose header says best that they hold the labels."""
    names = {column: bare(cell) for column, cell in enumerate(header.cells) if column != item}
    possible = {column: name for column, name in names.items() if not NOT_A_LABEL.search(name)}
    best = next((name for name in _LABEL_HEADERS if name in possible.values()), None)
    return [column for column, name in possible.items() if (name == best if best else _LABEL_HEADER.fullmatch(name))]


def is_superseded(path: Path, export: Export) -> bool:
    """Whether the file is a CSV export with no item or column that `export` lacks."""
    try:
        header, *rows = parse_table(path, read_text(path))
    except FailrankError:
        return False
    items = {item for item, *_ in export.rows}
    return tuple(header.cells) == EXPORT_COLUMNS and all(from_spreadsheet_text(row.cell(0)) in items for row in rows)


def any_hunted(rows: list[Row]) -> bool:
    """Whether the table is an export, or was made from one, with labels that a selector chose or stratified."""
    return any(cells & {"hunted", "audited"} and "random" not in cells for cells in (set(r.cells[2:]) for r in rows))


def labels_as_csv(rows: Iterable[Sequence[str]]) -> bytes:
    """Rows in the order of EXPORT_COLUMNS."""
    return as_csv(EXPORT_COLUMNS, rows)


def write_csv(export: Export, stream: BinaryIO) -> None:
    stream.write(labels_as_csv(export.rows))


def write_excel(export: Export, stream: BinaryIO) -> None:
    if len(export.rows) >= MAX_SHEET_ROWS:
        raise FailrankError(
            f"a sheet holds at most {MAX_SHEET_ROWS:,} rows; export as CSV or Parquet", path=export.path
        )
    write_workbook(stream, "labels", EXPORT_COLUMNS, export.rows)


def write_parquet_table(export: Export, stream: BinaryIO) -> None:
    write_parquet(stream, EXPORT_COLUMNS, export.rows)


def write_json_lines(export: Export, stream: BinaryIO) -> None:
    records = ({key: cell or None for key, cell in zip(EXPORT_COLUMNS, row, strict=True)} for row in export.rows)
    stream.write(as_json_lines(records))


def _code(row: Row, layout: _Layout, classes: ClassMatcher) -> int | None:
    if not (label := row.cell(layout.label)):
        word = row.cell(layout.answer)
        if word and bare(word) not in _CODE_OF_WORD:
            raise FailrankError(f"no label, and an unknown answer {short(word)}")
        return _CODE_OF_WORD.get(bare(word))
    find = classes.find if layout.names_only else classes.find_name_or_index
    for spelling in (from_spreadsheet_text(label), label):
        if (found := find(spelling)) is not None:
            return found
    raise FailrankError(f"unknown class {short(label)}")


def _find_layout(path: Path, rows: list[Row], items: ItemMatcher, classes: ClassMatcher) -> _Layout:
    for position, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        headers = [bare(cell) for cell in row.cells]
        item = next((headers.index(header) for header in ITEM_HEADERS if header in headers), None)
        if item is not None and sum(map(bool, headers)) > 1 and items.find(row.cell(0)) is None:
            return _layout_below(path, position, row, item)
    # With no header that we know, two columns can only be the item and its label.
    position = next((position for position, row in enumerate(rows) if row.cell(1)), -1)
    if position >= 0 and not any(any(row.cells[2:]) for row in rows):
        name, label = rows[position].cells[:2]
        if re.search(r"[\d./]", name) or items.find(name) is not None or classes.find(label) is not None:
            return _Layout(position, None, 0, 1)
        return _layout_below(path, position, rows[position], 0)
    raise FailrankError("needs a header row with the columns 'item' and 'label'", path=path)


def _layout_below(path: Path, position: int, header: Row, item: int) -> _Layout:
    others = {column: bare(cell) for column, cell in enumerate(header.cells) if bare(cell) and column != item}
    named = label_columns(header, item)
    candidates = named or [
        column for column, name in others.items() if len(others) == 1 and not NOT_A_LABEL.search(name)
    ]
    if len(candidates) != 1:
        where = f"{header.place}: " if header.line else ""
        raise FailrankError(f"{where}cannot tell which column has the labels; name one 'label'", path=path)
    answer = next((column for column, name in others.items() if name == "answer"), None)
    return _Layout(position + 1, header.cells, item, candidates[0], answer, names_only=not named)
