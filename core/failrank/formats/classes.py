"""Class names: a file with one a line, or a list."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats import limits
from failrank.formats.text import read_text


def read_classes(path: Path) -> list[str]:
    text = read_text(path)
    limits.check_lines(path, text)
    with limits.fitting_in_memory(path):
        lines = [line.strip() for line in text.splitlines() if line.strip()]
    if lines and lines[0][0] in "[{" and lines[-1][-1] in "]}" and '"' in "".join(lines):
        raise FailrankError("looks like JSON; write one class name a line", path=path)
    return checked_classes(lines, str(path))


def checked_classes(names: object, origin: str) -> list[str]:
    """The names, trimmed. Labels are stored by name, so each must be there and be distinct."""
    if isinstance(names, Mapping | Set) or not isinstance(names, Iterable):
        raise FailrankError(f"needs a list of names in the model's order, not a {type(names).__name__}", path=origin)
    classes = [str(name).strip() for name in islice(names, limits.MAX_CLASSES + 1)]
    limits.check_classes(origin, len(classes))
    if len(classes) < 2:
        raise FailrankError(f"needs two or more class names, one a line; found {len(classes)}", path=origin)
    if "" in classes:
        raise FailrankError(f"class {classes.index('')} has no name", path=origin)
    name, uses = Counter(classes).most_common(1)[0]
    if uses > 1:
        raise FailrankError(f"the class {name!r} appears {uses} times", path=origin)
    return classes
