"""Listing the images under a folder."""

import hashlib
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.images.kinds import has_image_extension, head_of, is_hidden, is_image_in_disguise


def list_images(root: Path) -> list[str]:
    """Item names in sorted order: paths under `root` with forward slashes, hidden files left out."""
    if not root.is_dir():
        raise FailrankError(f"{'not a folder' if root.exists() else 'no such folder or file'}", path=root)
    names: list[str] = []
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
            elif has_image_extension(entry.name) or is_image_in_disguise(entry.name, head_of(Path(entry))):
                names.append(prefix + entry.name)
    if not names:
        raise FailrankError("holds no image files (JPEG, PNG, WebP, BMP, GIF, TIFF, HEIC or AVIF)", path=root)
    return sorted(names)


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
