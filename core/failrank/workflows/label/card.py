"""The server's half of the labeling card: it stores the browser's outbox, and replies with the new queue."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from failrank.images.data_uris import LARGE, THUMBNAIL
from failrank.projection.layout import layout_mark
from failrank.ranking.ranker import Ranking
from failrank.ranking.selector import top_rows
from failrank.records import NO_PREDICTION, Answers, Floats, Ints, is_failure, is_open, is_verdict, outcome_of
from failrank.state.open_project import OpenProject
from failrank.workflows.label.audit_figure import REACHES, audit_figure
from failrank.workflows.label.leases import HEARTBEAT_SECONDS, Leases
from failrank.workflows.label.offers import interleaved, make_offer
from failrank.workflows.label.outbox import store_outbox
from failrank.workflows.label.request import (
    Card,
    CardReply,
    CardRequest,
    Duplicates,
    MapPart,
    Neighbor,
    Seat,
    chosen_selector,
)

_RECENT = 8
_TOP_CLASSES = 5
_NEIGHBORS = 4
_DUPLICATES_SHOWN = 6
_CARDS_WITH_THUMBNAILS = 6
_MAP_POINTS = 5000
_MAP_FAILURES = 500
# Pictures that do not fit in this time go in the next reply, so that large photos never hold up a label.
_PICTURE_SECONDS = 0.08
_SOON_MS = 1
_WHILE_FITTING_MS = 400
_WHILE_MAPPING_MS = 2000


@dataclass(frozen=True)
class MiniMap:
    method: str = ""
    positions: Floats | None = None
    is_coming: bool = False  # a job is laying it out


def reply_to(project: OpenProject, leases: Leases, request: CardRequest, seat: Seat, mini_map: MiniMap) -> CardReply:
    folder = project.folder
    if request.get("project") != folder.identity:
        request = {}
    acknowledged, error = store_outbox(request.get("outbox", []), project, seat)
    offer = make_offer(project, leases, request, seat)
    answers = project.answers()
    recent = project.log.by(seat.labeler).recent_from_queue(_RECENT, request.get("browser", ""))

    showing = folder.rows_of([request.get("showing") or ""])
    # Pictures are sent in this order, and either queue may be next.
    wanted = [*showing, *offer.skipped, *interleaved(offer.queue, offer.audit), *(event.row for event in recent)]
    rows = np.array(list(dict.fromkeys(wanted)), dtype=np.int64)
    cards = _cards(project, rows, offer.ranking, answers, mini_map.positions)
    have = set(request.get("have", []))
    with folder.database.one_view():
        pictures, complete = _missing_pictures(project, cards, have)
    waits = {
        _SOON_MS: not complete,
        _WHILE_FITTING_MS: not offer.ranking.settled,
        _WHILE_MAPPING_MS: mini_map.is_coming,
    }
    predicted = project.predicted

    def named(chosen: list[int]) -> list[str]:
        return [project.names[row] for row in chosen]

    return {
        "project": folder.identity,
        "projectName": folder.path.name,
        "labeler": seat.labeler,
        "naming": folder.naming,
        "indexing": folder.waiting > 0,
        "replyTo": request.get("id"),
        "acknowledged": acknowledged,
        "error": error,
        "selector": chosen_selector(request),
        "rankedBy": seat.selector,
        "queue": named(offer.queue),
        "lost": named(offer.lost),
        "others": offer.others,
        "audit": {
            "queue": named(offer.audit),
            "skipped": named(offer.skipped) if request.get("wantsSkipped") else None,
            "skips": len(offer.audit_state.skipped),
            "figure": audit_figure(offer.audit_state, predicted),
            "toFirstFigure": offer.audit_state.answers_needed,
            "reaches": REACHES,
        },
        "cards": cards,
        "recent": [
            {
                "token": event.action.token,
                "item": project.names[event.row],
                "code": event.code,
                "outcome": outcome_of(event.code, predicted[event.row]),
                "audit": event.source == "audited",
            }
            for event in recent
        ],
        "counts": project.counts(answers),
        "restricted": seat.region is not None,
        "pictures": pictures,
        "map": _map_part(mini_map, answers, predicted, have),
        "askAgainMs": next((wait for wait, due in waits.items() if due), 1000 * HEARTBEAT_SECONDS),
    }


def _cards(
    project: OpenProject, rows: Ints, ranking: Ranking, answers: Answers, positions: Floats | None
) -> list[Card]:
    probs = project.signals.probs
    every_class = np.arange(probs.shape[1])
    is_partial = project.folder.settings.partial_probs

    def top(row: int) -> list[tuple[int, float]]:
        count = 0 if project.predicted[row] == NO_PREDICTION else _TOP_CLASSES
        # What a table of the likeliest classes left out has a value for ranking only.
        known = np.flatnonzero(probs[row] > probs[row].min()) if is_partial else every_class
        return [(int(code), float(probs[row, code])) for code in top_rows(probs[row], known, count)]

    return [
        {
            "item": project.names[row],
            "row": int(row),
            "score": float(ranking.scores[row]),
            "reason": ranking.reasons[row].value if row in ranking.reasons else None,
            "top": top(row),
            "near": near,
            "duplicates": _duplicates(project, row, rows, answers),
            "position": None if positions is None else positions[row].tolist(),
        }
        for row, near in zip(rows, _nearest_labeled(project, rows, answers), strict=True)
    ]


def _nearest_labeled(project: OpenProject, rows: Ints, answers: Answers) -> list[list[Neighbor]]:
    signals = project.signals
    labeled = np.flatnonzero(is_verdict(answers.codes) & (project.predicted != NO_PREDICTION))

    def neighbor(row: int, similarity: float) -> Neighbor:
        code = int(answers.codes[row])
        outcome = outcome_of(code, signals.predicted[row])
        return {"item": project.names[row], "code": code, "outcome": outcome, "similarity": float(similarity)}

    return [
        [neighbor(labeled[i], likeness[i]) for i in top_rows(likeness, np.flatnonzero(labeled != row), _NEIGHBORS)]
        for row, likeness in zip(rows, signals.context[rows] @ signals.context[labeled].T, strict=True)
    ]


def _duplicates(project: OpenProject, row: int, carded: Ints, answers: Answers) -> Duplicates | None:
    """Only those without an answer count."""
    group = project.near_duplicates(row)
    group = group[is_open(answers.codes[group])]
    if len(group) == 0:
        return None
    # The least alike are the ones to check before answering for all.
    likeness = project.signals.context[group] @ project.signals.context[row]
    return {
        "count": len(group),
        "shown": [project.names[other] for other in group[np.argsort(likeness, kind="stable")[:_DUPLICATES_SHOWN]]],
        "queued": [project.names[other] for other in np.intersect1d(group, carded)],
    }


def _missing_pictures(project: OpenProject, cards: list[Card], have: set[str]) -> tuple[dict[str, str], bool]:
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
        pictures[key] = project.picture(project.folder.row_of[item], side)
    return pictures, True


def _map_part(mini_map: MiniMap, answers: Answers, predicted: Ints, have: set[str]) -> MapPart:
    if (positions := mini_map.positions) is None:
        return {}

    def points(chosen: Floats) -> list[list[float]]:
        return list(chosen.astype(np.float64).round(3).tolist())

    failures = np.flatnonzero(is_failure(answers.codes, predicted))
    key = f"map:{mini_map.method}:{len(positions)}:{layout_mark(positions)}"
    return {
        "key": key,
        "pool": None if key in have else points(positions[:: len(positions) // (_MAP_POINTS + 1) + 1]),
        "failures": points(positions[top_rows(answers.actions.astype(np.float64), failures, _MAP_FAILURES)]),
    }
