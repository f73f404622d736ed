"""Labels in and out as CSV."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.names import ClassMatcher, ItemMatcher, bare
from failrank.formats.text import Row, as_csv, from_spreadsheet_text, read_table
from failrank.records import CODE_OF_ANSWER

EXPORT_COLUMNS = (
    "item",
    "label",
    "answer",
    "predicted",
    "outcome",
    "source",
    "selector",
    "annotator",
    "time",
)

# Headers, most telling first.
ITEM_HEADERS = (
    *("item", "filepath", "imagepath", "path", "filename", "file", "imagename", "imagefile", "image", "img"),
    *("imageid", "name", "row", "id"),
)
_LABEL_HEADERS = ("label", "truelabel", "trueclass", "truth", "groundtruth", "class", "classname", "category")
# Such as imagenet_class_index or true_label_id.
_LABEL_HEADER = re.compile(r".*(label|class|category|target)(index|idx|id|name)?")
_NOT_A_LABEL = re.compile("pred|model|score|prob|conf|correct")
_CODE_OF_WORD = {bare(answer.value): code for answer, code in CODE_OF_ANSWER.items()}
_HEADER_SEARCH_ROWS = 30
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class _Layout:
    first_row: int
    header: list[str] | None
    item: int
    label: int
    answer: int | None = None
    # Under a header that does not say "label", a number could be anything, so only names count.
    names_only: bool = False


def read_labels(path: Path, items: ItemMatcher, classes: ClassMatcher) -> dict[int, int]:
    """Answer codes by item position. A row with an empty label is passed over; any bad row refuses the file."""
    rows = read_table(path)
    layout = _find_layout(path, rows, items, classes)
    codes: dict[int, int] = {}
    first_lines: dict[int, int] = {}
    problems = []
    for row in rows[layout.first_row :]:
        if row.cells == layout.header:  # Files that were joined end to end repeat it.
            continue
        try:
            if layout.header and any(row.cells[len(layout.header) :]):
                raise FailrankError("more cells than the header has; put quotes around names with commas")
            code = _code(row, layout, classes)
            # A row without its label cell at all may be one with another delimiter.
            if code is None and len(row.cells) > layout.label:
                continue
            name = row.cell(layout.item)
            if (item := find_item(name, items)) is None:
                raise FailrankError(f"unknown or ambiguous item {_short(name)}")
            if code is not None and codes.setdefault(item, code) != code:
                raise FailrankError(f"{_short(name)} has another label on line {first_lines[item]}")
            first_lines.setdefault(item, row.line)
        except FailrankError as problem:
            problems.append(f"line {row.line}: {problem}")
    if problems:
        more = f"; and {len(problems) - _PROBLEMS_SHOWN} more" if len(problems) > _PROBLEMS_SHOWN else ""
        raise FailrankError(f"{path}: {'; '.join(problems[:_PROBLEMS_SHOWN])}{more}")
    return codes


def is_export(path: Path) -> bool:
    """Whether the file begins as `labels_as_csv` begins one."""
    with path.open("rb") as stream:
        return ",".join(EXPORT_COLUMNS[:3]).encode() in stream.read(32)


def has_hunted_rows(path: Path) -> bool:
    """Whether the file is an export, or was made from one, with labels that a selector chose or stratified."""
    rows = (set(row.cells[2:]) for row in read_table(path))
    return any(cells & {"hunted", "audited"} and "random" not in cells for cells in rows)


def labels_as_csv(rows: Iterable[Sequence[str]]) -> bytes:
    """Rows in the order of EXPORT_COLUMNS."""
    return as_csv(EXPORT_COLUMNS, rows)


def _code(row: Row, layout: _Layout, classes: ClassMatcher) -> int | None:
    if not (label := row.cell(layout.label)):
        word = row.cell(layout.answer)
        if word and bare(word) not in _CODE_OF_WORD:
            raise FailrankError(f"no label, and an unknown answer {_short(word)}")
        return _CODE_OF_WORD.get(bare(word))
    find = classes.find if layout.names_only else classes.find_name_or_index
    for spelling in (from_spreadsheet_text(label), label):
        if (found := find(spelling)) is not None:
            return found
    raise FailrankError(f"unknown class {_short(label)}")


def find_item(cell: str, items: ItemMatcher) -> int | None:
    found = items.find(from_spreadsheet_text(cell))
    return items.find(cell) if found is None else found


def _find_layout(path: Path, rows: list[Row], items: ItemMatcher, classes: ClassMatcher) -> _Layout:
    for position, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        headers = [bare(cell) for cell in row.cells]
        item = next((headers.index(header) for header in ITEM_HEADERS if header in headers), None)
        if item is not None and sum(map(bool, headers)) > 1 and find_item(row.cell(0), items) is None:
            return _layout_below(path, position, row, item)
    # With no header that we know, two columns can only be the item and its label.
    position = next((position for position, row in enumerate(rows) if row.cell(1)), -1)
    if position >= 0 and not any(any(row.cells[2:]) for row in rows):
        name, label = rows[position].cells[:2]
        if re.search(r"[\d./]", name) or find_item(name, items) is not None or classes.find(label) is not None:
            return _Layout(position, None, 0, 1)
        return _layout_below(path, position, rows[position], 0)
    raise FailrankError(f"{path}: needs a header row with the columns 'item' and 'label'")


def _layout_below(path: Path, position: int, header: Row, item: int) -> _Layout:
    others = {column: bare(cell) for column, cell in enumerate(header.cells) if bare(cell) and column != item}
    possible = {column: name for column, name in others.items() if not _NOT_A_LABEL.search(name)}
    best = next((name for name in _LABEL_HEADERS if name in possible.values()), None)
    named = [column for column, name in possible.items() if (name == best if best else _LABEL_HEADER.fullmatch(name))]
    candidates = named or (list(possible) if len(others) == 1 else [])
    if len(candidates) != 1:
        raise FailrankError(f"{path}: line {header.line}: cannot tell which column has the labels; name one 'label'")
    answer = next((column for column, name in others.items() if name == "answer"), None)
    return _Layout(position + 1, header.cells, item, candidates[0], answer, names_only=not named)


def _short(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
