"""Labels as an append-only log. An item's answer is its latest event whose action was not undone."""

import copy
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

import numpy as np

from failrank.records import REVIEW, SKIPPED, UNANSWERED, Answers, Event, Source, checked_name, login_name
from failrank.store.database import Database
from failrank.store.early import add_early_events, admit
from failrank.store.events import (
    PRESENT,
    add_action,
    add_events,
    add_opinion,
    answer_code,
    closing_event,
    read_events,
    undone,
)

_OWN = f"WHERE NOT {undone()} AND annotator = ?"
# The near-duplicates that shared a queued item's answer are in its action, with no selector.
_NEWEST_IN_BROWSER = f"""
    {_OWN} AND (instr(token, ':') = 0 OR substr(token, 1, length(?2)) = ?2) AND (selector IS NOT NULL OR NOT EXISTS (
        SELECT 1 FROM main.events AS queued WHERE queued.action = events.action AND queued.selector IS NOT NULL))
    ORDER BY action DESC LIMIT ?3"""
_LATEST_ACTION = f"""
    SELECT actions.id FROM events AS other JOIN actions ON actions.id = other.action
    WHERE other.row = {{row}} AND NOT {undone()} ORDER BY other.action DESC LIMIT 1"""
# In one pass and oldest first, so that a row's last change is its answer.
_ALL_CHANGES = """
    SELECT row, answer, class, action FROM events
    WHERE action NOT IN (SELECT undoes FROM actions WHERE undoes IS NOT NULL)
        AND row NOT IN (SELECT row FROM items WHERE name >= '/' AND name < '0')
    ORDER BY action"""
_CHANGES_SINCE = f"""
    SELECT touched.row, answer, class, action
    FROM (SELECT DISTINCT row FROM events CROSS {PRESENT}
          WHERE action IN (SELECT coalesce(undoes, id) FROM actions WHERE id > ?)) AS touched
    LEFT JOIN events ON events.row = touched.row AND events.action = ({_LATEST_ACTION.format(row="touched.row")})"""
_TOUCHED = f"""
    SELECT row FROM (SELECT row FROM events WHERE action = ?1 UNION SELECT row FROM opinions WHERE action = ?1)
    CROSS {PRESENT}"""
_TOUCHED_NAMES = f"""
    SELECT name FROM items WHERE row IN ({_TOUCHED})
    UNION ALL SELECT name FROM early_events WHERE action = ?1 AND name NOT IN (SELECT name FROM set_aside)"""


class LabelLog:
    """It writes, and undoes, under one labeler's name: at first the login name."""

    def __init__(self, database: Database, item_count: int) -> None:
        self.annotator = login_name()
        self._database = database
        self._item_count = item_count
        # The id and token of the last action read, and the answers up to it. In a list, which `by` shares.
        self._start = (0, "", Answers.none(item_count))
        self._known = [self._start]

    def by(self, annotator: str | None) -> "LabelLog":
        log = copy.copy(self)
        log.annotator = self.annotator if annotator is None else checked_name(annotator)
        return log

    def answers(self) -> Answers:
        """The standing answers, other processes' included. Only what is new since the last call is read."""
        seen, token, answers = self._known[0]
        with self._database.reading() as connection:
            if connection.execute("SELECT id FROM actions WHERE token = ?", [token]).fetchone() != (seen,):
                seen, token, answers = self._start  # An older copy of the database was put back.
            latest = connection.execute("SELECT id, token FROM actions ORDER BY id DESC LIMIT 1").fetchone()
            changes = (
                connection.execute(_CHANGES_SINCE, [seen]) if seen else connection.execute(_ALL_CHANGES)
            ).fetchall()
        if changes := [change for change in changes if change[0] < len(answers.codes)]:  # A sync may have added rows.
            table = np.array([(row, answer_code(word, cls), action or 0) for row, word, cls, action in changes])
            answers = answers.changed(table[:, 0], table[:, 1], table[:, 2])
            self._known[0] = (latest[0], latest[1], answers)
        return answers

    def record(
        self,
        codes: Mapping[int, int],
        source: Source,
        offered_by: Mapping[int, str] | None = None,
        early: Mapping[str, int] | None = None,
    ) -> None:
        """Store answers by row as one action, with the selector that offered each row, if one did.

        `early` holds those for images that are not indexed yet, by name.
        """
        if codes or early:
            with self._database.writing() as connection:
                action = add_action(connection, self.annotator)
                add_events(connection, action, codes, source, offered_by or {})
                if early:
                    add_early_events(connection, action, early, source)
                    admit(connection, self._item_count)  # A stage may have come in meanwhile.

    def record_review(self, codes: Mapping[int, int]) -> None:
        """Store a second look at labels, changed or not. Each keeps its source."""
        with self._database.writing() as connection:
            action = add_action(connection, self.annotator)
            for row, code in codes.items():
                first = closing_event(connection, row)
                add_events(connection, action, {row: code}, first.source if first else "hunted", {row: REVIEW})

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

        If another labeler has answered the item, it is stored as a second opinion. Returns False, storing nothing, if
        it would replace this labeler's own answer from elsewhere with a skip or an older one.
        """
        token = key_press_token(client, seq)
        with self._database.writing() as connection:
            if connection.execute("SELECT 1 FROM actions WHERE token = ?", [token]).fetchone():
                return True
            other = closing_event(connection, row)
            if other and other.action.annotator != self.annotator:
                add_opinion(connection, add_action(connection, self.annotator, token), other, code, selector)
                return True
            protected = other and not other.action.token.startswith(f"{client}:")
            if other and protected and (code == SKIPPED or datetime.fromisoformat(other.action.time) > pressed):
                return False
            copies = {member: code for member in group if closing_event(connection, member) is None}
            action = add_action(connection, self.annotator, token)
            add_events(connection, action, {row: code}, "hunted", {row: selector} if selector else {})
            add_events(connection, action, copies, "hunted", {})
        return True

    def undo(self, token: str | None = None) -> list[int]:
        """Take back this labeler's action with this token, or else their latest. Returns the rows that it answered."""
        return self._undo(token, _TOUCHED)

    def undo_by_name(self) -> list[str]:
        """Take back this labeler's latest action. Returns its items, also those that are not indexed yet."""
        return self._undo(None, _TOUCHED_NAMES)

    def _undo(self, token: str | None, touched: str) -> list[Any]:
        with self._database.writing() as connection:
            which = "token = ?" if token else "? IS NULL"
            query = f"SELECT id FROM actions {_OWN} AND {which} AND undoes IS NULL ORDER BY id DESC LIMIT 1"
            if (target := connection.execute(query, [self.annotator, token]).fetchone()) is None:
                return []
            add_action(connection, self.annotator, undoes=target[0])
            _promote_opinions(connection, target[0])
            return [found for (found,) in connection.execute(touched, target)]

    def latest_action(self) -> tuple[Event, int] | None:
        """One event of this labeler's latest change to the labels, and how many it has."""
        with self._database.reading() as connection:
            for event in self._events(connection, f"{_OWN} ORDER BY action DESC LIMIT 1", self.annotator):
                return event, len(connection.execute(_TOUCHED, [event.action.id]).fetchall())
        return None

    def recent_from_queue(self, limit: int, browser: str = "") -> list[Event]:
        """This labeler's latest answers to the card, newest first, as far back as their last change of another kind.

        `browser` begins the tokens of one browser's answers, as people who have given no name share one.
        """
        with self._database.reading() as connection:
            events = [
                event
                for table in ("events", "opinions")
                for event in self._events(connection, _NEWEST_IN_BROWSER, self.annotator, browser, limit, table=table)
            ]
        by_action = {event.action.id: event for event in events}  # An opinion that became the label is in both.
        return list(takewhile(_is_key_press, [by_action[action] for action in sorted(by_action, reverse=True)[:limit]]))

    def history(self, limit: int) -> list[Event]:
        """The latest events, newest first, undone ones included."""
        with self._database.reading() as connection:
            return self._events(connection, "ORDER BY action DESC, row DESC LIMIT ?", limit)

    def ever_labeled(self) -> list[bool]:
        """By row, whether it has a class now, or was given one before it left the pool."""
        labeled = self.answers().codes >= 0
        query = f"""
            SELECT row FROM items CROSS JOIN events USING (row) JOIN actions ON actions.id = action
            WHERE substr(name, 1, 1) = '/' AND class IS NOT NULL AND NOT {undone()}"""
        with self._database.reading() as connection:
            labeled[[row for (row,) in connection.execute(query)]] = True
        return list(labeled)

    def reviewed(self) -> list[int]:
        """The rows whose answer has had a second look."""
        clause = f"WHERE selector = ? AND action = ({_LATEST_ACTION.format(row='events.row')}) ORDER BY row"
        with self._database.reading() as connection:
            return [event.row for event in self._events(connection, clause, REVIEW) if event.code != UNANSWERED]

    def standing(self) -> list[Event]:
        """The event behind each item's answer, in row order."""
        with self._database.reading() as connection:
            # In the order of the table itself, which is the quickest to read.
            latest = {event.row: event for event in self._events(connection, f"WHERE NOT {undone()} ORDER BY action")}
        return [latest[row] for row in sorted(latest) if latest[row].code != UNANSWERED]

    def _events(
        self, connection: sqlite3.Connection, clause: str, *values: object, table: str = "events"
    ) -> list[Event]:
        """Without those of rows that were added since this log was opened."""
        return [
            event for event in read_events(connection, clause, *values, table=table) if event.row < self._item_count
        ]


def _promote_opinions(connection: sqlite3.Connection, undone_action: int) -> None:
    """Where a first answer is taken back, the second labeler's becomes the label."""
    clause = f"WHERE first_action = ? AND answer != 'skip' AND NOT {undone()} ORDER BY action"
    for opinion in read_events(connection, clause, undone_action, table="opinions"):
        if closing_event(connection, opinion.row) is None:
            offered_by = {opinion.row: opinion.selector} if opinion.selector else {}
            add_events(connection, opinion.action.id, {opinion.row: opinion.code}, "hunted", offered_by)


def key_press_token(client: str, seq: int) -> str:
    return f"{client}:{seq}"


def _is_key_press(event: Event) -> bool:
    return ":" in event.action.token
