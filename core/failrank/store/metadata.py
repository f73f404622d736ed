"""What a user knows of the items besides their class, such as the camera or the day: text, by field and row."""

import hashlib
from collections.abc import Mapping

from failrank.store.database import Database, get_setting, put_setting

_FROM_SOURCE = "source_fields"


def stored_metadata(database: Database) -> dict[str, dict[int, str]]:
    fields: dict[str, dict[int, str]] = {}
    with database.reading() as connection:
        for field, row, value in connection.execute("SELECT field, row, value FROM metadata"):
            fields.setdefault(field, {})[row] = value
    return fields


def metadata_fields(database: Database) -> list[str]:
    with database.reading() as connection:
        return [field for (field,) in connection.execute("SELECT DISTINCT field FROM metadata")]


def store_source_metadata(database: Database, fields: Mapping[str, Mapping[int, str]]) -> None:
    """Only the fields that have changed in the source, since a user may have attached better ones."""
    digests = {
        name: hashlib.sha256(ascii(sorted(cells.items())).encode()).hexdigest() for name, cells in fields.items()
    }
    with database.reading() as connection:
        known = get_setting(connection, _FROM_SOURCE) or {}
    store_metadata(database, {name: cells for name, cells in fields.items() if digests[name] != known.get(name)})
    with database.writing() as connection:
        put_setting(connection, _FROM_SOURCE, digests)


def store_metadata(database: Database, fields: Mapping[str, Mapping[int, str]]) -> None:
    """Each field replaces the one of its name. Other fields stay."""
    with database.writing() as connection:
        for field, values in fields.items():
            connection.execute("DELETE FROM metadata WHERE field = ?", [field])
            connection.executemany("INSERT INTO metadata VALUES (?, ?, ?)", [(field, *cell) for cell in values.items()])
