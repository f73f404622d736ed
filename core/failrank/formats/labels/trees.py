"""A folder and a zip of one, read and written alike. A member's name is never used as a path to write to."""

import os
import shutil
import tempfile
import uuid
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from lzma import LZMAError
from pathlib import Path
from typing import BinaryIO

from failrank.errors import FailrankError, cause_of
from failrank.files import content_digest
from failrank.formats.labels.export import Files
from failrank.formats.limits import MAX_PACKING_RATIO, fitting_in_memory

MAX_FILES = 2_000_000
# A zip is refused if it unpacks to more than this, and to more than MAX_PACKING_RATIO times its size.
MAX_UNPACKED_BYTES = 500_000_000
_UTF8_NAME_FLAG = 0x800
_ZIP_ERRORS = (OSError, EOFError, ValueError, RuntimeError, LZMAError, zlib.error, zipfile.BadZipFile)


class Tree(ABC):
    """Files by their paths under `path`, with forward slashes. Hidden files are left out."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self, folder: str = "") -> list[str]:
        """Those under `folder`, which is empty or ends in a slash."""
        names = sorted(islice(self._names(folder), MAX_FILES + 1))
        if len(names) > MAX_FILES:
            raise FailrankError(f"holds more files than the limit of {MAX_FILES:,}", path=self.path)
        return names

    @abstractmethod
    def _names(self, folder: str) -> Iterator[str]: ...

    @abstractmethod
    def digest(self, name: str) -> str | None:
        """None if there is no such file."""

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        yield self.path / name


class FolderTree(Tree):
    def _names(self, folder: str) -> Iterator[str]:
        if not (self.path / folder).is_dir():
            return
        seen: set[Path] = set()
        for parent, folders, files in os.walk(self.path / folder, onerror=_refuse_listing, followlinks=True):
            seen.add(here := Path(parent).resolve())
            folders[:] = [name for name in folders if _is_visible(name) and (here / name).resolve() not in seen]
            prefix = Path(parent).relative_to(self.path)
            yield from ((prefix / name).as_posix() for name in files if _is_visible(name))

    def digest(self, name: str) -> str | None:
        # The name may come from an uploaded file, which must not reach outside its folder.
        inside = not Path(name).anchor and ".." not in Path(name).parts
        with suppress(OSError, ValueError):
            return content_digest(self.path / name) if inside and (self.path / name).is_file() else None
        return None


class ZipTree(Tree):
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        super().__init__(path)
        self._archive = archive
        members = {_member_name(member): member for member in archive.infolist()}
        self._members = {name: member for name, member in members.items() if all(map(_is_visible, name.split("/")))}
        unpacked = sum(member.file_size for member in self._members.values())
        if unpacked > max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size):
            raise FailrankError(f"unpacks to over {MAX_PACKING_RATIO} times its size, which is the limit", path=path)

    def _names(self, folder: str) -> Iterator[str]:
        return (name for name in self._members if name.startswith(folder))

    def digest(self, name: str) -> str | None:
        if name not in self._members:
            return None
        with self.on_disk(name) as file:
            return content_digest(file)

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "member"
            try:
                with self._archive.open(self._members[name]) as member, file.open("wb") as stream:
                    shutil.copyfileobj(member, stream)
            except _ZIP_ERRORS as error:
                cause = "it needs a password" if self._members[name].flag_bits & 1 else cause_of(error)
                raise FailrankError(f"{name!r} cannot be unpacked: {cause}", path=self.path) from error
            try:
                yield file
            except FailrankError as error:
                if error.path != file:
                    raise
                raise FailrankError(f"{name!r}: {error.reason}", path=self.path) from error


@contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    if path.is_dir():
        yield FolderTree(path)
        return
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        raise FailrankError(f"is a damaged or incomplete zip or workbook: {cause_of(error)}", path=path) from error
    with archive, fitting_in_memory(path):
        yield ZipTree(path, archive)


def _is_visible(part: str) -> bool:
    return bool(part) and not part.startswith(".") and part != "__MACOSX"


def _refuse_listing(error: OSError) -> None:
    raise FailrankError(f"cannot be listed: {cause_of(error)}", path=error.filename) from error


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME_FLAG:
        with suppress(UnicodeError):  # macOS and `zip` write UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def write_zip(files: Files, stream: BinaryIO) -> None:
    with zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive:
        for name, content in files:
            if isinstance(content, Path):
                archive.write(content, name)  # Images are compressed already.
            else:
                archive.writestr(name, content, zipfile.ZIP_DEFLATED)


def write_folder(files: Files, path: Path) -> None:
    """The folder appears by one rename, and takes the place of nothing but an empty folder."""
    target = path.resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise FailrankError("cannot be written: it exists and is not an empty folder; name a new one", path=path)
        draft.mkdir(parents=True)
        for name, content in files:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(
                    content, draft / name
                )  # Through a link, an edit of the export would reach the original.
            else:
                (draft / name).write_bytes(content)
        if target.exists():
            target.rmdir()
        draft.rename(target)
    except OSError as error:
        raise FailrankError(f"cannot be written: {cause_of(error)}", path=path) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
