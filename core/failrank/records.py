"""Plain values that pass between the layers."""

import getpass
import hashlib
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from numbers import Integral
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray

from failrank.errors import FailrankError
from failrank.printable import printable

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# Called with a stage's name, the steps done and the steps in all (0 when they cannot be counted).
Progress = Callable[[str, int, int], None]

# Called with a sentence that the user should read, though nothing has failed.
Note = Callable[[str], None]


# How a round used a pool item.
UNUSED, WITH_LABEL, WITHOUT_LABEL = range(3)

Outcome = Literal["right", "wrong", ""]
Source = Literal["hunted", "audited", "imported", "sheet"]
UndoKind = Literal["change", "import", "second opinion", "audit answer", "sheet"]
# Stands in an event for the selector, where the review queue offered the item.
REVIEW = "review"
# The source of a label that was accepted on a sheet. It also stands for the selector, where a sheet offered the item.
SHEET: Final = "sheet"
SHEET_SIZE = 24
MAX_SHEET_SIZE = 1000

DEFAULT_ENCODER = "facebook/dinov2-small"
MAX_INPUT_SIDE = 4096
MAX_NAME_LENGTH = 80  # of a labeler
MAX_TAG_LENGTH = 80
MAX_NOTE_LENGTH = 10_000
_CHUNK_VALUES = 2_000_000


def no_progress(stage: str, done: int, total: int) -> None:
    """A Progress that reports to nobody."""


def log_note(note: str) -> None:
    """A Note for scripts and the command line: a warning on the `failrank` logger."""
    logging.getLogger("failrank").warning("%s", printable(note))


def within(part: str, progress: Progress) -> Progress:
    """Reports stages as belonging to one part of a longer task."""
    return lambda stage, done, total: progress(f"{part}. {stage}", done, total)


def row_chunks(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` rows, such that a temporary array with `width` values a row stays small."""
    step = max(_CHUNK_VALUES // max(width, 1), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def by_chunks(measure: Callable[[Floats], NDArray[Any]], values: Floats) -> NDArray[Any]:
    """A measure of each row of `values`, without temporary arrays of their whole size."""
    return np.concatenate([measure(values[rows]) for rows in row_chunks(*values.shape)])


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def check_whole(argument: str, value: Any, least: int, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        bounds = f", {least:,} or more" if most is None else f" from {least:,} to {most:,}"
        raise FailrankError(f"{argument}: must be a whole number{bounds}, not {value!r}")


class Answer(Enum):
    """What a labeler can say of an image, other than its class.

    Attributes:
        NONE_OF_THESE: The image belongs to none of the classes, so any prediction for it is a failure.
        BAD_IMAGE: The image cannot be judged. It is left out of every figure.
        SKIP: The image stays unlabeled, and goes to the end of the queue.
    """

    NONE_OF_THESE = "none_of_these"
    BAD_IMAGE = "bad_image"
    SKIP = "skip"


# In arrays an answer is one integer, its code: a class index, or one of these.
UNANSWERED = -1
NONE_OF_THESE = -2
BAD_IMAGE = -3
SKIPPED = -4
# In place of a predicted class, for an image that was away when the model ran. It equals no code.
NO_PREDICTION = -5
# In place of an answer that a ranker must know nothing of, except that the item is not to be offered.
WITHHELD = -6

CODE_OF_ANSWER = {Answer.NONE_OF_THESE: NONE_OF_THESE, Answer.BAD_IMAGE: BAD_IMAGE, Answer.SKIP: SKIPPED}
ANSWER_OF_CODE = {code: answer for answer, code in CODE_OF_ANSWER.items()}


class Reason(Enum):
    """Why an item is in the queue, where its score does not say it."""

    PROBE = "probe"  # It lies in the middle of a region that looks safe, and that no label has reached.
    FOLLOW_UP = "follow_up"  # An image in or beside its region has failed, though that looked safe.
    BLIND_SPOT = "blind_spot"  # The middle of its region has failed.
    TYPICAL = "typical"  # It stands for a region that no answer has reached.
    UNSURE = "unsure"  # The head can hardly tell its class.


def is_verdict(codes: Ints) -> Mask:
    """Where an answer tells whether the model is right. A bad image or a skip does not."""
    verdict: Mask = (codes >= 0) | (codes == NONE_OF_THESE)
    return verdict


def is_failure(codes: Ints, predicted: Ints) -> Mask:
    """Where an answer shows the model wrong, as "none of these classes" does for any prediction."""
    wrong: Mask = (codes != predicted) & (predicted != NO_PREDICTION)
    return is_verdict(codes) & wrong


def outcome_of(code: int, predicted: int) -> Outcome:
    """What one answer says of the model, if anything."""
    if predicted == NO_PREDICTION or (code < 0 and code != NONE_OF_THESE):
        return ""
    return "right" if code == predicted else "wrong"


def is_open(codes: Ints) -> Mask:
    """Where an item still needs an answer."""
    open_: Mask = (codes == UNANSWERED) | (codes == SKIPPED)
    return open_


@dataclass(frozen=True)
class Answers:
    """The standing answer for each of N items. A change makes a new value, so threads can share one."""

    codes: Ints  # (N,)
    actions: Ints  # (N,), the id of the action that gave each answer

    @classmethod
    def none(cls, count: int) -> "Answers":
        return cls(np.full(count, UNANSWERED, dtype=np.int32), np.zeros(count, dtype=np.int64))

    def digest(self) -> str:
        """It differs once any answer was given, changed or undone."""
        answered = np.flatnonzero(self.actions)
        return hashlib.sha256(answered.tobytes() + self.actions[answered].tobytes()).hexdigest()[:16]

    def changed(self, rows: Ints, codes: Ints, actions: Ints | int) -> "Answers":
        result = Answers(self.codes.copy(), self.actions.copy())
        result.codes[rows] = codes
        result.actions[rows] = actions
        return result


@dataclass(frozen=True)
class QueueEntry:
    """One unlabeled item in the result of `Project.queue`.

    Attributes:
        item: Its name.
        score: The selector's score. A higher one means that the item should be labeled sooner. The default's is
            the chance of failure, lowered by up to 15% for a kind of failure that has often been found. An item that
            is offered to probe a possible blind spot has the next item's score.
        predicted: The class that the model version in use gives it. Without a model it is the head's present guess,
            or "" until a class has a label.
    """

    item: str
    score: float
    predicted: str


@dataclass(frozen=True)
class Sheet:
    """Unlabeled items that very likely have one class, as the result of `Project.sheet`.

    Attributes:
        suggested: That class. It is the machine's guess.
        items: Their names, the surest first.
        predicted: With `hunt=True`, the other class that the model gives them all. Otherwise None.
    """

    suggested: str
    items: list[str]
    predicted: str | None = None

    def __repr__(self) -> str:
        predicted = "" if self.predicted is None else f", predicted as {self.predicted!r}"
        return f"<Sheet: {counted(len(self.items), 'item')} suggested as {self.suggested!r}{predicted}>"


@dataclass(frozen=True)
class Estimate:
    """The model's accuracy on the pool, and the failures that no label has found yet, each with a 95% interval.

    Attributes:
        accuracy: The share of the pool that the model gets right, with `low` and `high` as its interval.
        unfound: The number of failures among the unlabeled items, with `unfound_low` and `unfound_high`.
        audit_labels: The audit answers that count, with the next two among them.
        none_of_these: Audit images in none of the classes. Each counts as a failure.
        bad_images: Audit images that are bad. They and the share of the pool that they stand for are left out.
        unanswered: Audit images that were skipped or passed over. The interval holds whatever their classes are.
        notes: What a reader of the figures should know.
        not_audited: Images that the figures leave out because no audit covers them, such as those of a later sync.
        from_queue: The part of `audit_labels` that an audit had drawn, but that was answered in the queue.
        answers_needed: Audit answers to go until the app, the report and the command line show the figure.
    """

    accuracy: float
    low: float
    high: float
    unfound: float
    unfound_low: float
    unfound_high: float
    audit_labels: int
    none_of_these: int
    bad_images: int
    unanswered: int
    notes: tuple[str, ...]
    not_audited: int = 0
    from_queue: int = 0
    answers_needed: int = 0


@dataclass(frozen=True)
class CurvePoint:
    """The audited accuracy of the head that the first so many labels teach.

    Attributes:
        labels: How many labels it has learned. Audit answers are never among them.
        accuracy: The share of the images not learned from that it gets right, with `low` and `high` as its interval.
    """

    labels: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class Action:
    """One stored transaction: a key press, a bulk label or an import."""

    id: int
    token: str
    annotator: str
    time: str
    undone: bool
    suggestion: int | None = None  # the place of the suggestion that a key press took, from 1

    @property
    def is_key_press(self) -> bool:
        return ":" in self.token


@dataclass(frozen=True)
class Event:
    """One item's answer within an action."""

    row: int
    code: int
    source: Source
    selector: str | None  # the one that offered the item, if it came from the queue
    action: Action


class StaleError(FailrankError):
    """A page would have replaced answers that it had not shown."""

    def __init__(self, newer: list[Event]) -> None:
        super().__init__(f"nothing was stored, as {counted(len(newer), 'image')} got another answer meanwhile")
        self.newer = newer


@dataclass(frozen=True)
class Reversal:
    """What an undo does to one item."""

    row: int
    code: int  # the answer that is taken back
    after: int  # the item's answer once it is
    stays: bool  # That answer is not the label, which therefore does not change.


@dataclass(frozen=True)
class Undoable:
    """An action that can be taken back."""

    action: Action
    kind: UndoKind
    size: int  # its images
    reversals: list[Reversal]  # of the first few
    added_classes: list[str]  # that go with it
    asked: bool | None = None  # True if it asked colleagues, and False if it dismissed a question


@dataclass(frozen=True)
class Annotation:
    """What people have added to an image beside its label."""

    tags: tuple[str, ...] = ()
    note: str = ""
    asked_by: str = ""  # who asks their colleagues about it

    def __bool__(self) -> bool:
        return bool(self.tags or self.note or self.asked_by)


@dataclass(frozen=True)
class AnnotationEdit:
    """None leaves the note or the question as it is."""

    add: tuple[str, ...] = ()  # tags
    remove: tuple[str, ...] = ()
    note: str | None = None
    note_was: str | None = None  # the note that the writer saw
    ask: bool | None = None  # False dismisses a question


@dataclass(frozen=True)
class Audit:
    """A stratified sample of the items that had no label when it was drawn."""

    rows: Ints  # in the order that they are to be answered
    strata: Ints  # of each of `rows`
    sizes: Ints  # of each stratum
    chances: Floats  # each stratum's mean score
    outside: Ints  # the rows that could not be drawn
    pool_size: int
    last_action: int = 0  # an image that was skipped up to this action is asked for again

    def owed(self, answers: Answers) -> Mask:
        """Which of `rows` have not been put to the labeler yet."""
        codes = answers.codes[self.rows]
        actions = answers.actions[self.rows]
        return np.asarray((codes == UNANSWERED) | ((codes == SKIPPED) & (actions <= self.last_action)))


def checked_name(name: object) -> str:
    tidy = " ".join(name.split()) if isinstance(name, str) else ""
    if not (tidy and tidy.isprintable() and len(tidy) <= MAX_NAME_LENGTH):
        raise FailrankError(f"annotator: must be a name of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.100}")
    return tidy


def checked_tag(tag: object) -> str:
    tidy = " ".join(tag.split()) if isinstance(tag, str) else ""
    if not (tidy and tidy.isprintable() and len(tidy) <= MAX_TAG_LENGTH):
        raise FailrankError(f"tag: must be a text of 1 to {MAX_TAG_LENGTH} characters, not {tag!r:.100}")
    return tidy


def checked_note(note: object) -> str:
    """Control characters and halves of a surrogate pair go, as no file could hold them."""
    if not isinstance(note, str) or len(note) > MAX_NOTE_LENGTH:
        raise FailrankError(f"note: must be a text of at most {MAX_NOTE_LENGTH:,} characters, not {note!r:.60}")
    return re.sub(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "", "\n".join(note.splitlines())).strip()


def timestamp() -> str:
    """The present, as the store and the results spell it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # Containers often run under a user id that has no name.
        return "unknown"
