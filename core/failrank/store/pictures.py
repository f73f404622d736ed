"""The digest of each row's picture, by which a sync knows a file that was saved again."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from failrank.files import CODED
from failrank.store.database import Database

# In place of a digest, where the file had changed before one was taken.
MISSED = ""

_ANSWERED = "SELECT row FROM events"
_WORKED_ON = f"{_ANSWERED} UNION SELECT row FROM draws UNION SELECT row FROM cases"
_LISTED = "SELECT value FROM json_each(?)"
_PRESENT = "items LEFT JOIN pictures USING (row) WHERE items.digest != '' AND substr(name, 1, 1) != '/'"
_LACKS_PIXELS = f"(pictures.digest IS NULL OR substr(pictures.digest, 1, 1) = '{CODED}')"


@dataclass(frozen=True)
class RowFile:
    row: int
    name: str
    digest: str  # of the bytes


class Pictures:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, rows: Collection[int]) -> dict[int, str]:
        """Rows that have none are left out."""
        query = f"SELECT row, digest FROM pictures WHERE row IN ({_LISTED}) AND digest != ?"
        with self._database.reading() as connection:
            return dict(connection.execute(query, [_as_json(rows), MISSED]))

    def put(self, digests: Mapping[int, str]) -> None:
        """A digest replaces a coded one or `MISSED`, which in turn replaces nothing."""
        statement = f"""
            INSERT INTO pictures VALUES (?, ?) ON CONFLICT (row) DO UPDATE SET digest = excluded.digest
            WHERE excluded.digest != '{MISSED}' AND substr(digest, 1, 1) IN ('{MISSED}', '{CODED}')"""
        if digests:
            with self._database.writing() as connection:
                connection.executemany(statement, digests.items())

    def forget_missed(self) -> None:
        with self._database.writing() as connection:
            connection.execute("DELETE FROM pictures WHERE digest = ?", [MISSED])

    def lacking_pixels(self, rows: Collection[int] | None = None) -> list[RowFile]:
        """Those without a digest of the pixels: among `rows`, or else those with an answer, a draw or a case."""
        if rows is None:
            return self._files(f"row IN ({_WORKED_ON}) AND {_LACKS_PIXELS} ORDER BY pictures.digest IS NOT NULL")
        return self._files(f"row IN ({_LISTED}) AND {_LACKS_PIXELS}", _as_json(rows))

    def lacking_any(self, after: int, count: int) -> list[RowFile]:
        """The next rows that have no digest."""
        with self._database.reading() as connection:
            # Counting is far quicker than the search, which usually finds nothing.
            query = "SELECT (SELECT count(*) FROM pictures) > (SELECT max(row) FROM items)"
            (complete,) = connection.execute(query).fetchone()
        return (
            []
            if complete
            else self._files("pictures.row IS NULL AND items.row > ? ORDER BY items.row LIMIT ?", after, count)
        )

    def answered_without_any(self) -> int:
        query = f"SELECT count(*) FROM {_PRESENT} AND row IN ({_ANSWERED}) AND pictures.row IS NULL"
        with self._database.reading() as connection:
            return int(connection.execute(query).fetchone()[0])

    def _files(self, condition: str, *values: object) -> list[RowFile]:
        query = f"SELECT row, name, items.digest FROM {_PRESENT} AND {condition}"
        with self._database.reading() as connection:
            return [RowFile(*found) for found in connection.execute(query, values)]


def _as_json(rows: Collection[int]) -> str:
    return json.dumps([int(row) for row in rows])
