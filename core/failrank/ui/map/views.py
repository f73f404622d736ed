"""What web/explore.js asks about a view. A view comes as its address's parameters, each with a list of values."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from failrank.errors import FailrankError
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Options
from failrank.records import Ints
from failrank.search_words import searched_text
from failrank.ui.map.unfamiliar import unfamiliar_state
from failrank.ui.shell.asking import UNREADABLE, Lookup, Params
from failrank.ui.shell.grid.lookups import GridServer
from failrank.wording.views import view_chips, view_remarks
from failrank.workflows.explore.request import ANSWERS, AUTO_LABEL, LABEL, PREDICTED, SUGGESTED, View, literal, shown
from failrank.workspace import Workspace

_IDLE_SECONDS = 0.02  # A filter may have to share the processor for this long.
_CLASS_FILTERS = (LABEL, AUTO_LABEL, PREDICTED, SUGGESTED)


def read_view(workspace: Workspace, query: Any) -> tuple[View, list[str]]:
    """Return the view and what was left out of it. A class is followed through a rename or a merge."""
    if not isinstance(query, dict):
        raise FailrankError(UNREADABLE)
    view, unread = View.from_query(query)
    for key in _CLASS_FILTERS:
        view = view.where(key, *(_present_name(workspace, value) for value in view.values(key)))
    view, stale = workspace.read_view(view.to_query())
    return view, [*unread, *stale]


def _present_name(workspace: Workspace, value: str) -> str:
    name = shown(value)
    if value in ANSWERS or name in workspace.classes or (code := workspace.class_code(name)) < 0:
        return value
    return literal(workspace.classes[code])


@dataclass(frozen=True)
class ViewServer:
    grid: GridServer

    @property
    def lookups(self) -> dict[str, Lookup]:
        return {
            "grid.open": self.open,
            "view.facets": self.facets,
            "view.news": self.news,
            "view.idle": self.idle,
            "view.unfamiliar": lambda params: unfamiliar_state(self.grid.workspace.refresh(), params.get("action")),
        }

    @staticmethod
    def rows_of(workspace: Workspace, view: View) -> Ints:
        return workspace.view_rows(view)

    def open(self, params: Params) -> dict[str, object]:
        """Open the grid, and say what the page around it shows. With "keep", a listing's tiles stay in their places."""
        if not isinstance(shown := params.get("view"), dict):
            raise FailrankError(UNREADABLE)
        workspace = self.grid.workspace.refresh()
        stamp = _stamp(workspace)  # First, so that a change from here on is news.
        view, dropped = read_view(workspace, shown.get("query"))
        rows = workspace.view_rows(view)
        kept = self.grid.memory.listings.get(shown.get("keep"))
        listed = rows if kept is None or not len(kept) else kept
        opened = replace(self.grid, rows_of=lambda *_: listed).open(params)
        from_report = shown["query"].get("from") == ["report"]
        return opened | {
            "page": {
                "query": view.to_query() | ({"from": ["report"]} if from_report else {}),
                "stamp": stamp,
                "sort": view.sort,
                "pool": int(workspace.columns().present.sum()),
                "waiting": workspace.waiting,
                "matches": len(rows),
                "isBehind": not np.array_equal(rows, listed),
                "chips": view_chips(view),
                "dropped": dropped,
                "remarks": view_remarks(view, workspace.view_withheld(view), from_report)
                + _text_remarks(workspace, view, rows),
            }
        }

    def facets(self, params: Params) -> dict[str, object]:
        """Give the facets with these "names", or else all, and the selectors that can score at once."""
        names = params.get("names")
        search = params.get("search", "")
        if not (isinstance(names, list | None) and isinstance(search, str) and search.isprintable()):
            raise FailrankError(UNREADABLE)
        workspace = self.grid.workspace
        facets = workspace.facets(read_view(workspace, params.get("query"))[0], names, search)
        selectors = [name for name in SELECTORS if workspace.can_rank_at_once(name, Options())]
        return {"facets": facets, "selectors": selectors, "selector": workspace.default_selector}

    def news(self, _: Params) -> str | None:
        """Give a stamp that changes with all that the page shows, or None if the whole page must run."""
        workspace = self.grid.workspace.refresh()
        return _stamp(workspace) if workspace.is_ready() else None

    def idle(self, params: Params) -> int | None:
        """Make some thumbnails, so that the next filter finds them. Give the row to go on "from", if there is one."""
        if type(row := params.get("from")) is not int or row < 0:
            raise FailrankError(UNREADABLE)
        return self.grid.workspace.prepare_thumbnails(row, _IDLE_SECONDS)


def _text_remarks(workspace: Workspace, view: View, rows: Ints) -> list[str]:
    if view.sort != "text":
        return []
    searched = int(np.isfinite(workspace.text_scores(view.text)[rows]).sum())
    return [searched_text(searched, len(rows))] if searched < len(rows) else []


def _stamp(workspace: Workspace) -> str:
    columns = workspace.columns()
    tags = [(tag, len(rows), int(rows.sum())) for tag, rows in columns.tags.items()]
    metadata = (columns.fields, columns.fields_stamp)
    pool = (columns.count, int(columns.present.sum()), workspace.naming, workspace.waiting, metadata)
    state = (columns.answers.digest(), workspace.version, workspace.class_mark, int(columns.hidden.sum()), pool, tags)
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]
