"""Parquet files as tables, with what Hugging Face adds to them: class names and embedded images."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from failrank.errors import FailrankError, cause_of
from failrank.formats.cells import Row, cell_text, filled_rows, verbatim
from failrank.formats.limits import check_array, check_cells, check_rows, check_text, check_unpacked, fitting_in_memory

PARQUET_MARK = b"PAR1"
_IMAGES_AT_ONCE = 64
_ROWS_AT_ONCE = 4096
_COUNTED_AT_ONCE = 65_536
_BATCH_BYTES = 256_000_000
_BUFFER_BYTES = 1 << 20
_RANKED = re.compile("label|class|pred|output|result|name|ind(ex|ices)|top", re.IGNORECASE)
_UNNAMED_INDEX = "__index_level_"  # of pandas


def read_parquet(path: Path) -> list[Row]:
    """The header, then rows numbered from one. A struct gives columns such as `image.path`, a ClassLabel its names.

    Lists and bytes are left out, and never loaded.
    """
    with open_parquet(path) as file:
        columns = list(_plain_columns(file.schema_arrow))
        check_table(path, columns)
        return filled_rows(path, _rows(file, columns))


def read_parquet_frame(path: Path) -> Any:
    """A pandas DataFrame of the plain columns and the lists of numbers or of classes, in which numbers stay numbers."""
    import pyarrow as pa

    with open_parquet(path) as file:
        fields = file.schema_arrow
        lists = [field.name for field in fields if pa.types.is_floating(getattr(field.type, "value_type", pa.null()))]
        plain = list(_plain_columns(fields))
        plain += [f.name for f in fields if f.name.startswith(_UNNAMED_INDEX) and "string" in str(f.type)]
        numbers = [field.name for field in fields if pa.types.is_floating(field.type)]
        ranked = [
            field.name
            for field in fields
            if pa.types.is_list(field.type)
            and _RANKED.search(field.name)
            and "binary" not in str(field.type)
            and field.name not in lists
        ]
        check_cells(
            path, sum(c.num_values for group in range(file.num_row_groups) for c in _chunks(file, group, ranked))
        )
        plain += ranked
        check_table(path, [name for name in plain if name not in numbers])
        chunks = [chunk for group in range(file.num_row_groups) for chunk in _chunks(file, group, lists + numbers)]
        check_array(path, 4 * sum(chunk.num_values for chunk in chunks))
        table = file.read(list(dict.fromkeys(plain + lists)))
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        headers = ["item" if name.startswith(_UNNAMED_INDEX) else name for name in table.column_names]
        return table.rename_columns(headers).to_pandas(ignore_metadata=True)


def check_table(path: Path, columns: Sequence[str]) -> None:
    """Refuse these columns if they are past a limit. Parquet stores repeated text once, so its sizes do not tell."""
    with open_parquet(path) as file:
        check_rows(path, file.metadata.num_rows)
        check_cells(path, file.metadata.num_rows * len(columns))
        chunks = [(group, chunk) for group in range(file.num_row_groups) for chunk in _chunks(file, group, columns)]
        check_text(path, sum(chunk.total_uncompressed_size for _, chunk in chunks))
        texts = [(group, chunk) for group, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    # Arrow cannot read the delta encodings as a dictionary.
    delta = {chunk.path_in_schema for _, chunk in texts if any("DELTA" in name for name in chunk.encodings)}
    with open_parquet(path, as_dictionary={chunk.path_in_schema for _, chunk in texts} - delta) as file:
        size = 0
        for group, chunk in texts:
            name = chunk.path_in_schema
            rows = _rows_that_fit(chunk.total_uncompressed_size, _ROWS_AT_ONCE) if name in delta else _COUNTED_AT_ONCE
            for batch in file.iter_batches(rows, row_groups=[group], columns=[name], use_threads=False):
                size += sum(map(_text_bytes, batch.columns))
                check_text(path, size)


def image_batches(path: Path, file: Any, image: str, others: Sequence[str] = ()) -> Iterator[Any]:
    """Few rows at a time, though one large image were repeated in all. `image` is a column, or a field of one."""
    unpacked = 0
    packed = path.stat().st_size
    for group in range(file.num_row_groups):
        rows = _rows_that_fit(sum(c.total_uncompressed_size for c in _chunks(file, group, [image])), _IMAGES_AT_ONCE)
        for batch in file.iter_batches(rows, row_groups=[group], columns=[image, *others]):
            unpacked += batch.nbytes
            check_unpacked(path, unpacked, packed)
            yield batch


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


def image_paths(path: Path, column: str) -> list[str | None]:
    """The stored path of each image in a struct column."""
    check_table(path, [f"{column}.path"])
    with open_parquet(path) as file:
        batches = file.iter_batches(_ROWS_AT_ONCE, columns=[f"{column}.path"])
        return [struct and struct["path"] for batch in batches for struct in batch.column(0).to_pylist()]


def image_contents(path: Path, column: str) -> Iterator[bytes | None]:
    """The bytes of each image in a struct column."""
    with open_parquet(path) as file:
        for batch in image_batches(path, file, f"{column}.bytes"):
            yield from (struct and struct["bytes"] for struct in batch.column(0).to_pylist())


def write_parquet(stream: BinaryIO, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Every column is text, and an empty cell is null."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = [pa.array([row[column] or None for row in rows], pa.string()) for column in range(len(header))]
    pq.write_table(pa.table(columns, names=list(header)), stream)


@contextmanager
def open_parquet(path: Path, as_dictionary: Collection[str] = ()) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with fitting_in_memory(path), path.open("rb") as stream:
            yield pq.ParquetFile(
                stream, read_dictionary=list(as_dictionary), buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FailrankError(f"not a readable Parquet file: {cause_of(error)}", path=path) from error


def _chunks(file: Any, group: int, columns: Sequence[str]) -> Iterator[Any]:
    """What a row group stores of these columns, and of their fields."""
    stored = file.metadata.row_group(group)
    prefixes = tuple(f"{column}." for column in columns)
    chunks = map(stored.column, range(stored.num_columns))
    return (chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes))


def _rows_that_fit(stored: int, most: int) -> int:
    """No value is larger than all that is stored of its column."""
    return min(max(_BATCH_BYTES // max(stored, 1), 1), most)


def _text_bytes(values: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_struct(values.type):
        return sum(map(_text_bytes, values.flatten()))
    if pa.types.is_list(values.type):
        return _text_bytes(values.flatten())
    if pa.types.is_dictionary(values.type):
        lengths = pc.binary_length(values.dictionary.cast(pa.large_binary()))
        return int(pc.sum(lengths.take(values.indices), min_count=0).as_py())
    return int(values.nbytes)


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
            or field.name.startswith(_UNNAMED_INDEX)
        ):
            yield prefix + field.name


def _rows(file: Any, columns: list[str]) -> Iterator[Row]:
    import pyarrow as pa

    yield Row(0, [column.strip() for column in columns], "row")
    names = _class_labels(file.schema_arrow)
    number = 1
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
        table = pa.table(batch)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        texts = [_texts(table[column].to_pylist(), names.get(column)) for column in columns]
        yield from (Row(at, list(cells), "row") for at, cells in enumerate(zip(*texts, strict=True), number))
        number += len(batch)


def _texts(values: list[object], names: list[str] | None) -> list[str]:
    """Cells with the same text share one string."""
    shared: dict[str, str] = {}
    return [shared.setdefault(text := _text(value, names), text) for value in values]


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
