"""The server's half of the labeling card: store the browser's outbox, and reply with the new queue.

Every request carries all that is unacknowledged and lists what the browser holds, so any message can be lost.
"""

import time
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from failrank.ranking.registry import DEFAULT_SELECTOR, FAMILIES, GOALS, SELECTORS
from failrank.ranking.selector import top_rows
from failrank.records import Answers, Floats, Ints, is_failure, is_open, outcome_of
from failrank.ui.shell.pictures import LARGE, THUMBNAIL, picture
from failrank.ui.shell.session import Session, layout_mark
from failrank.wording.project import answer_title
from failrank.workflows.label.audit_figure import audit_figure
from failrank.workflows.label.leases import HEARTBEAT_SECONDS
from failrank.workflows.label.offers import make_offer
from failrank.workflows.label.outbox import store_outbox
from failrank.workspace import Workspace

Json = dict[str, Any]

_NO_REQUEST: Json = {
    **dict.fromkeys(["id", "selector", "showing", "tab", "idle", "wantsAudit", "wantsSkipped"]),
    **{"browser": "", "outbox": [], "have": [], "holding": []},
}
_RECENT = 8
_TOP_CLASSES = 5
_NEIGHBORS = 4
_DUPLICATES_SHOWN = 6
_CARDS_WITH_THUMBNAILS = 6
_MAP_POINTS, _MAP_FAILURES = 5000, 500
# Pictures that do not fit in this time go in the next reply, so that large photos never hold up a label.
_PICTURE_SECONDS = 0.08
_SOON_MS, _WHILE_FITTING_MS, _WHILE_MAPPING_MS = 1, 400, 2000


def chosen_selector(request: Json | None) -> str:
    return str(request["selector"]) if request and request["selector"] in SELECTORS else DEFAULT_SELECTOR


def reply_to(request: Json | None, session: Session, ranked_by: str) -> Json:
    workspace, log = session.workspace, session.log
    project = workspace.folder.identity
    request = _NO_REQUEST | (request if request and request["project"] == project else {})
    acknowledged, error = store_outbox(request["outbox"], workspace, log)
    offer = make_offer(session, request, ranked_by)
    ranking, answers, recent = offer.ranking, log.answers(), log.recent_from_queue(_RECENT, request["browser"])

    showing = workspace.folder.rows_of([request["showing"]])
    # Pictures are sent in this order, and either queue may be next.
    queued = [row for pair in zip_longest(offer.queue, offer.audit) for row in pair if row is not None]
    wanted = [*showing, *offer.skipped, *queued, *(event.row for event in recent)]
    rows = np.array(list(dict.fromkeys(wanted)), dtype=np.int64)
    method, positions, map_status = _map(workspace)
    cards = _cards(workspace, rows, ranking.scores, answers, positions)
    have = set(request["have"])
    with workspace.folder.database.one_view():
        pictures, complete = _missing_pictures(workspace, cards, have)
    mapping = positions is None and workspace.map_job(method).status.active
    waits = {_SOON_MS: not complete, _WHILE_FITTING_MS: not ranking.settled, _WHILE_MAPPING_MS: mapping}
    predicted = workspace.signals.predicted

    def named(chosen: list[int]) -> list[str]:
        return [workspace.names[row] for row in chosen]

    return {
        "project": project,
        "labeler": log.annotator,
        "naming": workspace.folder.naming,
        "indexing": workspace.folder.waiting > 0,
        "projectName": workspace.folder.path.name,
        "replyTo": request["id"],
        "acknowledged": acknowledged,
        "error": error,
        "selector": chosen_selector(request),
        "rankedBy": ranked_by,
        "queue": named(offer.queue),
        "lost": named(offer.lost),
        "others": offer.others,
        "audit": audit_figure(offer.audit_state, predicted)
        | {"queue": named(offer.audit), "skipped": named(offer.skipped) if request["wantsSkipped"] else None},
        "cards": cards,
        "recent": [
            {
                "token": event.action.token,
                "item": workspace.names[event.row],
                "answer": answer_title(event.code, workspace.classes),
                "outcome": outcome_of(event.code, predicted[event.row]),
                "audit": event.source == "audited",
            }
            for event in recent
        ],
        "counts": workspace.counts(answers),
        "restricted": session.region is not None,
        "pictures": pictures,
        "setup": None if "setup" in have else _setup(session),
        "map": _map_data(workspace, method, positions, answers, have) | {"status": map_status},
        "askAgainMs": next((wait for wait, due in waits.items() if due), 1000 * HEARTBEAT_SECONDS),
    }


def _setup(session: Session) -> Json:
    obstacle = session.workspace.on_demand.obstacle
    selectors = {
        kind.name: {"family": family, "summary": kind.summary, "obstacle": obstacle(kind.name, session.options)}
        for family, kinds in FAMILIES.items()
        for kind in kinds
    }
    return {"classes": session.workspace.classes, "selectors": selectors, "goals": GOALS}


def _cards(workspace: Workspace, rows: Ints, scores: Floats, answers: Answers, positions: Floats | None) -> list[Json]:
    probs, predicted = workspace.signals.probs, workspace.signals.predicted
    every_class = np.arange(probs.shape[1])
    return [
        {
            "item": workspace.names[row],
            "row": int(row),
            "score": float(scores[row]),
            "top": [[int(c), float(probs[row, c])] for c in top_rows(probs[row], every_class, _TOP_CLASSES)],
            "near": [
                {
                    "item": workspace.names[other],
                    "answer": answer_title(answers.codes[other], workspace.classes),
                    "outcome": outcome_of(answers.codes[other], predicted[other]),
                    "similarity": similarity,
                }
                for other, similarity in near
            ],
            "duplicates": _duplicates(workspace, row, rows, answers),
            "position": None if positions is None else positions[row].tolist(),
        }
        for row, near in zip(rows, workspace.nearest_labeled(rows, answers, _NEIGHBORS), strict=True)
    ]


def _duplicates(workspace: Workspace, row: int, carded: Ints, answers: Answers) -> Json | None:
    """The open near-duplicates: how many, a few to show, and those that the browser may hold in its queue."""
    group = workspace.near_duplicates(row)
    group = group[is_open(answers.codes[group])]
    if len(group) == 0:
        return None
    # The least alike are the ones to check before answering for all.
    likeness = workspace.signals.context[group] @ workspace.signals.context[row]
    return {
        "count": len(group),
        "shown": [workspace.names[other] for other in group[np.argsort(likeness, kind="stable")[:_DUPLICATES_SHOWN]]],
        "queued": [workspace.names[other] for other in np.intersect1d(group, carded)],
    }


def _missing_pictures(workspace: Workspace, cards: list[Json], have: set[str]) -> tuple[dict[str, str], bool]:
    """The pictures that the browser lacks, most urgent first, and whether that is all of them."""

    def wanted() -> Iterator[tuple[str, str, int]]:
        yield from (("large", card["item"], LARGE) for card in cards[:_CARDS_WITH_THUMBNAILS])
        for card in cards[:_CARDS_WITH_THUMBNAILS]:
            if card["duplicates"]:
                yield from (("small", item, THUMBNAIL) for item in card["duplicates"]["shown"])
            yield from (("small", near["item"], THUMBNAIL) for near in card["near"])
        yield from (("large", card["item"], LARGE) for card in cards)

    pictures: dict[str, str] = {}
    deadline = time.monotonic() + _PICTURE_SECONDS
    for kind, item, side in wanted():
        key = f"{kind}:{item}"
        if key in have or key in pictures:
            continue
        if pictures and time.monotonic() > deadline:
            return pictures, False
        pictures[key] = picture(workspace, workspace.folder.row_of[item], side)
    return pictures, True


def _map(workspace: Workspace) -> tuple[str, Floats | None, str]:
    """With no map, UMAP starts in the background."""
    method, positions = workspace.any_map()
    if positions is not None:
        return method, positions, ""
    status = workspace.map_job(method).status
    waiting = f"{status.stage}… Labeling does not wait for it." if status.active else "No map yet. See the Map page."
    return method, None, waiting


def _map_data(workspace: Workspace, method: str, positions: Floats | None, answers: Answers, have: set[str]) -> Json:
    if positions is None:
        return {}

    def points(chosen: Floats) -> Any:
        return chosen.astype(np.float64).round(3).tolist()

    failures = np.flatnonzero(is_failure(answers.codes, workspace.signals.predicted))
    key = f"map:{method}:{len(positions)}:{layout_mark(positions)}"
    return {
        "key": key,
        "pool": None if key in have else points(positions[:: len(positions) // (_MAP_POINTS + 1) + 1]),
        "failures": points(positions[top_rows(answers.actions.astype(np.float64), failures, _MAP_FAILURES)]),
    }
