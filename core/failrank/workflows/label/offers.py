"""Choosing what one tab is offered next: its part of the queue, of an audit, and of the second opinions."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.audit_sample import owed_rows
from failrank.ranking.ranker import Ranking
from failrank.records import UNANSWERED, Ints, Mask, is_open
from failrank.state.auditing import AuditState
from failrank.store.opinions import wanting_opinion
from failrank.ui.shell.session import Session, server

_QUEUE_LENGTH, _AUDIT_LENGTH = 24, 8
# Small audits, so that each is stratified by a ranker that has learned more than the last one's.
_DRAWN, _MAX_OF_POOL = 24, 0.1
_LOW_STOCK = 3
_OPINIONS = 3


@dataclass(frozen=True)
class Offer:
    ranking: Ranking
    queue: list[int]
    audit: list[int]
    skipped: list[int]  # of the audit
    lost: list[int]  # rows that the tab holds, but that went to another while it was silent
    audit_state: AuditState
    others: int  # tabs


def make_offer(session: Session, request: dict[str, Any], selector: str) -> Offer:
    workspace, tab = session.workspace, request["tab"]
    leases = server().leases[workspace.folder.path]
    with leases.lock:
        taken, others = leases.taken(tab)
        unlabeled = is_open(workspace.log.answers().codes)
        # A second opinion is leased apart from the first answer, so that an undo gets its image back.
        free = np.ones(len(unlabeled), dtype=bool)
        leased = (key for key in taken if isinstance(key, tuple) and isinstance(key[0], int))
        free[[row for row, was_unlabeled in leased if row < len(free) and unlabeled[row] == was_unlabeled]] = False
        left = int(np.sum(unlabeled & ~workspace.folder.removed))
        # Near the end, the rest is shared out.
        length = min(max(left // (2 * others + 2), 2), _QUEUE_LENGTH) if others else _QUEUE_LENGTH
        among = free & session.region.members if session.region else free
        ranking = workspace.rank(length if tab else 0, selector, session.options, among=among, background=True)
        wanted = request["wantsAudit"] and session.region is None and not workspace.folder.waiting
        audit_state, audits, audit = _audit_rows(session, taken, free, wanted, min(length, _AUDIT_LENGTH))
        skipped = (
            audit_state.skipped[free[audit_state.skipped]][:_AUDIT_LENGTH].tolist() if request["wantsSkipped"] else []
        )
        mixed = zip_longest(ranking.rows.tolist(), _second_opinions(session, among) if tab else [])
        queue = [row for pair in mixed for row in pair if row is not None]
        holding = workspace.folder.rows_of(request["holding"])
        if tab and not request["idle"]:
            rows = [*queue, *audit, *skipped, *holding[free[holding]].tolist()]
            leases.renew(tab, [*audits, *((row, bool(unlabeled[row])) for row in rows)])
    return Offer(ranking, queue, audit, skipped, holding[~free[holding]].tolist(), audit_state, others)


def _audit_rows(
    session: Session, taken: set[Hashable], free: Mask, wanted: bool, length: int
) -> tuple[AuditState, list[Hashable], list[int]]:
    """A tab has an audit to itself, or a slow labeler's images would be gaps before a quick one's answers."""
    workspace = session.workspace

    def own(audit_state: AuditState) -> tuple[list[Hashable], Ints]:
        keys: list[Hashable] = []
        rows = audit_state.owed[:0]
        for audit in audit_state.audits if wanted else ():
            key, owed = ("audit", audit.rows.tobytes()), owed_rows([audit], audit_state.answers)
            if len(rows) < length and key not in taken and len(owed):
                keys, rows = [*keys, key], np.append(rows, owed[~np.isin(owed, rows)])
        return keys, rows

    audit_state = workspace.audit_state()
    keys, rows = own(audit_state)
    if wanted and len(rows) < min(_LOW_STOCK, np.sum((audit_state.codes == UNANSWERED) & free)):
        try:
            size = min(_DRAWN, max(int(_MAX_OF_POOL * is_open(audit_state.codes).sum()), _LOW_STOCK))
            workspace.audit(size, seed=0, background=True)
            keys, rows = own(audit_state := workspace.audit_state())
        except FailrankError:  # Such as a full disk, which the outbox reports.
            pass
    return audit_state, keys, rows[free[rows]][:length].tolist()


def _second_opinions(session: Session, among: Mask) -> list[int]:
    actions = session.log.answers().actions
    wanting = wanting_opinion(session.workspace.folder.database, session.log.annotator)
    return [row for row, action in wanting if row < len(among) and actions[row] == action and among[row]][:_OPINIONS]
