"""Telling which files are images, by name or by their first bytes."""

import re
from collections.abc import Sequence
from pathlib import Path

# DICOM's mark ends at byte 132, and SVG's may follow a declaration and a comment.
HEAD_BYTES = 256
_MARK_BYTES = 48
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".ppm", ".pgm", ".pbm", ".jp2", ".heic", ".heif", ".hif"),
)
# Earlier releases passed these over, so an array that was made for one has no rows for them.
_LATER_EXTENSIONS = (".pnm", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx")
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
    ".j2k": rb"\xff\x4f\xff\x51",
}
_CAMERA_RAW = (
    *(".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".dng", ".pef", ".srw", ".orf", ".raf"),
    *(".rw2", ".rwl", ".3fr", ".erf", ".kdc", ".dcr", ".mos", ".mrw", ".iiq", ".x3f", ".gpr"),
)
# The kinds of image that are not read, each with its extensions and its mark.
_NOT_READ: dict[str, tuple[tuple[str, ...], bytes | None]] = {
    "DICOM": ((".dcm", ".dicom", ".ima"), rb".{128}DICM"),
    "camera raw": (_CAMERA_RAW, rb"FUJIFILMCCD-RAW|IIR[OS]\x08\0|IIU\0|....ftypcrx "),
    "headerless or camera raw": ((".raw",), None),
    "camera thumbnail": ((".thm",), None),
    "JPEG XL": ((".jxl",), rb"\xff\x0a|\0\0\0\x0cJXL "),
    "JPEG XR": ((".jxr", ".wdp"), rb"II\xbc\x01"),
    "JPEG-LS": ((".jls",), None),
    "SVG": ((".svg", ".svgz"), rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<(?:!DOCTYPE )?svg\b"),
    "EPS": ((".eps",), None),
    "Windows metafile": ((".wmf", ".emf"), None),
    "Photoshop": ((".psd", ".psb"), rb"8BPS\0[\x01\x02]"),
    "GIMP": ((".xcf",), rb"gimp xcf "),
    "OpenEXR": ((".exr",), rb"v/1\x01"),
    "Radiance HDR": ((), rb"#\?(?:RADIANCE|RGBE)"),
    "NIfTI": ((".nii", ".nii.gz"), None),
    "NRRD": ((".nrrd",), rb"NRRD000"),
    "MetaImage": ((".mha", ".mhd"), None),
    "FITS": ((".fits", ".fts", ".fits.gz", ".fits.fz"), rb"SIMPLE  = +T"),
    "microscope": ((".czi", ".nd2", ".lif", ".oib", ".vsi", ".mrxs", ".mrc", ".dm3", ".dm4"), rb"ZISRAWFILE"),
    "ECW, MrSID and NITF": ((".ecw", ".sid", ".ntf", ".nitf"), None),
    "PAM and PFM": ((".pam", ".pfm"), None),
    "icon": ((".ico", ".icns"), None),
    "TGA": ((".tga",), None),
    "PCX": ((".pcx",), None),
    "DDS": ((".dds",), rb"DDS \x7c\0"),
    "QOI": ((".qoi",), rb"qoif\0"),
}
_READ_MARKS = {extension: re.compile(mark, re.DOTALL) for extension, mark in _MARKS.items()}
_NOT_READ_MARKS = {kind: re.compile(mark, re.DOTALL) for kind, (_, mark) in _NOT_READ.items() if mark}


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
    head = head[:_MARK_BYTES]
    return next((extension for extension, mark in _READ_MARKS.items() if mark.match(head)), None)


def is_hidden(part: str) -> bool:
    """Whether a file or folder of this name is the operating system's own."""
    return part.startswith(".") or part.lower() in _SYSTEM_FILES


def has_image_extension(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS + _LATER_EXTENSIONS)


def is_image_in_disguise(name: str, head: bytes) -> bool:
    return not name.lower().endswith(_NEVER_IMAGES) and extension_of(head) is not None


def is_camera_raw(name: str) -> bool:
    return name.lower().endswith(_CAMERA_RAW)


def why_not_read(name: str, head: bytes) -> str | None:
    """None unless it is a known kind of image that is not read."""
    name = name.lower()
    if name.rpartition("/")[2] == "dicomdir":  # It has the mark, but is only an index.
        return None
    kind = next((kind for kind, mark in _NOT_READ_MARKS.items() if mark.match(head)), None)
    kind = kind or next((kind for kind, (extensions, _) in _NOT_READ.items() if name.endswith(extensions)), None)
    return kind and f"{kind} files are not read; convert it to PNG or TIFF"


def without_later_kinds(root: Path, names: Sequence[str]) -> list[str]:
    """Those of a folder's or an archive's images that every release has listed."""
    return [
        name
        for name in names
        if name.lower().endswith(_EXTENSIONS) or extension_of(head_of(root / name)) not in (None, ".j2k")
    ]
