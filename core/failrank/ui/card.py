"""The server's half of the labeling card: store the browser's outbox, and reply with the new queue.

Every request carries all that is unacknowledged and lists what the browser holds, so any message can be lost.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from failrank.projection.layout import METHODS
from failrank.ranking.ranker import top_rows
from failrank.ranking.registry import SELECTORS
from failrank.records import Answers, Floats, Ints, Mask, is_failure, outcome_of
from failrank.ui.describe import answer_title
from failrank.ui.outbox import store_outbox
from failrank.ui.pictures import LARGE, THUMBNAIL, picture
from failrank.workspace import Workspace

Json = dict[str, Any]

QUEUE_LENGTH = 24
_RECENT = 8
_TOP_CLASSES = 5
_NEIGHBORS = 4
_CARDS_WITH_THUMBNAILS = 4
_MAP_POINTS, _MAP_FAILURES = 5000, 500
# Pictures that do not fit in this time go in the next reply, so that large photos never hold up a label.
_PICTURE_SECONDS = 0.08
_SOON_MS, _WHILE_FITTING_MS, _WHILE_MAPPING_MS = 1, 400, 2000


def reply_to(request: Json | None, workspace: Workspace, region: Mask | None) -> Json:
    project = workspace.folder.identity
    if not request or request["project"] != project:
        request = {"id": None, "selector": None, "outbox": [], "have": [], "showing": None}
    acknowledged, error = store_outbox(request["outbox"], workspace)
    selector = request["selector"] if request["selector"] in SELECTORS else "failrank"
    ranking = workspace.rank(QUEUE_LENGTH, selector, among=region, background=True)
    answers = workspace.log.answers()
    recent = workspace.log.recent_from_queue(_RECENT)

    showing = [row] if (row := workspace.folder.row_of.get(request["showing"])) is not None else []
    rows = np.array(list(dict.fromkeys([*showing, *ranking.rows, *(event.row for event in recent)])), dtype=np.int64)
    method, positions, map_status = _map(workspace)
    cards = _cards(workspace, rows, ranking.scores, answers, positions)
    have = set(request["have"])
    pictures, complete = _missing_pictures(workspace, cards, have)
    mapping = positions is None and workspace.map_job(method).status.active
    waits = {_SOON_MS: not complete, _WHILE_FITTING_MS: not ranking.settled, _WHILE_MAPPING_MS: mapping}
    predicted = workspace.signals.predicted
    return {
        "project": project,
        "projectName": workspace.folder.path.name,
        "replyTo": request["id"],
        "acknowledged": acknowledged,
        "error": error,
        "selector": selector,
        "queue": [workspace.names[row] for row in ranking.rows],
        "cards": cards,
        "recent": [
            {
                "token": event.action.token,
                "item": workspace.names[event.row],
                "answer": answer_title(event.code, workspace.classes),
                "outcome": outcome_of(event.code, predicted[event.row]),
            }
            for event in recent
        ],
        "counts": workspace.counts(answers),
        "restricted": region is not None,
        "pictures": pictures,
        "setup": None if "setup" in have else _setup(workspace),
        "map": _map_data(workspace, method, positions, answers, have) | {"status": map_status},
        "askAgainMs": next((wait for wait, due in waits.items() if due), None),
    }


def _setup(workspace: Workspace) -> Json:
    return {
        "classes": workspace.classes,
        "selectors": {name: kind.summary for name, kind in SELECTORS.items()},
    }


def _cards(workspace: Workspace, rows: Ints, scores: Floats, answers: Answers, positions: Floats | None) -> list[Json]:
    probs, predicted = workspace.signals.probs, workspace.signals.predicted
    every_class = np.arange(probs.shape[1])
    return [
        {
            "item": workspace.names[row],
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
            "position": None if positions is None else positions[row].tolist(),
        }
        for row, near in zip(rows, workspace.nearest_labeled(rows, answers, _NEIGHBORS), strict=True)
    ]


def _missing_pictures(workspace: Workspace, cards: list[Json], have: set[str]) -> tuple[dict[str, str], bool]:
    """The pictures that the browser lacks, most urgent first, and whether that is all of them."""

    def wanted() -> Iterator[tuple[str, str, int]]:
        yield from (("large", card["item"], LARGE) for card in cards[:_CARDS_WITH_THUMBNAILS])
        for card in cards[:_CARDS_WITH_THUMBNAILS]:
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
    """The first map that exists. With none, UMAP starts in the background."""
    for method in METHODS:
        if (positions := workspace.map_positions(method)) is not None:
            return method, positions, ""
    status = workspace.map_job("umap").status
    waiting = f"{status.stage}… Labeling does not wait for it." if status.active else "No map yet. See the Map page."
    return "umap", None, waiting


def _map_data(workspace: Workspace, method: str, positions: Floats | None, answers: Answers, have: set[str]) -> Json:
    if positions is None:
        return {}

    def points(chosen: Floats) -> Any:
        return chosen.astype(np.float64).round(3).tolist()

    failures = np.flatnonzero(is_failure(answers.codes, workspace.signals.predicted))
    key = f"map:{method}"
    return {
        "key": key,
        "pool": None if key in have else points(positions[:: len(positions) // (_MAP_POINTS + 1) + 1]),
        "failures": points(positions[top_rows(answers.actions.astype(np.float64), failures, _MAP_FAILURES)]),
    }
