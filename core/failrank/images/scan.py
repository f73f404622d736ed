"""Listing the images under a folder."""

import hashlib
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.images.kinds import has_image_extension, head_of, is_hidden, is_image_in_disguise, why_not_read


def list_images(root: Path) -> list[str]:
    """Item names in sorted order: paths under `root` with forward slashes, hidden files left out."""
    return scan_folder(root)[0]


def scan_folder(root: Path) -> tuple[list[str], dict[str, str]]:
    """As `list_images`, with the images of kinds that are not read, and the reason for each."""
    if not root.is_dir():
        raise FailrankError(f"{'not a folder' if root.exists() else 'no such folder or file'}", path=root)
    names: list[str] = []
    unread: dict[str, str] = {}
    seen: set[Path] = set()
    pending = deque([root])
    while pending:
        folder = pending.pop()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
        for entry in _visible_entries(folder):
            if _is_folder(entry):
                if entry.name in ("inputs", "cache", "versions") and (folder / "failrank.db").is_file():
                    continue  # A project that was made among its own images.
                # Links wait until last, so a folder that is also linked to keeps its real name.
                (pending.appendleft if entry.is_symlink() else pending.append)(Path(entry))
            elif has_image_extension(entry.name) or is_image_in_disguise(entry.name, head := head_of(Path(entry))):
                names.append(prefix + entry.name)
            elif reason := why_not_read(entry.name, head):
                unread[prefix + entry.name] = reason
    if unread and not names:
        raise none_readable(root, unread)
    if not names:
        raise FailrankError("holds no image files (JPEG, PNG, WebP, BMP, GIF, TIFF, HEIC or AVIF)", path=root)
    return sorted(names), unread


def none_readable(source: Path, set_aside: dict[str, str]) -> FailrankError:
    name, reason = min(set_aside.items())
    more = f"; {len(set_aside):,} such files in all" if len(set_aside) > 1 else ""
    return FailrankError(f"holds no image files that can be read ({name}: {reason}{more})", path=source)


def listing_digest(root: Path) -> str:
    """Of the images' names and sizes, which survive a copy as times would not."""
    listing = []
    # A folder that cannot be listed is reported by the work that needs its images.
    with suppress(FailrankError):
        for name in list_images(root):
            with suppress(OSError):
                listing.append((name, (root / name).stat().st_size))
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:8]


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not is_hidden(entry.name)]
    except OSError as error:
        raise FailrankError(f"cannot be listed: {cause_of(error)}", path=folder) from error
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that points at itself.
        return False
