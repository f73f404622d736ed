"""Cells that hold several values by name or by rank, as the answers of pipelines and cloud services do."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

_NESTED_TEXT = re.compile(r"""\[?\{["']|\[["']""")


def flat_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With the fields of an inner object in its place, such as Vertex AI's `instance` and `prediction`."""
    flat = dict(fields)
    for key, inner in fields.items():
        if isinstance(inner, dict) and not _are_numbers(inner) and not inner.keys() & flat.keys():
            del flat[key]
            flat |= inner
    return flat


def is_nested(cell: object) -> bool:
    """Whether it is an object, or a list of objects or of names."""
    value = _value(cell)
    return isinstance(value, dict) or (isinstance(value, list) and bool(value) and isinstance(value[0], str | dict))


def parts_of(header: str, cell: object) -> dict[str, object]:
    """By the headers that they would have as columns, such as `label_0` and `score_0`."""
    value = _value(cell)
    if isinstance(value, dict) and _are_numbers(value) and "score" not in value:
        return {f"{header}_{key}": number for key, number in value.items()}
    entries = value if isinstance(value, list) else [value]
    return {
        f"{key}_{rank}": part
        for rank, entry in enumerate(entries)
        for key, part in (entry if isinstance(entry, dict) else {header: entry}).items()
        if isinstance(part, str | int | float | np.number) and part != ""
    }


def _are_numbers(fields: dict[Any, Any]) -> bool:
    return all(isinstance(value, int | float | np.number) for value in fields.values())


def _value(cell: object) -> object:
    if isinstance(cell, str) and _NESTED_TEXT.match(cell):
        for parse in (json.loads, ast.literal_eval):  # `to_csv` writes a list as Python prints it.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return list(cell) if isinstance(cell, tuple) or (isinstance(cell, np.ndarray) and cell.ndim) else cell
