"""Labels as an append-only log. An item's answer is its latest event whose action was not undone."""

import getpass
import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import takewhile

import numpy as np

from failrank.records import ANSWER_OF_CODE, REVIEW, SKIPPED, UNANSWERED, Action, Answers, Event, Source
from failrank.store.database import Database
from failrank.store.versions import promotions

_WORD_OF_CODE = {UNANSWERED: "cleared"} | {code: answer.value for code, answer in ANSWER_OF_CODE.items()}
_CODE_OF_WORD = {word: code for code, word in _WORD_OF_CODE.items()}

_UNDONE = "EXISTS (SELECT 1 FROM actions AS undo WHERE undo.undoes = actions.id)"
_ACTION = f"actions.id, token, annotator, time, {_UNDONE}"
_EVENTS = (
    f"SELECT row, answer, class, source, selector, {_ACTION} FROM events JOIN actions ON actions.id = events.action"
)
_NEWEST_STANDING = f"WHERE NOT {_UNDONE} ORDER BY action DESC LIMIT ?"
# The near-duplicates that shared a queued item's answer are in its action, with no selector.
_NEWEST_NOT_COPIED = f"""
    WHERE NOT {_UNDONE} AND (selector IS NOT NULL OR NOT EXISTS (
        SELECT 1 FROM events AS queued WHERE queued.action = events.action AND queued.selector IS NOT NULL))
    ORDER BY action DESC LIMIT ?"""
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
        # The id and token of the last action read, and the answers up to it.
        self._known = self._start = (0, "", Answers.none(item_count))

    def answers(self) -> Answers:
        """The standing answers, other processes' included. Only what is new since the last call is read."""
        seen, token, answers = self._known
        with self._database.reading() as connection:
            if connection.execute("SELECT id FROM actions WHERE token = ?", [token]).fetchone() != (seen,):
                seen, token, answers = self._start  # An older copy of the database was put back.
            latest = connection.execute("SELECT id, token FROM actions ORDER BY id DESC LIMIT 1").fetchone()
            changes = connection.execute(_CHANGES_SINCE, [seen]).fetchall()
        if changes:
            table = np.array([(row, _code(word, cls), action or 0) for row, word, cls, action in changes])
            answers = answers.changed(table[:, 0], table[:, 1], table[:, 2])
            self._known = (latest[0], latest[1], answers)
        return answers

    def record(self, codes: Mapping[int, int], source: Source, offered_by: Mapping[int, str] | None = None) -> None:
        """Store answers by row as one action, with the selector that offered each row, if one did."""
        if codes:
            with self._database.writing() as connection:
                _add_events(connection, _add_action(connection), codes, source, offered_by or {})

    def record_review(self, codes: Mapping[int, int]) -> None:
        """Store a second look at labels, changed or not. Each keeps its source."""
        with self._database.writing() as connection:
            action = _add_action(connection)
            for row, code in codes.items():
                first = _closing_event(connection, row)
                _add_events(connection, action, {row: code}, first.source if first else "hunted", {row: REVIEW})

    def record_key_press(
        self,
        row: int,
        code: int,
        selector: str | None,
        client: str,
        seq: int,
        pressed: datetime,
        group: Sequence[int] = (),
    ) -> bool:
        """Store a browser's answer once, however often it arrives. Open items of `group` get the same answer.

        Returns False, storing nothing, if it would replace an answer from elsewhere with a skip or an older one.
        """
        token = key_press_token(client, seq)
        with self._database.writing() as connection:
            if connection.execute("SELECT 1 FROM actions WHERE token = ?", [token]).fetchone():
                return True
            other = _closing_event(connection, row)
            protected = other and not other.action.token.startswith(f"{client}:")
            if other and protected and (code == SKIPPED or datetime.fromisoformat(other.action.time) > pressed):
                return False
            copies = {member: code for member in group if _closing_event(connection, member) is None}
            action = _add_action(connection, token)
            _add_events(connection, action, {row: code}, "hunted", {row: selector} if selector else {})
            _add_events(connection, action, copies, "hunted", {})
        return True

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
            _add_action(connection, undoes=target[0])
            return [row for (row,) in connection.execute("SELECT row FROM events WHERE action = ?", target)]

    def latest_action(self) -> tuple[Event, int] | None:
        """One event of the action that a plain `undo` would take back, and how many it has."""
        with self._database.reading() as connection:
            for event in _events(connection, _NEWEST_STANDING, 1):
                (size,) = connection.execute(
                    "SELECT count(*) FROM events WHERE action = ?", [event.action.id]
                ).fetchone()
                return event, size
        return None

    def recent_from_queue(self, limit: int) -> list[Event]:
        """The latest answers to the card, newest first, as far back as the last change of another kind."""
        with self._database.reading() as connection:
            return list(takewhile(_is_key_press, _events(connection, _NEWEST_NOT_COPIED, limit)))

    def history(self, limit: int) -> list[Event]:
        """The latest events, newest first, undone ones included."""
        with self._database.reading() as connection:
            return _events(connection, "ORDER BY action DESC, row DESC LIMIT ?", limit)

    def reviewed(self) -> list[int]:
        """The rows whose answer has had a second look."""
        return [event.row for event in self.standing() if event.selector == REVIEW]

    def standing(self) -> list[Event]:
        """The event behind each item's answer, in row order."""
        with self._database.reading() as connection:
            latest = {event.row: event for event in _events(connection, f"WHERE NOT {_UNDONE} ORDER BY row, action")}
        return [event for event in latest.values() if event.code != UNANSWERED]


def key_press_token(client: str, seq: int) -> str:
    return f"{client}:{seq}"


def _is_key_press(event: Event) -> bool:
    return ":" in event.action.token


def _events(connection: sqlite3.Connection, clause: str, *parameters: int) -> list[Event]:
    return [
        Event(row, _code(word, cls), source, selector, Action(action, token, annotator, time, bool(undone)))
        for row, word, cls, source, selector, action, token, annotator, time, undone in connection.execute(
            f"{_EVENTS} {clause}", parameters
        )
    ]


def _closing_event(connection: sqlite3.Connection, row: int) -> Event | None:
    """The event behind the item's answer, unless the item is still open."""
    latest = _events(connection, f"WHERE row = ? AND NOT {_UNDONE} ORDER BY action DESC LIMIT 1", row)
    return next((event for event in latest if event.code not in (UNANSWERED, SKIPPED)), None)


def _add_action(connection: sqlite3.Connection, token: str | None = None, undoes: int | None = None) -> int | None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    values = [token or uuid.uuid4().hex, _login_name(), time, promotions(connection)[-1], undoes]
    return connection.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid


def _add_events(
    connection: sqlite3.Connection,
    action: int | None,
    codes: Mapping[int, int],
    source: Source,
    offered_by: Mapping[int, str],
) -> None:
    def source_of(row: int) -> Source:
        """An answer that no selector asked for is the audit's, if one drew the item."""
        unasked = source == "hunted" and row not in offered_by
        drawn = unasked and connection.execute("SELECT 1 FROM draws WHERE row = ?", [int(row)]).fetchone()
        return "audited" if drawn else source

    connection.executemany(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
        [
            (
                action,
                int(row),
                _WORD_OF_CODE.get(code, "class"),
                int(code) if code >= 0 else None,
                source_of(row),
                offered_by.get(row),
            )
            for row, code in codes.items()
        ],
    )


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # Containers often run under a user id that has no name.
        return "unknown"


def _code(word: str | None, class_id: int | None) -> int:
    return _CODE_OF_WORD[word or "cleared"] if class_id is None else class_id
