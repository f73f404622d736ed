"""Class names: a file with one a line, or a list."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.text import read_text


def read_classes(path: Path) -> list[str]:
    return checked_classes([line for line in read_text(path).splitlines() if line.strip()], str(path))


def checked_classes(names: Iterable[object], origin: str) -> list[str]:
    """The names, trimmed. Labels are stored by name, so each must be there and be distinct."""
    classes = [str(name).strip() for name in names]
    if len(classes) < 2:
        raise FailrankError(f"{origin}: needs two or more class names, one a line; found {len(classes)}")
    if "" in classes:
        raise FailrankError(f"{origin}: class {classes.index('')} has no name")
    name, uses = Counter(classes).most_common(1)[0]
    if uses > 1:
        raise FailrankError(f"{origin}: the class {name!r} appears {uses} times")
    return classes
