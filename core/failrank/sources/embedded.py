"""Images inside Parquet files, as Hugging Face data sets keep them."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.formats.limits import check_rows
from failrank.formats.parquet import check_table, class_labels, image_batches, image_paths, open_parquet
from failrank.images.kinds import HEAD_BYTES, extension_of
from failrank.records import Progress
from failrank.sources.listing import Listing, Room, numbered, own_names


def image_column(path: Path) -> str | None:
    """The column that holds the images themselves, if one does."""
    import pyarrow as pa

    def holds_bytes(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return bool(kind.get_field_index("bytes") >= 0)
        return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    with open_parquet(path) as file:
        columns: list[str] = [field.name for field in file.schema_arrow if holds_bytes(field.type)]
    return next((name for name in columns if name.lower() in ("image", "img")), columns[0] if columns else None)


def unpack_parquet(shards: Sequence[Path], listing: Listing, progress: Progress) -> None:
    """The other plain columns become metadata."""
    source = shards[0] if len(shards) == 1 else shards[0].parent
    check_rows(source, sum(map(_row_count, shards)), "images")
    room = Room(source, listing.root, sum(shard.stat().st_size for shard in shards))
    paths = [name for shard in shards for name in _stored_paths(shard)]
    names = own_names(paths)
    row = 0
    listing.has_rows = True
    splits = {shard: shard.stem.partition("-")[0] for shard in shards}
    for shard in shards:
        split = {"split": splits[shard]} if len(set(splits.values())) > 1 else {}
        for content, values in _rows(shard, listing):
            progress("Unpacking the images", row, len(paths))
            name = names[row] if names else numbered(row, len(paths), extension_of((content or b"")[:HEAD_BYTES]) or "")
            room.take(len(content or b""))
            if content is None:
                listing.set_aside[name] = "its row holds no image bytes"
            elif listing.unpack(name, io.BytesIO(content)):
                for field, value in (split | values).items():
                    listing.metadata.setdefault(field, {})[name] = value
            row += 1


def _row_count(path: Path) -> int:
    with open_parquet(path) as file:
        return int(file.metadata.num_rows)


def _stored_paths(path: Path) -> list[str | None]:
    if (column := image_column(path)) is None:
        raise FailrankError("has no column of images", path=path)
    with open_parquet(path) as file:
        if not any(leaf.path == f"{column}.path" for leaf in file.schema):
            return [None] * int(file.metadata.num_rows)
    return image_paths(path, column)


def _rows(path: Path, listing: Listing) -> Iterator[tuple[bytes | None, dict[str, str]]]:
    import pyarrow as pa

    column = image_column(path)
    assert column is not None
    with open_parquet(path) as file:
        classes = class_labels(path)
        listing.classes = classes.get("label") or next(iter(classes.values()), None)
        kinds = {field.name: field.type for field in file.schema_arrow}
        plain = [name for name, kind in kinds.items() if not (pa.types.is_nested(kind) or "binary" in str(kind))]
        check_table(path, plain)
        for batch in image_batches(path, file, column, plain):
            for cells in batch.to_pylist():
                image = cells.pop(column)
                for field, names in classes.items():
                    cells[field] = names[cells[field]] if cells.get(field) in range(len(names)) else None
                values = {field: str(value) for field, value in cells.items() if value not in (None, "")}
                yield image["bytes"] if isinstance(image, dict) else image, values
