"""Telling which files are images, by name or by their first bytes."""

import re
from pathlib import Path

HEAD_BYTES = 48
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".ppm", ".pgm", ".pbm", ".jp2", ".heic", ".heif", ".hif"),
)
# Camera raw files begin as TIFFs do, and would decode as their small previews.
_NEVER_IMAGES = (".cr2", ".nef", ".arw", ".dng", ".pef", ".srw", ".thm")
_SYSTEM_FILES = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
_MARKS = {
    ".jpg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG",
    ".webp": rb"RIFF....WEBP",
    ".gif": rb"GIF8[79]a",
    ".bmp": rb"BM....\0\0\0\0",
    ".tif": rb"II[*+]\0|MM\0[*+]",
    ".avif": rb"....ftyp(?:....)*?avi[fs]",
    ".heic": rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
    ".jp2": rb"\0\0\0\x0cjP  ",
}


def head_of(path: Path) -> bytes:
    """Nothing for a file that cannot be read, or is no regular one."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except (OSError, ValueError):
        return b""


def extension_of(head: bytes) -> str | None:
    """The usual extension of an image that begins so."""
    return next((extension for extension, mark in _MARKS.items() if re.match(mark, head, re.DOTALL)), None)


def is_hidden(part: str) -> bool:
    """Whether a file or folder of this name is the operating system's own."""
    return part.startswith(".") or part.lower() in _SYSTEM_FILES


def has_image_extension(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def is_image_in_disguise(name: str, head: bytes) -> bool:
    return not name.lower().endswith(_NEVER_IMAGES) and extension_of(head) is not None
