"""Changing a project's items. A row is one image's content for good, so labels, audits and arrays never move."""

import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from failrank.store.backlog import Known
from failrank.store.database import get_setting, put_setting
from failrank.store.events import add_action, add_events
from failrank.store.folder import BACKLOG, CATALOG, NAMING, SOURCE, ProjectFolder, Value, insert_set_aside, retired_name
from failrank.store.label_log import login_name
from failrank.store.metadata import add_cells, note_source_metadata
from failrank.store.settings import Location


def item_digests(folder: ProjectFolder) -> list[str]:
    with folder.database.reading() as connection:
        found = connection.execute("SELECT digest FROM items WHERE row < ? ORDER BY row", [len(folder.names)])
        return [digest for (digest,) in found]


def item_digest(folder: ProjectFolder, row: int) -> str:
    with folder.database.reading() as connection:
        return str(connection.execute("SELECT digest FROM items WHERE row = ?", [int(row)]).fetchone()[0])


def rename_items(
    folder: ProjectFolder, names: Mapping[int, str], set_aside: dict[str, str], source: Path, root: Path
) -> None:
    """Give rows other names, retired ones too, and take the images from `root` from now on."""
    with folder.database.writing() as connection:
        # In two steps, since files may have swapped names.
        for step in ({row: retired_name(row, "") for row in names}, names):
            connection.executemany("UPDATE items SET name = ? WHERE row = ?", [(n, row) for row, n in step.items()])
        if names:
            put_setting(connection, NAMING, uuid.uuid4().hex)
        for key, path in ((SOURCE, source), ("images", root)):
            put_setting(connection, key, asdict(Location.of(path, folder.path)))
        _finish(connection, set_aside)


def add_items(folder: ProjectFolder, names: Sequence[str], digests: Sequence[str], set_aside: dict[str, str]) -> None:
    """Their rows in the arrays must be on disk already."""
    rows = range(len(folder.names), len(folder.names) + len(names))
    with folder.database.writing() as connection:
        connection.executemany("INSERT INTO items VALUES (?, ?, ?)", zip(rows, names, digests, strict=True))
        _finish(connection, set_aside)


def open_backlog(folder: ProjectFolder, waiting: int, total: int, has_labels: bool) -> None:
    """For a new project. Its given labels are one action, which each stage adds to, so that they stay one undo."""
    with folder.database.writing() as connection:
        (action,) = connection.execute("SELECT max(id) FROM actions").fetchone()
        if action is None and has_labels:
            action = add_action(connection, login_name())
        put_setting(connection, BACKLOG, {"waiting": waiting, "total": total, "action": action})


def add_stage(
    folder: ProjectFolder,
    names: Sequence[str],
    digests: Sequence[str | None],
    set_aside: dict[str, str],
    known: Known,
    waiting: int,
) -> None:
    """As `add_items`, for images of the backlog, with their labels and metadata. `waiting` are left after these."""
    rows = {name: row for row, name in enumerate(names, len(folder.names))}

    def by_row(values: Mapping[str, Value], row_of: Mapping[str, int] = rows) -> dict[int, Value]:
        return {row: values[name] for name, row in row_of.items() if name in values}

    labels = by_row(known.labels)
    fields = {field: by_row(values) for field, values in (known.source_metadata | known.metadata).items()}
    with folder.database.writing() as connection:
        backlog = get_setting(connection, BACKLOG)
        connection.executemany("INSERT INTO items VALUES (?, ?, ?)", zip(rows.values(), names, digests, strict=True))
        insert_set_aside(connection, set_aside)
        add_events(connection, backlog["action"], labels, "imported", {})
        for field, cells in fields.items():
            add_cells(connection, field, cells)
        if not waiting and known.source_metadata:
            whole = folder.row_of | rows
            note_source_metadata(connection, {f: by_row(cells, whole) for f, cells in known.source_metadata.items()})
        put_setting(connection, BACKLOG, backlog | {"waiting": waiting} if waiting else None)
        put_setting(connection, CATALOG, uuid.uuid4().hex)


def forget_backlog(folder: ProjectFolder) -> None:
    with folder.database.writing() as connection:
        put_setting(connection, BACKLOG, None)
        put_setting(connection, CATALOG, uuid.uuid4().hex)


def _finish(connection: sqlite3.Connection, set_aside: dict[str, str]) -> None:
    connection.execute("DELETE FROM set_aside")
    insert_set_aside(connection, set_aside)
    put_setting(connection, CATALOG, uuid.uuid4().hex)
