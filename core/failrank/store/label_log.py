"""Labels as an append-only log. An item's answer is its latest event whose action was not undone."""

import getpass
import sqlite3
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from failrank.records import ANSWER_OF_CODE, UNANSWERED, Action, Answers, Event, Source
from failrank.store.database import Database

_WORD_OF_CODE = {UNANSWERED: "cleared"} | {code: answer.value for code, answer in ANSWER_OF_CODE.items()}
_CODE_OF_WORD = {word: code for code, word in _WORD_OF_CODE.items()}
_FIRST_MODEL_VERSION = 0

_UNDONE = "EXISTS (SELECT 1 FROM actions AS undo WHERE undo.undoes = actions.id)"
_ACTION = f"actions.id, token, annotator, time, source, selector, {_UNDONE}"
_EVENTS = f"SELECT row, answer, class, {_ACTION} FROM events JOIN actions ON actions.id = events.action"
_LATEST_ACTION = f"""
    SELECT actions.id FROM events AS other JOIN actions ON actions.id = other.action
    WHERE other.row = touched.row AND NOT {_UNDONE} ORDER BY other.action DESC LIMIT 1"""
_CHANGES_SINCE = f"""
    SELECT touched.row, answer, class, action
    FROM (SELECT DISTINCT row FROM events
          WHERE action IN (SELECT coalesce(undoes, id) FROM actions WHERE id > ?)) AS touched
    LEFT JOIN events ON events.row = touched.row AND events.action = ({_LATEST_ACTION})"""


class LabelLog:
    def __init__(self, database: Database, item_count: int) -> None:
        self._database = database
        self._known = (0, Answers.none(item_count))

    def answers(self) -> Answers:
        """The standing answers, other processes' included. Only what is new since the last call is read."""
        seen, answers = self._known
        with self._database.reading() as connection:
            (latest,) = connection.execute("SELECT coalesce(max(id), 0) FROM actions").fetchone()
            changes = connection.execute(_CHANGES_SINCE, [seen]).fetchall()
        if changes:
            table = np.array([(row, _code(word, cls), action or 0) for row, word, cls, action in changes])
            answers = answers.changed(table[:, 0], table[:, 1], table[:, 2])
        self._known = (latest, answers)
        return answers

    def record(
        self, codes: Mapping[int, int], source: Source, selector: str | None = None, token: str | None = None
    ) -> None:
        """Store answers by row as one action. A token that is already stored is not stored again."""
        if not codes:
            return
        with self._database.writing() as connection:
            action = _append(connection, token, source=source, selector=selector)
            if action is not None:
                connection.executemany(
                    "INSERT INTO events VALUES (?, ?, ?, ?)",
                    [
                        (action, int(row), _WORD_OF_CODE.get(code, "class"), int(code) if code >= 0 else None)
                        for row, code in codes.items()
                    ],
                )

    def undo(self, token: str | None = None) -> list[int]:
        """Take back the action with this token, or else the latest one. Returns the rows that it had answered."""
        with self._database.writing() as connection:
            which = "token = ?" if token else "? IS NULL"
            target = connection.execute(
                f"SELECT id FROM actions WHERE {which} AND undoes IS NULL AND NOT {_UNDONE} ORDER BY id DESC LIMIT 1",
                [token],
            ).fetchone()
            if target is None:
                return []
            _append(connection, None, undoes=target[0])
            return [row for (row,) in connection.execute("SELECT row FROM events WHERE action = ?", target)]

    def latest_action(self) -> tuple[Action, int] | None:
        """What a plain `undo` would take back, and how many items it answered."""
        with self._database.reading() as connection:
            found = connection.execute(
                f"""SELECT (SELECT count(*) FROM events WHERE action = actions.id), {_ACTION} FROM actions
                WHERE undoes IS NULL AND NOT {_UNDONE} ORDER BY id DESC LIMIT 1"""
            ).fetchone()
        return (_action(found[1:]), found[0]) if found else None

    def recent_from_queue(self, limit: int) -> list[Event]:
        """The latest answers, newest first, that were given to a selector's offer and not undone."""
        return self._events(f"WHERE selector IS NOT NULL AND NOT {_UNDONE} ORDER BY action DESC LIMIT ?", limit)

    def history(self, limit: int) -> list[Event]:
        """The latest events, newest first, undone ones included."""
        return self._events("ORDER BY action DESC, row DESC LIMIT ?", limit)

    def standing(self) -> list[Event]:
        """The event behind each item's answer, in row order."""
        latest = {event.row: event for event in self._events(f"WHERE NOT {_UNDONE} ORDER BY row, action")}
        return [event for event in latest.values() if event.code != UNANSWERED]

    def _events(self, clause: str, *parameters: int) -> list[Event]:
        with self._database.reading() as connection:
            found = connection.execute(f"{_EVENTS} {clause}", parameters).fetchall()
        return [Event(row, _code(word, cls), _action(action)) for row, word, cls, *action in found]


def _append(
    connection: sqlite3.Connection,
    token: str | None,
    source: Source | None = None,
    selector: str | None = None,
    undoes: int | None = None,
) -> int | None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    cursor = connection.execute(
        "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (token) DO NOTHING",
        [token or uuid.uuid4().hex, _login_name(), time, source, selector, _FIRST_MODEL_VERSION, undoes],
    )
    return cursor.lastrowid if cursor.rowcount else None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # Containers often run under a user id that has no name.
        return "unknown"


def _code(word: str | None, class_id: int | None) -> int:
    return _CODE_OF_WORD[word or "cleared"] if class_id is None else class_id


def _action(columns: Any) -> Action:
    action_id, token, annotator, time, source, selector, undone = columns
    return Action(action_id, token, annotator, time, source, selector, bool(undone))
