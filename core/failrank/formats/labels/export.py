"""What an export holds, as the writers of every format get it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from failrank.errors import FailrankError
from failrank.files import content_digest

EXPORT_COLUMNS = ("item", "label", "answer", "predicted", "outcome", "source", "selector", "annotator", "time")

# The files of a folder or zip by their paths in it: each is some content, or a file to copy.
Files = Iterator[tuple[str, bytes | Path]]


@dataclass(frozen=True)
class Export:
    path: Path
    classes: list[str]
    rows: list[list[str]]  # Every answer but skips, in the order of EXPORT_COLUMNS.
    labels: dict[str, int]  # The class of each item that has one, and whose image is there.
    digests: dict[str, str | None]  # Of every item, labeled or not.
    root: Path | None
    note: Callable[[str], None]

    def image(self, item: str) -> Path:
        """The item's file, which must still hold the image that was labeled."""
        if self.root is None:
            raise FailrankError("this format holds the images, and the project has none", path=self.path)
        if not (self.root / item).is_file():
            raise FailrankError(f"the image {item!r} is gone from the image folder", path=self.path)
        if (digest := content_digest(self.root / item)) is None:
            raise FailrankError(f"the image {item!r} cannot be read", path=self.path)
        if digest != self.digests[item]:
            raise FailrankError(f"the image {item!r} has changed; put it back, or run `failrank sync`", path=self.path)
        return self.root / item
