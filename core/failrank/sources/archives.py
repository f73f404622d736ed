"""Images out of zip and tar archives. Nothing but the images is written, and never a link."""

import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from failrank.errors import FailrankError, cause_of
from failrank.formats.limits import check_rows, check_unpacked
from failrank.images.kinds import HEAD_BYTES, has_image_extension, is_hidden, is_image_in_disguise, why_not_read
from failrank.records import Progress
from failrank.sources.listing import MAX_IMAGE_BYTES, Listing, Room, tidy

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_STAGE = "Unpacking the images"


def unpack_zip(path: Path, listing: Listing, progress: Progress) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if any(member.flag_bits & _ENCRYPTED for member in members):
                raise FailrankError("is encrypted; unpack it first", path=path)
            check_rows(path, len(members), "files")
            room = Room(path, listing.root, path.stat().st_size)
            sizes = (member.file_size for member in members if has_image_extension(member.filename))
            room.check(sum(size for size in sizes if size <= MAX_IMAGE_BYTES))
            for done, member in enumerate(members):
                progress(_STAGE, done, len(members))
                name = _zip_name(path, member)
                is_link = stat.S_ISLNK(member.external_attr >> 16)
                try:
                    _take(listing, room, name, member.file_size, None if is_link else partial(archive.open, member))
                except _DAMAGE as error:  # Unlike a tar's, a zip's other members can still be read.
                    listing.set_aside[name] = f"damaged in the archive: {cause_of(error)}"
    except (*_DAMAGE, NotImplementedError) as error:
        raise FailrankError(f"cannot be read as a zip archive: {cause_of(error)}", path=path) from error


def unpack_tar(path: Path, listing: Listing, progress: Progress) -> None:
    try:
        with path.open("rb") as stream, tarfile.open(fileobj=stream) as archive:
            packed = path.stat().st_size
            room = Room(path, listing.root, packed)
            for count, member in enumerate(archive, 1):
                check_rows(path, count, "files")
                # The offset is that of this member's end. One that is passed over has to be decompressed too.
                check_unpacked(path, archive.offset, packed)
                progress(f"{_STAGE}, by the archive's kilobytes", stream.tell() // 1000, packed // 1000)
                if member.islnk() and (original := tidy(member.linkname)) in listing.names:
                    file = listing.root / original
                    _take(listing, room, member.name, file.stat().st_size, partial(io.FileIO, file))
                elif not member.isdir():
                    _take(
                        listing,
                        room,
                        member.name,
                        member.size,
                        partial(archive.extractfile, member) if member.isfile() else None,
                    )
            # A compressed one fails by itself.
            if archive.fileobj is stream and packed < archive.offset + tarfile.BLOCKSIZE:
                raise EOFError("it is cut short")
    except _DAMAGE as error:
        cause = "it is damaged, or holds something else" if "successfully" in str(error) else cause_of(error)
        raise FailrankError(f"cannot be read as a tar archive: {cause}", path=path) from error


def _take(listing: Listing, room: Room, path: str, size: int, opener: Callable[[], IO[bytes] | None] | None) -> None:
    name = tidy(path)
    if any(is_hidden(part) and part != ".." for part in name.split("/")):
        return
    if size > MAX_IMAGE_BYTES or (content := opener() if opener else None) is None:
        if has_image_extension(name):
            too_large = f"larger than {MAX_IMAGE_BYTES / 1e9:g} GB"
            listing.set_aside[name] = too_large if opener else "a link or a device, and not a file"
        else:
            _note_unread(listing, name, b"")
        return
    with content:
        head = content.read(HEAD_BYTES)
        if has_image_extension(name) or is_image_in_disguise(name, head):
            room.take(size)
            listing.unpack(name, content, head, replacing=True)  # As when an archive is unpacked, the last one counts.
        else:
            _note_unread(listing, name, head)


def _note_unread(listing: Listing, name: str, head: bytes) -> None:
    if name not in listing.set_aside and (reason := why_not_read(name, head)):
        listing.set_aside[name] = reason
        listing.unread.append(name)


def _zip_name(path: Path, member: zipfile.ZipInfo) -> str:
    """macOS and most zip commands write UTF-8 without saying so, and Windows its own code page."""
    if member.flag_bits & _UTF8_NAME:
        return member.filename
    raw = member.orig_filename.encode("cp437")
    with suppress(UnicodeError):
        return raw.decode()
    name = raw.decode("cp850")
    if re.search(r"[^\x00-\x7f]\\|[^\w\x00-\x7f°]", name):
        raise FailrankError(f"has names in an unknown encoding, such as {name!r}; unpack it first", path=path)
    return name
