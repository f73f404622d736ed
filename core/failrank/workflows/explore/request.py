"""What a map is asked for, and which of the pool's items a page shows."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from failrank.results import GroupSummary


@dataclass(frozen=True)
class MapRequest:
    method: str  # one of `projection.layout.METHODS`


# These are the filters' keys. The last three take a column of the metadata after the dot.
LABEL = "label"  # a person's answer: a class, or one of `ANSWERS`
AUTO_LABEL = "auto_label"  # the class that Finish gave
PREDICTED = "predicted"
SUGGESTED = "suggested"
OUTCOME = "outcome"  # "right" or "wrong"
SCORE = "score"  # a range, such as "0.5..0.9" or "..0.2", with its ends
CONFIDENCE = "confidence"  # a range
UNFAMILIAR = "unfamiliar"  # a range of distances from the training set
TAG = "tag"
LABELER = "labeler"
FOLDER = "folder"  # with the folders inside it
FOLDER_SLICE = "slice"  # a slice of the Report's by sub-folder
NAME = "name"  # a part of it, in any case
DIFFER = "differ"  # two versions, such as "0-1"
GROUP = "group"  # a failure group of the latest Report
META = "meta."  # a value
SLICE = "slice."  # a slice of the Report's
RANGE = "range."  # a range of numbers, or of dates such as "2024-01-01..2024-03-31"

_REVEALING = (
    AUTO_LABEL,
    PREDICTED,
    SUGGESTED,
    SCORE,
    CONFIDENCE,
    UNFAMILIAR,
    FOLDER,
    FOLDER_SLICE,
    NAME,
    DIFFER,
    GROUP,
)
_PLAIN_KEYS = (LABEL, OUTCOME, TAG, LABELER, *_REVEALING)

# Values in brackets are failrank's own. `literal` keeps a user's text apart from them.
UNLABELED = "(unlabeled)"
NO_CLASS = "(none of these)"
ANSWERS = (UNLABELED, NO_CLASS, "(bad image)", "(skipped)")  # in the order of their codes, from -1 down
NO_VALUE = "(no value)"
NO_TAG = "(no tag)"
TOP_FOLDER = "(top folder)"

# Unless reversed, these begin with A, the highest score, the lowest confidence, and the best match.
SORTS = ("name", "score", "confidence", "like", "text")
MAX_CORNERS = 5000
MAX_VALUES = 1000  # in all filters
MAX_TEXT_LENGTH = 2000
_SURROGATE = re.compile("[\ud800-\udfff]")

Query = Mapping[str, str | Sequence[str]]


def literal(text: str) -> str:
    """Return the filter's value for a class, a tag or any other text of a user's."""
    return f"({text}" if text.startswith("(") else text


def shown(value: str) -> str:
    """Return a filter's value as people read it."""
    return value[1:] if value.startswith("((") else value


def is_filter(key: str) -> bool:
    return key in _PLAIN_KEYS or key.startswith((META, SLICE, RANGE))


def is_revealing(key: str) -> bool:
    """Say whether a filter could tell of a prediction or a class folder. Metadata may hold a path or an old label.

    Such a filter never holds a drawn image that waits for its answer.
    """
    return key in _REVEALING or key.startswith((META, SLICE, RANGE))


def group_id(items: Sequence[str]) -> str:
    """Return the filter's value for the failure group that lists these items."""
    return hashlib.sha256(ascii(list(items)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Lasso:
    """A lasso holds the items inside a polygon on one layout of the map."""

    layout: str
    corners: tuple[tuple[float, float], ...]

    def __str__(self) -> str:
        return f"{self.layout}:{','.join(str(float(number)) for corner in self.corners for number in corner)}"

    @classmethod
    def parse(cls, text: str) -> "Lasso | None":
        """Read "LAYOUT:X,Y,X,Y,...", or return None."""
        layout, _, listed = text.rpartition(":")
        try:
            numbers = [float(number) for number in listed.split(",", 2 * MAX_CORNERS - 1)]
            corners = tuple(zip(numbers[::2], numbers[1::2], strict=True))
        except ValueError:
            return None
        is_sound = layout and _is_text(layout) and len(corners) >= 3 and all(abs(number) < 1e9 for number in numbers)
        return cls(layout, corners) if is_sound else None


@dataclass(frozen=True)
class View:
    """A view says which items are shown, and in which order. Values of one filter combine by "or", filters by "and"."""

    filters: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each key with its values, as `where` sets them
    lasso: Lasso | None = None
    sort: str = "name"
    reverse: bool = False
    selector: str = ""  # whose score filters and sorts, if not the default's
    like: str = ""  # the item that the sort "like" compares with
    text: str = ""  # what the sort "text" looks for

    def values(self, key: str) -> tuple[str, ...]:
        return dict(self.filters).get(key, ())

    def where(self, key: str, *values: str) -> "View":
        """Return the view with these values for one filter. Without any, the filter goes."""
        filters = dict(self.filters) | {key: tuple(dict.fromkeys(values))}
        return replace(self, filters=tuple(sorted(pair for pair in filters.items() if pair[1])))

    @classmethod
    def of_confusion(cls, true: str | None, *predicted: str, has_predictions: bool = True) -> "View":
        """Return the labeled items of a cell in the Report's matrix. Without a model, that is of the suggestions."""
        view = cls().where(LABEL, NO_CLASS if true is None else literal(true))
        return view.where(PREDICTED if has_predictions else SUGGESTED, *map(literal, predicted))

    @classmethod
    def of_slice(cls, by: str, name: str) -> "View":
        return cls().where(FOLDER_SLICE if by == "Sub-folder" else SLICE + by, name)

    @classmethod
    def of_group(cls, group: GroupSummary) -> "View":
        return cls().where(GROUP, group_id(group["items"]))

    def to_query(self) -> dict[str, list[str]]:
        """Return the parameters of an address, without those that have their default."""
        single = {
            "lasso": str(self.lasso or ""),
            "sort": "" if self.sort == _implied_sort(self.like, self.text) else self.sort,
            "reverse": "1" if self.reverse else "",
            "selector": self.selector,
            "like": self.like,
            "text": self.text,
        }
        return {key: list(values) for key, values in self.filters} | {k: [v] for k, v in single.items() if v}

    @classmethod
    def from_query(cls, query: Query) -> tuple["View", list[str]]:
        """Return an address's view, and a sentence for each part that is left out. Other parameters are passed over.

        `Workspace.read_view` also leaves out what the project does not have.
        """
        view = cls()
        dropped = []
        single: dict[str, str] = {}
        room = MAX_VALUES
        for key, given in query.items():
            if not (is_filter(key) or key in ("lasso", "sort", "reverse", "selector", "like", "text")):
                continue
            listed = [value for value in (given if isinstance(given, list | tuple) else [given]) if value != ""]
            values = [
                value for value in listed if isinstance(value, str) and _is_text(key if key == "lasso" else key + value)
            ]
            if len(values) < len(listed):
                dropped.append(f"A value of {key!a:.80} was left out, as it is too long or is not text.")
            if not is_filter(key):
                single[key] = values[-1] if values else ""
                continue
            if len(values) > room:
                dropped.append(f"Values of {key!a:.80} were left out, as a view takes at most {MAX_VALUES:,}.")
            if values := values[:room]:
                view = view.where(key, *values)
                room -= len(values)
        lasso = Lasso.parse(single.get("lasso", ""))
        if single.get("lasso") and lasso is None:
            dropped.append(f"The lasso was left out, as it is no polygon of 3 to {MAX_CORNERS:,} corners.")
        like = single.get("like", "")
        text = single.get("text", "")
        sort = single.get("sort") or _implied_sort(like, text)
        if sort not in SORTS or not {"like": like, "text": text}.get(sort, True):
            dropped.append(f"The images cannot be sorted by {sort!r:.80}, so they are in the order of their names.")
            sort = "name"
        reverse = single.get("reverse", "") not in ("", "0", "false")
        return cls(view.filters, lasso, sort, reverse, single.get("selector", ""), like, text), dropped


def _implied_sort(like: str, text: str) -> str:
    return "text" if text else "like" if like else "name"


def _is_text(value: str) -> bool:
    return len(value) <= MAX_TEXT_LENGTH and not _SURROGATE.search(value)


class Choice(TypedDict):
    """A filter can take this value."""

    value: str  # for the address
    text: str  # for people
    count: int  # under the view's other filters
    chosen: bool


class Spread(TypedDict):
    """This is how a column's numbers or dates are spread, for a filter by range."""

    key: str  # the filter's
    kind: Literal["number", "date"]
    low: str  # in the whole pool, spelled as the end of a range is
    high: str
    histogram: list[int]  # in equal steps from `low` to `high`, under the view's other filters


class Facet(TypedDict):
    """A facet has what a page needs to offer the filters on one column."""

    name: str  # to ask for it by
    title: str
    ready: bool  # If not, it is empty: it takes a while in a large pool, so it comes only when asked for by name.
    key: str  # the filter that `choices` are for
    choices: list[Choice]  # the chosen ones, and the commonest of those that any item has
    more: int  # how many others there are, which a search finds
    spread: Spread | None
