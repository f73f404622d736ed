"""Finding a table's header, and the column that names its items."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from failrank.errors import FailrankError
from failrank.formats.cells import Row
from failrank.formats.names import ItemMatcher, bare, whole_number

HEADER_SEARCH_ROWS = 30
# Most telling first.
ITEM_HEADERS = (
    *("item", "filepath", "imagepath", "path", "filename", "file", "imagename", "imagefile", "image", "img"),
    *("imageid", "name", "row", "id"),
)
# These say that a column holds items. Those below only allow it.
_CLEAR = re.compile(r"(item|image|img|file|photo|picture)s?(file)?(id|name|path|url|uri)?s?|(rel|full|f)?paths?|fname")
_POSSIBLE = re.compile(r"name|row|id|idcode|sampleid|uu?id|key|ur[il]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)? ?%?|nan|-?inf|", re.IGNORECASE)
_SCORE = re.compile(r"-?\d+[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_FILE = re.compile(r"\.[a-z]\w{1,4}($|\?)|\w[/\\]\w", re.IGNORECASE)
_SAMPLE = 200
_FEWEST_IDS = 20


class Finder(Protocol):
    def find(self, text: str, /) -> object | None: ...


@dataclass(frozen=True)
class ItemColumn:
    header: Row | None
    first_row: int  # The position of the first row of data.
    column: int


def find_item_column(rows: list[Row], items: Finder) -> ItemColumn | None:
    """By known headers and by content. A column whose header clearly says so is returned even if nothing matches."""
    sample = rows[:_SAMPLE] + rows[_SAMPLE :: len(rows) // _SAMPLE + 1]
    headed = _known_headers(rows, items)
    clear = [each for each in headed.values() if _is_clear(each) and _may_name(rows, each)]
    # A table of scores may have thousands of columns, and none of those is worth a closer look.
    last = rows[:HEADER_SEARCH_ROWS][-1:]
    named = [at for at in range(_width(rows)) if at in headed or not _SCORE.fullmatch(last[0].cell(at))]
    candidates = [headed.get(column) or under_header(rows, column, items) for column in named]
    candidates = [each for each in candidates if _may_name(rows, each)]
    numbered = isinstance(items, ItemMatcher) and not items.extensions  # The items are rows, and no files.
    # The pool may be so small a part of the table that a sample misses it.
    for tried in (sample, rows)[: 1 + (len(rows) > _SAMPLE)]:
        for group in (clear, [each for each in candidates if each not in clear]):
            merits = [(merit, each) for each in group if (merit := _merit(tried, each, items))]
            # Beside a column of file names, a counter that happens to fit does not name the items.
            merits = [(merit, each) for merit, each in merits if merit[0] or each in clear or not clear or numbered]
            best = max(merits, key=lambda pair: pair[0], default=None)
            if best and (best[0][0] or best[1].column in headed or tried is rows or len(rows) <= _SAMPLE):
                return best[1]
    return min(clear, key=_rank, default=None)


def headed_item_column(rows: list[Row], items: Finder) -> ItemColumn | None:
    """By its header alone, for saying that the names in it match nothing."""
    return min(_known_headers(rows, items).values(), key=_rank, default=None)


def chosen_column(path: Path, rows: list[Row], choice: str | int, found: ItemColumn | None) -> tuple[int | None, int]:
    """The header's position and the column, from a title. From a number, which counts from 1, only the column."""
    top = list(enumerate(rows[:HEADER_SEARCH_ROWS]))
    header = top[found.first_row - 1 : found.first_row] if found and found.header else []
    for spell in (str, bare) if isinstance(choice, str) else ():
        for position, row in header or top:
            columns = [at for at, cell in enumerate(row.cells) if cell and spell(cell) == spell(str(choice))]
            if len(columns) == 1 and (header or whole_number(str(choice)) is None):
                return position, columns[0]
    if (number := whole_number(str(choice))) is not None and 0 < number <= _width(rows):
        return None, number - 1
    titles = ", ".join(f"{cell!r:.30}" for cell in (header or top)[0][1].cells[:12])
    raise FailrankError(f"has no single column {choice!r:.80}; give one of {titles}, or its number from 1", path=path)


def _width(rows: list[Row]) -> int:
    """Without the empty cells that a spreadsheet may add to each row."""
    top = rows[:HEADER_SEARCH_ROWS]
    return max((at + 1 for row in top for at, cell in enumerate(row.cells) if cell), default=0)


def _known_headers(rows: list[Row], items: Finder) -> dict[int, ItemColumn]:
    """Of the fullest row near the top that has any, since a title may hold such a word too."""
    best: dict[int, ItemColumn] = {}
    width = _width(rows)
    most = min(width, 2) - 1
    for position, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if any(_FILE.search(cell) and items.find(cell) is not None for cell in row.cells):
            break
        if not _is_known(first := row.cell(0)) and (_FILE.search(first) or items.find(first) is not None):
            continue  # A class may be called "photo".
        known = [column for column, cell in enumerate(row.cells) if _is_known(cell)]
        filled = sum(map(bool, row.cells)) + (not row.cell(0))
        if known and filled > most:
            best = {column: ItemColumn(row, position + 1, column) for column in known}
            most = filled
            if filled >= width - 1:
                break
    return best


def under_header(rows: list[Row], column: int, items: Finder) -> ItemColumn:
    """Under a header that is not known, the data begins where the cells look like names."""
    top = rows[:HEADER_SEARCH_ROWS]
    titles = next((at for at, row in enumerate(top) if any(row.cells[1:])), 0)
    cells = [row.cell(column) for row in top]
    files = [at for at in range(titles, len(top)) if _FILE.search(cells[at])]
    # Only a title or a header that holds a file's name is followed by a cell without one.
    start = next((at for at in files if at + 1 in (*files, len(top)) or items.find(cells[at]) is not None), None)
    if start is None or any(items.find(cell) is not None for cell in cells[titles:start] if cell):
        start = titles if _is_data(cells[titles], items) else titles + 1
    return ItemColumn(rows[start - 1] if start > titles else None, start, column)


def _is_data(cell: str, items: Finder) -> bool:
    """An id has digits and no space, unlike `top1`, `Photo 2024` and `Unnamed: 0`."""
    is_id = " " not in cell and re.search(r"^\d|\d.*\d", cell)
    return bool(cell and (is_id or _FILE.search(cell) or items.find(cell) is not None))


def _may_name(rows: list[Row], place: ItemColumn) -> bool:
    """Scores, class numbers and row counters do not, even if the images are called 0.png and 1.png."""
    cells = [cell for row in rows[place.first_row : place.first_row + _SAMPLE] if (cell := row.cell(place.column))]
    title = _title(place)
    cells = [cell for cell in cells if cell != title]
    if not cells:
        return _is_clear(place)
    if not all(map(_NUMBER.fullmatch, cells)):
        return True
    if not all(cell.isdecimal() and len(cell) < 40 for cell in cells):
        return _is_known(title) and sum(map(str.isdecimal, cells)) > len(cells) / 2
    if _is_known(title):
        return bare(title) in ITEM_HEADERS or len(set(cells)) > len(cells) / 2
    if len(set(cells)) < len(cells):
        return False
    if any(len(cell) > 1 and cell.startswith("0") for cell in cells):
        return True
    counts = all(int(after) - int(before) == 1 for before, after in pairwise(cells)) and int(cells[0]) < 2
    unnamed = place.header is not None and re.fullmatch(r"|unnamed\d+|index", bare(title))
    classes = re.search("label|class|pred|target|top", bare(title))
    many = len(cells) >= _FEWEST_IDS or min(map(len, cells)) > 3
    return place.column == 0 and many and not (counts or unnamed or classes)


def _merit(rows: list[Row], place: ItemColumn, items: Finder) -> tuple[bool, int, int] | None:
    """Whether the matches look like files, how telling the header is, and how many items match."""
    cells = dict.fromkeys(row.cell(place.column) for row in rows if row is not place.header)
    matches = [cell for cell in cells if cell and items.find(cell) is not None]
    if not matches:
        return None
    files = any(map(_FILE.search, matches))
    # One class may well be called as an image is, like cat and cat.png.
    if not files and not _is_known(_title(place)) and len(cells) < (len(rows) - place.first_row) / 2:
        return None
    return files, -_rank(place), len(matches)


def _title(place: ItemColumn) -> str:
    return place.header.cell(place.column) if place.header else ""


def _is_known(title: str) -> bool:
    return bool(_CLEAR.fullmatch(name := bare(title)) or _POSSIBLE.fullmatch(name))


def _is_clear(place: ItemColumn) -> bool:
    return bool(_CLEAR.fullmatch(bare(_title(place))))


def _rank(place: ItemColumn) -> int:
    name = bare(_title(place))
    return ITEM_HEADERS.index(name) if name in ITEM_HEADERS else len(ITEM_HEADERS) + (not _is_known(name))
