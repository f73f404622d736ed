"""A table that lists image files, with whatever else is known of each."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.cells import from_spreadsheet_text
from failrank.formats.metadata_csv import columns_by_item, item_column_of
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
    finder = _Files(folder, rows)
    place = item_column_of(path, rows, finder)
    column = place.column
    header = place.header or Row(0, [""] * max(len(row.cells) for row in rows))
    rows = [header, *rows[place.first_row :]]
    cells = [row.cell(column) for row in rows if row.cells != header.cells and row.cell(column)]
    file_of = finder.find_all(cells)
    files = list(dict.fromkeys(filter(None, file_of.values())))
    if not files:
        example = f", such as {cells[0]!r:.80}" if cells else ""
        raise FailrankError(f"names no file that is there{example}; paths are from the table's own folder", path=path)
    root, names = _under_one_root(folder, files)
    metadata = columns_by_item(path, rows, column, lambda cell: names.get(file_of.get(cell) or ""))[0]
    missing = {cell: "listed, but there is no such file" for cell in cells if file_of[cell] is None}
    return Listing(root, list(names.values()), missing, metadata, has_rows=True)


class _Files:
    """Finds the files that cells name: as written, or else as items are matched, among the images below the table."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        self._folder = folder
        self._any_as_written = any(self._as_written(cell) for row in rows[:_ROWS_TRIED] for cell in row.cells)

    def find(self, cell: str) -> str | None:
        """A header or a value is not worth listing the folder for, which may hold a million files."""
        if self._any_as_written and not has_image_extension(cell):
            return self._as_written(cell)
        return self.find_all([cell])[cell]

    def find_all(self, cells: list[str]) -> dict[str, str | None]:
        """Where other paths hold as written, a missing file must not be taken for its namesake in another folder."""
        files = {cell: self._as_written(cell) for cell in dict.fromkeys(cells)}
        missing = [cell for cell, file in files.items() if file is None]
        for cell, item in zip(missing, self._beside.find_all(missing) if missing else (), strict=True):
            name = "" if item is None else self._beside.name(item)
            if name and (not self._any_as_written or folded(name) == folded(tidy(cell))):
                files[cell] = str(self._folder / name)
        return files

    def _as_written(self, cell: str) -> str | None:
        for text in (cell, from_spreadsheet_text(cell).replace("\\", "/")):
            if os.path.isfile(file := os.path.normpath(os.path.join(self._folder, text))):  # noqa: PTH113, PTH118
                return file
        return None

    @cached_property
    def _beside(self) -> ItemMatcher:
        names: list[str] = []
        with suppress(FailrankError):
            names = list_images(self._folder)
        return ItemMatcher(names, self._folder)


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
