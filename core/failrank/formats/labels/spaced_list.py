"""A list with a path, a space and a class on each line, as Caffe's and ImageNet's val.txt have."""

import re
from itertools import islice
from pathlib import Path

from failrank.formats.cells import Row
from failrank.formats.limits import check_lines, fitting_in_memory
from failrank.formats.names import ItemMatcher

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_EXTENSION = re.compile(r'\.\w{2,5}(?="?(?: |$))')
_DELIMITER = re.compile(r"[,;\t|]")
_LINES_TRIED = 200


def spaced_rows(path: Path, text: str, items: ItemMatcher) -> list[Row] | None:
    """None if the text is no such list. Paths and class names may have spaces too."""
    top = [_cells(line, items) for match in islice(_LINE.finditer(text), _LINES_TRIED) if (line := match[1].strip())]
    if sum(_is_entry(name, label, items) for name, label in top) * 2 < max(len(top), 1):
        return None
    check_lines(path, text)
    with fitting_in_memory(path):
        lines = enumerate((match[1].strip() for match in _LINE.finditer(text)), 1)
        return [Row(number, _cells(line, items)) for number, line in lines if line]


def _cells(line: str, items: ItemMatcher) -> list[str]:
    """The path ends with its extension or, if it has none, at the last space."""
    ends = [found.end() for found in _EXTENSION.finditer(line) if found[0].lower() in items.extensions]
    end = ends[-1] if ends else line.rfind(" ") if " " in line else len(line)
    return [line[:end].strip('" '), line[end:].strip('" ')]


def _is_entry(name: str, label: str, items: ItemMatcher) -> bool:
    if not label or _DELIMITER.search(label) or "\t" in name:
        return False
    if _DELIMITER.search(name):  # A table's row may end in a path too.
        return items.find_path(name) is not None
    return name[name.rfind(".") :].lower() in items.extensions or items.find(name) is not None
