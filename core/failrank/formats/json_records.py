"""JSON and JSON Lines, and a list of objects as a table."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError, cause_of
from failrank.formats.cells import Row, cell_text, filled_rows, verbatim
from failrank.formats.limits import check_cells, check_json, fitting_in_memory

# More than the first bracket, with which a file's name or a title may begin too.
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


@dataclass(frozen=True, slots=True)
class Record:
    number: int
    unit: str  # "line" or "entry"
    fields: dict[str, Any]


def is_json(path: Path, text: str) -> bool:
    """Under a JSON name, one with a stray line on top counts too, so that the error is about JSON."""
    named = path.suffix.lower() in (".json", ".jsonl")
    return bool(_JSON_START.match(text) or (named and re.search(r"^[{\[]", text[:1000], re.MULTILINE)))


def parse_records(path: Path, text: str) -> list[Record]:
    """The objects of a JSON list, or those that follow each other, as in JSON Lines."""
    with fitting_in_memory(path):
        check_json(path, text)
        return _records(path, text)


def _records(path: Path, text: str) -> list[Record]:
    records = []
    for line, value in _values(path, text):
        entries = enumerate(value, 1) if isinstance(value, list) else [(line, value)]
        unit = "entry" if isinstance(value, list) else "line"
        for number, fields in entries:
            if not isinstance(fields, dict):
                raise FailrankError(f"{unit} {number}: needs an object with an item and its label", path=path)
            records.append(Record(number, unit, fields))
    return records


def _values(path: Path, text: str) -> Iterator[tuple[int, object]]:
    decoder = json.JSONDecoder()
    filled = re.compile(r"\S")
    line = 1
    start = 0
    end = 0
    while found := filled.search(text, end):
        line = line + text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise FailrankError(f"line {error.lineno}: not valid JSON: {error.msg}", path=path) from error
        except (RecursionError, ValueError) as error:
            raise FailrankError(f"line {line}: not valid JSON: {cause_of(error)}", path=path) from error
        yield line, value


def as_rows(path: Path, records: list[Record]) -> list[Row]:
    """A header of every key that occurs, then a row for each record."""
    keys = list(dict.fromkeys(key for record in records for key in record.fields))
    check_cells(path, len(keys) * len(records))
    rows = (Row(r.number, [verbatim(cell_text(r.fields.get(key))) for key in keys], r.unit) for r in records)
    with fitting_in_memory(path):
        return filled_rows(path, chain([Row(1, keys, records[0].unit)], rows))


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=1).encode() + b"\n"


def as_json_lines(records: Iterable[Mapping[str, object]]) -> bytes:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
