"""Gathering the labels of one file, and what is wrong with it, place by place."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.labels.choices import TableChoices
from failrank.formats.labels.numbering import Numbering
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.results import BadRow

_PROBLEMS_SHOWN = 5


class Intake:
    """`member` is the file's name within a folder or a zip. The files of one such share the lists."""

    def __init__(
        self,
        path: Path,
        member: str = "",
        *,
        items: ItemMatcher,
        classes: ClassMatcher,
        note: Callable[[str], None],
        bad_rows: list[BadRow],
        set_aside: list[str],
        choices: TableChoices,
        numbering: Numbering,
    ) -> None:
        self.path = path
        self.items = items
        self.classes = classes
        self.note = note
        self.choices = choices
        self.numbering = numbering
        self._set_aside = set_aside  # The names in the file of images that were set aside.
        self.codes: dict[int, int] = {}  # answer codes by item position
        self._first_places: dict[int, str] = {}
        self._member = member
        self._bad_rows = bad_rows
        self._place = ""

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """An error in the block is recorded under this place, and reading goes on."""
        self._place = place
        try:
            yield
        except FailrankError as problem:
            self._bad_rows.append({"file": self._member, "place": place, "cause": str(problem)})

    def add(self, name: str, item: int | None, code: int | None) -> None:
        """`item` is what `name` was matched to."""
        if item is None and self.items.is_set_aside(name):
            self._set_aside.append(name)
            return
        if item is None:
            why = self.items.why_not(name)
            raise FailrankError(f"unknown or ambiguous item {short(name)}" + (f" ({why})" if why else ""))
        if code is not None and self.codes.setdefault(item, code) != code:
            raise FailrankError(f"{short(name)} has another label on {self._first_places[item]}")
        self._first_places.setdefault(item, self._place)

    def class_named(self, name: str) -> int:
        if (code := self.classes.find(name)) is None:
            raise FailrankError(f"unknown class {short(name)}")
        return code

    def class_named_or_numbered(self, text: str) -> int:
        if (code := self.numbering.find(text)) is None:
            raise FailrankError(f"unknown class {short(text)}{self.numbering.hint(text)}")
        return code

    def class_listed(self, index: int, listed: Sequence[str]) -> int:
        """The class at this index of the file's own list, whose order need not be the project's."""
        if not 0 <= index < len(listed):
            raise FailrankError(f"class index {index} is not among the file's {len(listed)} classes")
        unnamed = self.classes.find_name_or_index(str(index)) if listed[index] == str(index) else None
        return self.class_named(listed[index]) if unnamed is None else unnamed


def refusal(path: Path, bad_rows: Sequence[BadRow]) -> FailrankError:
    """One line, with the first few bad rows of the first file that has any."""
    member = bad_rows[0]["file"]
    shown = [f"{row['place']}: {row['cause']}" for row in bad_rows[:_PROBLEMS_SHOWN] if row["file"] == member]
    more = f"; and {len(bad_rows) - len(shown)} more" if len(bad_rows) > len(shown) else ""
    reason = "; ".join(shown) + more
    if member and not path.is_dir():
        return FailrankError(f"{member!r}: {reason}", path=path)
    return FailrankError(reason, path=path / member)


def several_labels(count: int) -> FailrankError:
    return FailrankError(f"has {count} labels, and an image takes one")


def short(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
