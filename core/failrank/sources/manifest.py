"""A table that lists image files, with whatever else is known of each."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.cells import from_spreadsheet_text
from failrank.formats.metadata_csv import columns_by_item, find_header
from failrank.formats.names import ItemMatcher, folded
from failrank.formats.text import Row, read_table
from failrank.images.kinds import has_image_extension
from failrank.images.scan import list_images
from failrank.sources.listing import Listing, tidy

_ROWS_TRIED = 200


def read_manifest(path: Path) -> Listing:
    """Paths are from the table's own folder. The root is that folder or, if some lie outside, the one of them all."""
    folder = path.resolve().parent
    rows = read_table(path)

    @cache
    def beside() -> tuple[list[str], ItemMatcher]:
        names: list[str] = []
        with suppress(FailrankError):
            names = list_images(folder)
        return names, ItemMatcher(names, folder)

    @cache
    def as_written(cell: str) -> str | None:
        for text in (cell, from_spreadsheet_text(cell).replace("\\", "/")):
            if os.path.isfile(file := os.path.normpath(os.path.join(folder, text))):  # noqa: PTH113, PTH118
                return file
        return None

    @cache
    def any_as_written() -> bool:
        return any(as_written(cell) for row in rows[:_ROWS_TRIED] for cell in row.cells)

    @cache
    def file_of(cell: str) -> str | None:
        """Where other paths hold as written, a missing file must not be taken for its namesake in another folder."""
        if (file := as_written(cell)) or (found := beside()[1].find(cell)) is None:
            return file
        name = beside()[0][found]
        return str(folder / name) if folded(name) == folded(tidy(cell)) or not any_as_written() else None

    def is_item(cell: str) -> bool:
        """A header or a value is not worth listing the folder for, which may hold a million files."""
        loosely = has_image_extension(cell) or not any_as_written()
        return (file_of if loosely else as_written)(cell) is not None

    if is_item(rows[0].cell(0)) and not any(rows[0].cells[1:]):
        rows.insert(0, Row(0, ["item"]))
    position, column = find_header(path, rows, is_item, fewest_columns=1)
    cells = [row.cell(column) for row in rows[position + 1 :] if row.cells != rows[position].cells and row.cell(column)]
    files = list(dict.fromkeys(file for cell in cells if (file := file_of(cell))))
    if not files:
        example = f", such as {cells[0]!r:.80}" if cells else ""
        raise FailrankError(f"names no file that is there{example}; paths are from the table's own folder", path=path)
    root, names = _under_one_root(folder, files)
    metadata = columns_by_item(path, rows[position:], column, lambda cell: names.get(file_of(cell) or ""))[0]
    missing = {cell: "listed, but there is no such file" for cell in cells if file_of(cell) is None}
    return Listing(root, list(names.values()), missing, metadata, has_rows=True)


def _under_one_root(folder: Path, files: list[str]) -> tuple[Path, dict[str, str]]:
    """With each file's name there. Files are text, as a million paths would take most of a minute."""
    places = {file: file.rpartition(os.sep) for file in files}
    parents = {parent: Path(parent + os.sep) for parent in {place[0] for place in places.values()}}
    inside = all(parent.is_relative_to(folder) for parent in parents.values())
    root = folder if inside else Path(os.path.commonpath(list(parents.values())))
    prefixes = {
        text: "".join(f"{part}/" for part in parent.relative_to(root).parts) for text, parent in parents.items()
    }
    return root, {file: prefixes[parent] + name for file, (parent, _, name) in places.items()}
