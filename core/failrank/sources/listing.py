"""What a source holds, and the one way in which anything is unpacked into a project."""

import errno
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from failrank.errors import FailrankError, cause_of
from failrank.formats.limits import check_unpacked

MAX_IMAGE_BYTES = 2_000_000_000
_BAD_NAME = (errno.EEXIST, errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EILSEQ)


@dataclass
class Listing:
    root: Path
    names: list[str] = field(default_factory=list)  # in the source's own order
    set_aside: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # by field, then item
    classes: list[str] | None = None  # those that a label column numbers
    has_rows: bool = False  # whether users think of it as having an order
    unread: list[str] = field(default_factory=list)  # those set aside for their kind, such as DICOM

    def unpack(self, name: str, content: IO[bytes], head: bytes = b"", replacing: bool = False) -> bool:
        """Write one image under the root, which never holds a link. False if its name gets it set aside."""
        if not is_inside(name):
            self.set_aside[name] = "its path leads out of the source"
            return False
        path = self.root / name
        replacing = replacing and os.path.lexists(path) and name in self.names
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb" if replacing else "xb") as stream:
                stream.write(head)
                shutil.copyfileobj(content, stream)
        except OSError as error:
            if error.errno is None:
                raise  # The source is damaged.
            if error.errno not in _BAD_NAME:
                raise FailrankError(f"cannot be written: {cause_of(error)}", path=path) from error
            taken = error.errno == errno.EEXIST
            self.set_aside[f"{name} (again)" if taken else name] = "its name is taken" if taken else cause_of(error)
            return False
        self.names += [] if replacing else [name]
        return True


def is_inside(name: str) -> bool:
    parts = name.split("/")
    return not ({"", ".", ".."} & set(parts) or re.match(r"[A-Za-z]:", name) or re.search(r"[\0\\]", name))


def tidy(path: str) -> str:
    """With forward slashes, and without parts that lead nowhere."""
    return re.sub(r"^(\./)+|(?<=/)(\.?/)+", "", path.replace("\\", "/"))


def own_names(paths: Sequence[str | None]) -> list[str] | None:
    """The names that a file gives its images, if they all have one and no two are the same."""
    names = [tidy(path or "") for path in paths]
    if not all(map(is_inside, names)):
        names = [name.rpartition("/")[2] for name in names]
    return names if all(map(is_inside, names)) and len(set(names)) == len(names) else None


def numbered(row: int, count: int, extension: str) -> str:
    """Padded, so that sorted order is the rows' order."""
    return f"{row:0{len(str(count - 1))}}{extension}"


class Room:
    """What a source of `packed` bytes may unpack into a folder: no more than the limit, nor than the disk has free."""

    def __init__(self, source: Path, folder: Path, packed: int) -> None:
        self._source = source
        self._packed = packed
        self._free = shutil.disk_usage(folder).free
        self._taken = 0

    def check(self, size: int) -> None:
        """Refuse the source if it unpacks to this much in all."""
        check_unpacked(self._source, size, self._packed)
        if size > self._free:
            sizes = f"{size / 1e9:,.1f} GB or more, and the disk has {self._free / 1e9:,.1f} GB free"
            raise FailrankError(f"unpacks to {sizes}", path=self._source)

    def take(self, size: int) -> None:
        """Count what is about to be written."""
        self._taken += size
        self.check(self._taken)
