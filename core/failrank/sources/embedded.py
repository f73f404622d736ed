"""Images inside Parquet files, as Hugging Face data sets keep them."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError, cause_of
from failrank.images.kinds import HEAD_BYTES, extension_of
from failrank.records import Progress
from failrank.sources.listing import Listing, numbered, own_names

_BATCH = 64


def image_column(path: Path) -> str | None:
    """The column that holds the images themselves, if one does."""
    import pyarrow as pa

    def holds_bytes(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return bool(kind.get_field_index("bytes") >= 0)
        return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    with _opened(path) as file:
        columns: list[str] = [field.name for field in file.schema_arrow if holds_bytes(field.type)]
    return next((name for name in columns if name.lower() in ("image", "img")), columns[0] if columns else None)


def unpack_parquet(shards: Sequence[Path], listing: Listing, progress: Progress) -> None:
    """The other plain columns become metadata."""
    paths = [name for shard in shards for name in _stored_paths(shard)]
    names, row = own_names(paths), 0
    listing.has_rows = True
    splits = {shard: shard.stem.partition("-")[0] for shard in shards}
    for shard in shards:
        split = {"split": splits[shard]} if len(set(splits.values())) > 1 else {}
        for content, values in _rows(shard, listing):
            progress("Unpacking the images", row, len(paths))
            name = names[row] if names else numbered(row, len(paths), extension_of((content or b"")[:HEAD_BYTES]) or "")
            if content is None:
                listing.set_aside[name] = "its row holds no image bytes"
            elif listing.unpack(name, io.BytesIO(content)):
                for field, value in (split | values).items():
                    listing.metadata.setdefault(field, {})[name] = value
            row += 1


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            yield pq.ParquetFile(stream)
    except (pa.ArrowException, OSError) as error:
        raise FailrankError(f"{path}: cannot be read as Parquet: {cause_of(error)}") from error


def _stored_paths(path: Path) -> list[str | None]:
    if (column := image_column(path)) is None:
        raise FailrankError(f"{path}: has no column of images")
    with _opened(path) as file:
        if not any(leaf.path == f"{column}.path" for leaf in file.schema):
            return [None] * int(file.metadata.num_rows)
        return [cell and cell["path"] for cell in file.read([f"{column}.path"]).column(0).to_pylist()]


def _rows(path: Path, listing: Listing) -> Iterator[tuple[bytes | None, dict[str, str]]]:
    import pyarrow as pa

    column = image_column(path)
    with _opened(path) as file:
        classes = _class_names(file.schema_arrow)
        listing.classes = classes.get("label") or next(iter(classes.values()), None)
        kinds = {field.name: field.type for field in file.schema_arrow}
        plain = [name for name, kind in kinds.items() if not (pa.types.is_nested(kind) or "binary" in str(kind))]
        for batch in file.iter_batches(_BATCH, columns=[column, *plain]):
            for cells in batch.to_pylist():
                image = cells.pop(column)
                for field, names in classes.items():
                    cells[field] = names[cells[field]] if cells.get(field) in range(len(names)) else None
                values = {field: str(value) for field, value in cells.items() if value not in (None, "")}
                yield image["bytes"] if isinstance(image, dict) else image, values


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Of each column that numbers its classes."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        labels = (
            name for name, kind in features.items() if isinstance(kind, dict) and kind.get("_type") == "ClassLabel"
        )
        return {name: [str(each) for each in features[name]["names"]] for name in labels}
    return {}
