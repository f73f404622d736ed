"""CVAT's ImageNet format without images: `synsets.txt`, and a list of images for each subset.

With images, it is class folders.
"""

import posixpath
import re
from collections import Counter

from failrank.errors import FailrankError
from failrank.formats.labels.export import Export, Files
from failrank.formats.labels.intake import Intake, several_labels, short
from failrank.formats.limits import check_classes, check_lines
from failrank.formats.names import ItemMatcher

CLASSES_FILE = "synsets.txt"
# A name with spaces is in quotes, and its extension is outside them.
_QUOTED = re.compile(r'"([^"]*)"(\S*)((?:\s+-?\d{1,9})*)')
_PLAIN = re.compile(r"(.+?)()((?:\s+-?\d{1,9})*)")
_LINE_END = re.compile(r"\r\n|[\r\n]")
_MAX_LINE_LENGTH = 5000


def read_subset(text: str, synsets: str, intake: Intake) -> None:
    check_lines(intake.path, text)
    check_classes(intake.path, max(map(synsets.rstrip().count, "\r\n")) + 1)
    listed = [line.strip() for line in _LINE_END.split(synsets.rstrip())]
    for number, line in enumerate(map(str.strip, _LINE_END.split(text)), 1):
        if not line:
            continue
        with intake.at(f"line {number}"):
            if len(line) > _MAX_LINE_LENGTH or not (parts := _QUOTED.fullmatch(line) or _PLAIN.fullmatch(line)):
                raise FailrankError(f"not an image and its class index: {short(line)}")
            name = parts[1] + parts[2]
            indexes = set(map(int, parts[3].split()))
            if len(indexes) > 1:
                raise several_labels(len(indexes))
            if indexes:
                intake.add(name, find_image(name, intake.items), intake.class_listed(indexes.pop(), listed))


def find_image(name: str, items: ItemMatcher) -> int | None:
    """Some versions write no extension, and others .jpg for any."""
    found = items.find_path(name)
    found = items.find(name) if found is None else found
    return items.find(_stem(name), stem=True) if found is None else found


def imagenet_files(export: Export) -> Files:
    unfit = [name for name in export.classes if _LINE_END.search(name)]
    unfit += [item for item in export.labels if '"' in item or _LINE_END.search(item)]
    if unfit:
        raise FailrankError(f"this format cannot hold the quote or line break in {short(unfit[0])}", path=export.path)
    if merged := sum(uses for uses in Counter(map(_stem, export.labels)).values() if uses > 1):
        export.note(f"CVAT cannot tell apart images that differ only in their extension: {merged:,}.")
    yield CLASSES_FILE, "".join(f"{name}\n" for name in export.classes).encode()
    yield "default.txt", "".join(f"{_written(item)} {code}\n" for item, code in export.labels.items()).encode()


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _written(item: str) -> str:
    stem, extension = posixpath.splitext(item)
    return f'"{stem}"{extension}' if re.search(r"\s", item) else item
