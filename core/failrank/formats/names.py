"""Matching the names in a user's file to a project's items and classes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

_AMBIGUOUS = -1


def folded(text: str) -> str:
    """The text without the differences of case, spacing and Unicode form that people do not see."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def bare(text: str) -> str:
    """Letters and digits only, so that `T-shirt/top` matches a folder named `t-shirt_top`."""
    return re.sub(r"[\W_]", "", folded(text))


def _unique_index(keys: Iterable[str]) -> dict[str, int]:
    index: dict[str, int] = {}
    for position, key in enumerate(keys):
        index[key] = _AMBIGUOUS if key in index else position
    return index


class _Matcher:
    """Tries the exact name, then looser spellings. A spelling that fits two names matches neither."""

    def __init__(self, names: Sequence[str], spellings: Sequence[Callable[[str], str]]) -> None:
        self._names = names
        self._spellings = spellings
        self._indexes: dict[int, dict[str, int]] = {}

    def find(self, text: str) -> int | None:
        for level, spell in enumerate(self._spellings):
            if level not in self._indexes:
                self._indexes[level] = _unique_index(map(spell, self._names))
            key = spell(text)
            if key and (found := self._indexes[level].get(key)) is not None:
                return None if found == _AMBIGUOUS else found
        return None


class ClassMatcher(_Matcher):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(classes, (str, folded, _words))
        self._numbered = any(name.isdecimal() for name in classes)

    def find_name_or_index(self, text: str) -> int | None:
        """A whole number is an index from zero, unless some class has a number for its name."""
        number = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", text)
        if (found := self.find(text)) is not None or not number:
            return found
        index = int(number[1])
        if self._numbered:
            return self.find(str(index))
        return index if index < len(self._names) else None


def _words(text: str) -> str:
    """As `bare`, except that numbers keep their signs and points: -1 and 1.0 are not 1 and 10."""
    return bare(text) if re.search(r"[^\W\d_]", text) else ""


class ItemMatcher(_Matcher):
    """`root_name` is the image folder's own name, which paths written from further up include."""

    def __init__(self, names: Sequence[str], root_name: str | None = None) -> None:
        super().__init__(names, (str, _loose_path))
        self._root = f"/{folded(root_name)}/" if root_name else None

    def find(self, text: str) -> int | None:
        if (found := super().find(text)) is not None:
            return found
        path = _loose_path(text)
        if "/" not in path:
            found = self._by_file_name.get(path)
            return None if found == _AMBIGUOUS else found
        if self._root and self._root in f"/{path}":
            return super().find(f"/{path}".rpartition(self._root)[2])
        return None

    @cached_property
    def _by_file_name(self) -> dict[str, int]:
        return _unique_index(_loose_path(name).rpartition("/")[2] for name in self._names)


def _loose_path(text: str) -> str:
    return folded(text).replace("\\", "/").removeprefix("./")
