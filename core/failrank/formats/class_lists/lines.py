"""One class a line, perhaps with its number or its WordNet id. Only what every line has is taken off."""

import re
from pathlib import Path

from failrank.formats.class_lists.numbering import are_counts, by_number, is_numbering

_QUOTED = re.compile(r"""(['"])((?:(?!\1).)+)\1,?""")
_SYNSET = re.compile(r"n[0-9]{8}[\s:,;]++(.+)")
# No colon or comma between digits, as in "16:9" and "1,5 l".
_NUMBERED = re.compile(
    r"(?P<number>[0-9]{1,9})(?P<mark> *+(?:[:,.](?![0-9])|[;|=)\t]|[-–] )|\s)\s*+(?P<name>.+)",
)
_NUMBER_LAST = re.compile(r"(?P<name>.*\S)(?P<mark>: |, |\t| = )\s*+(?P<number>[0-9]{1,9}),?")
_RANGE = re.compile(r"[0-9]+ (to|-|–) [0-9]")
_HEADER = re.compile(r"(#|id|index)\s+(class|label|name)", re.IGNORECASE)


def names_of_lines(path: Path, lines: list[str]) -> list[str]:
    if synsets := _matches(_SYNSET, lines):
        return _unquoted([match[1] for match in synsets])
    if not lines or _RANGE.match(lines[0]):
        return lines
    for pattern in (_NUMBERED, _NUMBER_LAST):
        matches = _matches(pattern, lines[1:] if _HEADER.fullmatch(lines[0]) else lines)
        numbers = [int(match["number"]) for match in matches]
        names = _unquoted([match["name"] for match in matches])
        if not matches or are_counts(names) or _count_things(matches):
            continue
        # With a gap, "1 euro" and "5 cents" are names. From 0, or with a mark after it, a number hardly is part of one.
        lowest = 1 if all(match["mark"] != " " for match in matches) else 0
        has_slip = pattern is _NUMBERED and min(numbers) <= lowest and max(numbers) < 2 * len(numbers)
        if is_numbering(numbers) or has_slip:
            synsets = _matches(_SYNSET, names)
            return by_number(path, numbers, [match[1] for match in synsets] or names)
    return _unquoted(lines)


def _matches(pattern: re.Pattern[str], lines: list[str]) -> list[re.Match[str]]:
    """A match for each line, or none at all."""
    matches = list(filter(None, map(pattern.fullmatch, lines)))
    return matches if len(matches) == len(lines) else []


def _count_things(matches: list[re.Match[str]]) -> bool:
    """Whether the lines read as "1 car", "2 cars" and "3 or more" do."""
    names = {match["number"]: match["name"] for match in matches if match["mark"] == " "}
    is_plural = "1" in names and names.get("2") == f"{names['1']}s"
    return is_plural or any(name.startswith(("or more", "or less", "or fewer")) for name in names.values())


def _unquoted(names: list[str]) -> list[str]:
    return [match[2] for match in _matches(_QUOTED, names)] or names
