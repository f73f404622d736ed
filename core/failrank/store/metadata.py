"""What a user knows of the items besides their class, such as the camera or the day: text, by field and row."""

from collections.abc import Mapping

from failrank.store.database import Database


def stored_metadata(database: Database) -> dict[str, dict[int, str]]:
    fields: dict[str, dict[int, str]] = {}
    with database.reading() as connection:
        for field, row, value in connection.execute("SELECT field, row, value FROM metadata"):
            fields.setdefault(field, {})[row] = value
    return fields


def metadata_fields(database: Database) -> list[str]:
    with database.reading() as connection:
        return [field for (field,) in connection.execute("SELECT DISTINCT field FROM metadata")]


def store_metadata(database: Database, fields: Mapping[str, Mapping[int, str]]) -> None:
    """Each field replaces the one of its name. Other fields stay."""
    with database.writing() as connection:
        for field, values in fields.items():
            connection.execute("DELETE FROM metadata WHERE field = ?", [field])
            connection.executemany("INSERT INTO metadata VALUES (?, ?, ?)", [(field, *cell) for cell in values.items()])
