"""The bracketed commands of a VNN-LIB file, before they mean anything."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.formats.deadline import in_time

MAX_BYTES = 100_000_000
MAX_DEPTH = 200

_GZIP_MARK = b"\x1f\x8b"
_TOKEN = re.compile(r'[()\n]|[^\s();"|]+|;[^\n]*|"[^"]*"|\|[^|]*\||\S')


class Group(list["str | Group"]):
    """What stands between a pair of brackets."""

    __slots__ = ("line",)
    line: int


class BadProperty(Exception):
    """A cause, which the reader puts after the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")


def quoted(part: str | Group) -> str:
    """Short and printable, for a message."""
    if isinstance(part, Group):
        return "an expression in brackets"
    return repr(part if len(part) <= 40 else part[:40] + "...")


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            is_packed = stream.peek(2).startswith(_GZIP_MARK)
            data = (gzip.GzipFile(fileobj=stream) if is_packed else stream).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise FailrankError(cause_of(error), path=path) from error
    if len(data) > MAX_BYTES:
        raise BadProperty(f"larger than the limit of {MAX_BYTES // 1_000_000} MB of text")
    # Only a comment can hold more than ASCII, so nothing is lost with a character that does not decode.
    text = data.decode(json.detect_encoding(data), errors="replace").rstrip("\x00\x1a")
    if "\x00" in text:
        raise BadProperty("is a binary file, not a VNN-LIB property")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def commands(text: str, deadline: float) -> Iterator[Group]:
    line = 1
    unclosed: list[Group] = []
    for match in in_time(_TOKEN.finditer(text), deadline):
        token = match[0]
        if token == "(":
            if len(unclosed) == MAX_DEPTH:
                raise BadProperty(f"brackets are nested deeper than the limit of {MAX_DEPTH}", line)
            unclosed.append(group := Group())
            group.line = line
        elif token == ")":
            if not unclosed:
                raise BadProperty("a closing bracket has no opening one", line)
            group = unclosed.pop()
            if unclosed:
                unclosed[-1].append(group)
            else:
                yield group
        elif token == "\n":
            line += 1
        elif token[0] != ";":
            if not unclosed:
                raise BadProperty(f"expected a VNN-LIB command in brackets, but found {quoted(token)}", line)
            unclosed[-1].append(token)
            line += token.count("\n")
    if unclosed:
        raise BadProperty("a bracket is never closed", unclosed[0].line)
