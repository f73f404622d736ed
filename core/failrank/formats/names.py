"""Matching the names in a user's file to a project's items and classes."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from failrank.files import content_digest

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

    def find(self, text: str) -> int | None:
        """A folder's name, in which `/` is written %2F, matches too."""
        found = super().find(text)
        return super().find(unquote(text)) if found is None and "%" in text else found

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
    """With the image folder's absolute path as `root`, paths written from further up match too.

    `digests` gives the items' content hashes. Without it, the files under `root` are hashed as needed.
    """

    def __init__(
        self, names: Sequence[str], root: Path | None = None, digests: Sequence[str | None] | None = None
    ) -> None:
        # Under a root, a name that begins with a slash is no file but a retired item, which nothing may match.
        super().__init__(["" if root and name.startswith("/") else name for name in names], (str, _loose_path))
        self.root = root
        self._retired = [item for item, name in enumerate(names) if root and name.startswith("/")]
        self._retired_paths = {_loose_path(names[item].split("/", 3)[-1]) for item in self._retired}
        self._digests = dict(enumerate(digests or ()))
        parts = _loose_path(root.as_posix()).split("/") if root else []
        self._prefixes = ["/".join(parts[start:]) + "/" for start in range(len(parts))]

    def find(self, text: str) -> int | None:
        if (found := self.find_path(text)) is not None:
            return found
        path = _loose_path(text)
        if path in self._retired_paths:  # Not its namesake in another folder.
            return None
        if "/" not in path:
            return only(self.namesakes(path))
        prefix = next((prefix for prefix in self._prefixes if path.startswith(prefix)), None)
        return self.find_path(path.removeprefix(prefix)) if prefix else None

    def find_path(self, text: str) -> int | None:
        """By the whole path under the root, and no other way."""
        return super().find(text)

    def find_elsewhere(self, text: str) -> int | None:
        """For a path on another machine: the item that it ends with, or that ends with it. The longest fit wins."""
        if (found := self.find(text)) is not None:
            return found
        parts = _loose_path(text).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        if (found := next((item for tail in tails if (item := self.find_path(tail)) is not None), None)) is not None:
            return found
        ending = "/" + "/".join(parts)
        return only([item for item in self.namesakes(text) if _loose_path(self._names[item]).endswith(ending)])

    def find_stem(self, text: str) -> int | None:
        """By a path or a file name that lacks its extension."""
        return self._stems.find(text)

    def find_upload(self, file_name: str) -> int | None:
        """By the name under which a web server stored the file. With no folder to go by, it must be the only one."""
        return only(self._by_upload_name.get(_upload_name(file_name), []))

    def find_number(self, number: int) -> int | None:
        """The item that is named for a row, as 7 or 007.png is."""
        found = self._by_number.get(str(number))
        return None if found == _AMBIGUOUS else found

    def namesakes(self, text: str) -> list[int]:
        """The items that have this path's file name."""
        return self._by_file_name.get(_loose_path(text).rpartition("/")[2], [])

    def with_content(self, digest: str | None) -> list[int]:
        return self._by_digest.get(digest, []) if digest else []

    def has_left(self, digest: str | None) -> bool:
        """Whether this is the content of a retired item, and of no other."""
        return digest in self._retired_digests and not self.with_content(digest)

    def name(self, item: int) -> str:
        return self._names[item]

    def digest(self, item: int) -> str | None:
        if item not in self._digests:
            self._digests[item] = content_digest(self.root / self._names[item]) if self.root else None
        return self._digests[item]

    @cached_property
    def extensions(self) -> set[str]:
        return {posixpath.splitext(name)[1].lower() for name in self._names} - {""}

    @cached_property
    def _retired_digests(self) -> set[str | None]:
        return {self._digests.get(item) for item in self._retired} - {None}

    @cached_property
    def _stems(self) -> "ItemMatcher":
        return ItemMatcher([posixpath.splitext(name)[0] for name in self._names], self.root)

    @cached_property
    def _by_number(self) -> dict[str, int]:
        return _unique_index(re.sub(r"^0*(\d+)(\.\w+)?$", r"\1", name) for name in self._names)

    @cached_property
    def _by_file_name(self) -> dict[str | None, list[int]]:
        return self._grouped(lambda item: _loose_path(self._names[item]).rpartition("/")[2])

    @cached_property
    def _by_upload_name(self) -> dict[str | None, list[int]]:
        return self._grouped(lambda item: _upload_name(self._names[item].rpartition("/")[2]))

    @cached_property
    def _by_digest(self) -> dict[str | None, list[int]]:
        return self._grouped(self.digest)

    def _grouped(self, key: Callable[[int], str | None]) -> dict[str | None, list[int]]:
        groups = defaultdict(list)
        for item, name in enumerate(self._names):
            if name:
                groups[key(item)].append(item)
        return groups


def only(items: Sequence[int]) -> int | None:
    return items[0] if len(items) == 1 else None


def _loose_path(text: str) -> str:
    return folded(text).replace("\\", "/").removeprefix("./")


def _upload_name(name: str) -> str:
    """Django, which Label Studio is built on, turns spaces into underscores and drops other signs."""
    return re.sub(r"[^-\w.]", "", folded(name.strip().replace(" ", "_")))
