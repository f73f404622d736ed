"""A view of the pool in words."""

from typing import TypedDict

from failrank.wording.common import counted
from failrank.workflows.explore import request as keys
from failrank.workflows.explore.request import View

_VALUES_NAMED = 3
_TITLES = {
    keys.PREDICTED: "Predicted",
    keys.SUGGESTED: "Suggested",
    keys.AUTO_LABEL: "Machine label",
    keys.FOLDER_SLICE: "Sub-folder",
    keys.NAME: "Name has",
}


class Chip(TypedDict):
    """A chip names one part of a view, which goes when its parameter does."""

    key: str
    text: str


def view_chips(view: View) -> list[Chip]:
    texts = {key: _filter_text(key, values) for key, values in view.filters}
    texts["lasso"] = "Lasso on the map" if view.lasso else ""
    texts["like"] = view.like and "Most like one image"  # Its name could tell an audit image's class.
    texts["text"] = view.text and f"Best match for “{view.text}”"
    return [{"key": key, "text": text} for key, text in texts.items() if text]


def view_remarks(view: View, withheld: int, from_report: bool) -> list[str]:
    """Say why the grid may hold other images than the user expects."""
    remarks = []
    if view.values(keys.GROUP):
        remarks.append("These are confirmed and suspected failures. The Report estimates how many are real.")
    elif from_report and view.values(keys.LABEL):
        remarks.append(
            "These are the cell’s images that have a label. The Report’s share is an estimate from the audit "
            "for the whole pool, so it can stand for more or fewer."
        )
    if withheld:
        waiting = counted(withheld, "unanswered audit image")
        remarks.append(f"To keep the audit blind, this leaves out {waiting}, matching or not.")
    return remarks


def _filter_text(key: str, values: tuple[str, ...]) -> str:
    if key == keys.GROUP:
        return "A failure group"
    if key == keys.DIFFER:
        return f"Versions differ: {', '.join(value.replace('-', ' and ') for value in values)}"
    is_range = key in (keys.SCORE, keys.CONFIDENCE, keys.UNFAMILIAR) or key.startswith(keys.RANGE)
    named = [_range_text(value) if is_range else keys.shown(value) for value in values[:_VALUES_NAMED]]
    more = f" and {len(values) - _VALUES_NAMED:,} more" if len(values) > _VALUES_NAMED else ""
    title = _TITLES.get(key) or key.partition(".")[2] or key.capitalize()
    return f"{title}: {', '.join(named)}{more}"


def _range_text(value: str) -> str:
    low, _, high = value.partition("..")
    return f"{low} to {high}" if low and high else f"{low} or more" if low else f"up to {high}" if high else "any"
