"""Changing a project's items. A row is one image's content for good, so labels, audits and arrays never move."""

import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from failrank.store.database import put_setting
from failrank.store.folder import CATALOG, SOURCE, ProjectFolder, insert_set_aside, retired_name
from failrank.store.settings import Location


def item_digests(folder: ProjectFolder) -> list[str]:
    with folder.database.reading() as connection:
        return [digest for (digest,) in connection.execute("SELECT digest FROM items ORDER BY row")]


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
        for key, path in ((SOURCE, source), ("images", root)):
            put_setting(connection, key, asdict(Location.of(path, folder.path)))
        _finish(connection, set_aside)


def add_items(folder: ProjectFolder, names: Sequence[str], digests: Sequence[str], set_aside: dict[str, str]) -> None:
    """Their rows in the arrays must be on disk already."""
    rows = range(len(folder.names), len(folder.names) + len(names))
    with folder.database.writing() as connection:
        connection.executemany("INSERT INTO items VALUES (?, ?, ?)", zip(rows, names, digests, strict=True))
        _finish(connection, set_aside)


def _finish(connection: sqlite3.Connection, set_aside: dict[str, str]) -> None:
    connection.execute("DELETE FROM set_aside")
    insert_set_aside(connection, set_aside)
    put_setting(connection, CATALOG, uuid.uuid4().hex)
