"""Matching the names in a user's file to a project's items and classes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

_AMBIGUOUS = -1
_LETTER = r"[^\W\d_]"


def folded(text: str) -> str:
    """The text without the differences of case, spacing and Unicode form that people do not see."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def bare(text: str) -> str:
    """Letters and digits only, for comparing headers."""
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
    """Without separators between words, so `T-shirt/top` matches `t_shirt top`. `A-` and `1.5mm` keep theirs."""
    return re.sub(rf"(?<={_LETTER})[ _/,.-]+(?=\w)|(?<=\w)[ _/,.-]+(?={_LETTER})", "", folded(text))


class ItemMatcher(_Matcher):
    """With the image folder's absolute path as `root`, paths written from further up match too."""

    def __init__(self, names: Sequence[str], root: Path | None = None) -> None:
        super().__init__(names, (str, _loose_path))
        parts = _loose_path(root.as_posix()).split("/") if root else []
        self._prefixes = ["/".join(parts[start:]) + "/" for start in range(len(parts))]

    def find(self, text: str) -> int | None:
        if (found := super().find(text)) is not None:
            return found
        path = _loose_path(text)
        if "/" not in path:
            found = self._by_file_name.get(path)
            return None if found == _AMBIGUOUS else found
        prefix = next((prefix for prefix in self._prefixes if path.startswith(prefix)), None)
        return super().find(path.removeprefix(prefix)) if prefix else None

    @cached_property
    def _by_file_name(self) -> dict[str, int]:
        return _unique_index(_loose_path(name).rpartition("/")[2] for name in self._names)


def _loose_path(text: str) -> str:
    return folded(text).replace("\\", "/").removeprefix("./")
