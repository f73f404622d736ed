"""What the labeling card sends, and what it gets back. Keys are spelled as the browser's scripts spell them.

Every request carries all that is unacknowledged and lists what the browser holds, so any message can be lost.
"""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from failrank.ranking.registry import DEFAULT_SELECTOR, SELECTORS
from failrank.ranking.selector import Options
from failrank.records import Estimate, Mask, Outcome
from failrank.results import Counts

# An answer has "class" or "answer". An undo has only "client", "seq", "labeler" and "undo", the token to take back.
OutboxEvent = TypedDict(
    "OutboxEvent",
    {
        "client": str,
        "seq": int,
        "labeler": str,
        "undo": str,
        "item": str,
        "row": int,
        "class": str,
        "answer": str,
        "selector": str | None,
        "time": float,  # in milliseconds
        "group": object,  # present if the answer is for the item's near-duplicates too
    },
    total=False,
)


class CardRequest(TypedDict, total=False):
    """A card that has only just been mounted has sent none of these yet."""

    project: str
    id: str
    tab: str
    browser: str  # begins the tokens of this browser's answers
    selector: str
    outbox: list[OutboxEvent]
    showing: str | None
    holding: list[str]  # the items that the tab may still show
    have: list[str]  # the keys of the pictures and other parts that it need not be sent again
    idle: bool  # nobody is at the tab, so it holds on to nothing
    wantsAudit: bool
    wantsSkipped: bool


@dataclass(frozen=True)
class Seat:
    """Who is at a tab, and how their queue is to be made."""

    labeler: str
    selector: str = DEFAULT_SELECTOR
    options: Options = field(default_factory=Options)
    region: Mask | None = None  # what the queue is restricted to
    verified: bool = False  # Names are proved by a sign-in, so nobody may send in another's answers.


@dataclass(frozen=True)
class SignalRequest:
    """The on-demand signals that this selector needs are to be computed."""

    selector: str
    options: Options


class Neighbor(TypedDict):
    item: str
    code: int
    outcome: Outcome
    similarity: float


class Duplicates(TypedDict):
    count: int
    shown: list[str]
    queued: list[str]  # those that the browser may hold in its queue


class Card(TypedDict):
    item: str
    row: int
    score: float
    reason: str | None  # a `Reason`'s value, where the score is not why it is offered
    top: list[tuple[int, float]]  # classes with their probabilities
    near: list[Neighbor]
    duplicates: Duplicates | None
    position: list[float] | None


class RecentAnswer(TypedDict):
    token: str
    item: str
    code: int
    outcome: Outcome
    audit: bool


@dataclass(frozen=True)
class AuditFigure:
    estimate: Estimate
    is_exact: bool  # every image has a label
    waiting: int  # answers that do not count yet
    needs: dict[int, int | None]  # more labels, by the points that the interval is to reach to each side


class AuditPart(TypedDict):
    queue: list[str]
    skipped: list[str] | None
    skips: int
    figure: AuditFigure | None
    toFirstFigure: int
    reaches: tuple[int, ...]


class MapPart(TypedDict):
    """It is empty until there is a map."""

    key: NotRequired[str]
    pool: NotRequired[list[list[float]] | None]
    failures: NotRequired[list[list[float]]]


class CardReply(TypedDict):
    """It holds values, but for the outbox's error. The page adds the words."""

    project: str
    projectName: str
    labeler: str
    naming: str | None
    indexing: bool
    replyTo: str | None
    acknowledged: list[str]
    error: str | None
    selector: str
    rankedBy: str
    queue: list[str]
    lost: list[str]
    others: int
    audit: AuditPart
    cards: list[Card]
    recent: list[RecentAnswer]
    counts: Counts
    restricted: bool
    pictures: dict[str, str]
    map: MapPart
    askAgainMs: int


def chosen_selector(request: CardRequest) -> str:
    return name if (name := request.get("selector", "")) in SELECTORS else DEFAULT_SELECTOR
