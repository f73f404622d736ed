"""Parquet files as tables, with what Hugging Face adds to them: class names and embedded images."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from failrank.errors import FailrankError, cause_of
from failrank.formats.cells import Row, cell_text, check_size, filled_rows, verbatim

PARQUET_MARK = b"PAR1"
_IMAGES_AT_ONCE = 64
_BUFFER_BYTES = 1 << 20


def read_parquet(path: Path) -> list[Row]:
    """The header, then rows numbered from one. A struct gives columns such as `image.path`, a ClassLabel its names.

    Lists and bytes are left out, and never loaded.
    """
    with open_parquet(path) as file:
        columns = list(_plain_columns(file.schema_arrow))
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        chunks = (group.column(column) for group in groups for column in range(group.num_columns))
        stored = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in columns)
        check_size(path, stored, file.metadata.num_rows * max(len(columns), 1))
        return filled_rows(path, _rows(file, columns))


def class_labels(path: Path) -> dict[str, list[str]]:
    """The names behind each ClassLabel column."""
    with open_parquet(path) as file:
        return _class_labels(file.schema_arrow)


def image_column(path: Path) -> str | None:
    """The first column of embedded images."""
    import pyarrow as pa

    with open_parquet(path) as file:
        structs = (field for field in file.schema_arrow if pa.types.is_struct(field.type))
        return next((field.name for field in structs if {"path", "bytes"} <= {part.name for part in field.type}), None)


def struct_values(path: Path, column: str, field: str) -> Iterator[Any]:
    """One field of a struct column, row by row, with few rows in memory."""
    with open_parquet(path) as file:
        for batch in file.iter_batches(_IMAGES_AT_ONCE, columns=[f"{column}.{field}"]):
            yield from (struct and struct[field] for struct in batch.column(0).to_pylist())


def write_parquet(stream: BinaryIO, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Every column is text, and an empty cell is null."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = [pa.array([row[column] or None for row in rows], pa.string()) for column in range(len(header))]
    pq.write_table(pa.table(columns, names=list(header)), stream)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FailrankError(f"not a readable Parquet file: {cause_of(error)}", path=path) from error


def _plain_columns(fields: Any, prefix: str = "") -> Iterator[str]:
    import pyarrow as pa

    for field in fields:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_struct(kind):
            yield from _plain_columns(kind, f"{prefix}{field.name}.")
        elif not (
            pa.types.is_nested(kind)
            or isinstance(kind, pa.BaseExtensionType)
            or "binary" in str(kind)
            or field.name.startswith("__index_level_")  # A pandas index that has no name.
        ):
            yield prefix + field.name


def _rows(file: Any, columns: list[str]) -> Iterator[Row]:
    import pyarrow as pa

    yield Row(0, [column.strip() for column in columns], "row")
    names = _class_labels(file.schema_arrow)
    number = 1
    for batch in file.iter_batches(4096, columns=columns):
        table = pa.table(batch)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        texts = [[_text(value, names.get(column)) for value in table[column].to_pylist()] for column in columns]
        yield from (Row(at, list(cells), "row") for at, cells in enumerate(zip(*texts, strict=True), number))
        number += len(batch)


def _text(value: object, names: list[str] | None) -> str:
    if names and isinstance(value, int) and -1 <= value < len(names):
        value = names[value] if value >= 0 else None
    return verbatim(cell_text(value))


def _class_labels(schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {name: kind for name, kind in features.items() if isinstance(kind, dict)}
        return {
            name: list(map(str, kind["names"])) for name, kind in kinds.items() if kind.get("_type") == "ClassLabel"
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
