"""Which rows a view holds, and how many each further choice of a filter would."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from failrank.projection.region import inside_polygon
from failrank.ranking.selector import top_rows
from failrank.records import Floats, Mask
from failrank.workflows.explore import request as keys
from failrank.workflows.explore.column_kinds import Choices, Measure
from failrank.workflows.explore.columns import PoolColumns
from failrank.workflows.explore.memo import Memo
from failrank.workflows.explore.request import Choice, Facet, Lasso, Spread, View

MAX_CHOICES = 100
_TITLES = {
    keys.PREDICTED: "Predicted class",
    keys.SUGGESTED: "Suggested class",
    keys.LABEL: "Label",
    keys.AUTO_LABEL: "Machine label",
    keys.OUTCOME: "Outcome",
    keys.SCORE: "Score",
    keys.CONFIDENCE: "Confidence",
    keys.UNFAMILIAR: "Unfamiliar",
    keys.TAG: "Tag",
    keys.LABELER: "Labeler",
    keys.FOLDER: "Folder",
    keys.DIFFER: "Versions differ",
}
_OTHER_TITLES = {keys.FOLDER_SLICE: "Sub-folder", keys.NAME: "Name", keys.GROUP: "Failure group"}
_LASSO = "lasso"


def rows_on_map(columns: PoolColumns) -> Mask:
    """A drawn image that waits for its answer is left off, as its place in a named cluster would tell its class."""
    return columns.present & columns.project.usable & ~columns.hidden


def title_of(key: str) -> str:
    return (_TITLES | _OTHER_TITLES).get(key) or key.partition(".")[2]


class Filtering:
    """A value that the project does not have matches nothing. `positions` gives a layout's, if it is there."""

    def __init__(self, columns: PoolColumns, view: View, positions: Callable[[str], Floats | None], memo: Memo) -> None:
        self._columns = columns
        self._view = view
        self._positions = positions
        self._memo = memo

    @cached_property
    def mask(self) -> Mask:
        return self._all_but(None)

    def _all_but(self, left_out: str | None) -> Mask:
        mask = self._columns.present.copy()
        for key, part in self._masks.items():
            if key != left_out:
                mask &= part
        return mask

    @cached_property
    def _masks(self) -> dict[str, Mask]:
        masks = {key: self._matching(key, values) for key, values in self._view.filters}
        return masks | ({_LASSO: self._inside(self._view.lasso)} if self._view.lasso else {})

    def _matching(self, key: str, values: tuple[str, ...]) -> Mask:
        if (column := self._columns.get(key, self._view.selector)) is None:
            return np.zeros(self._columns.count, dtype=bool)
        if key == keys.NAME:
            return self._visible(key, self._memo.get("named", values, lambda: column.mask(values)))
        return self._visible(key, column.mask(values))

    def _visible(self, key: str, mask: Mask) -> Mask:
        return mask & ~self._columns.hidden if keys.is_revealing(key) else mask

    def _inside(self, lasso: Lasso) -> Mask:
        if (positions := self._positions(lasso.layout)) is None:
            return np.zeros(self._columns.count, dtype=bool)
        # A few positions tell this layout from the one that it replaced.
        stamp = (lasso, positions[:: len(positions) // 16 + 1].tobytes())
        inside = self._memo.get(_LASSO, stamp, lambda: inside_polygon(positions, np.array(lasso.corners)))
        return inside & rows_on_map(self._columns)

    def checked(self) -> tuple[View, list[str]]:
        """Return the view without what the project does not have, and a sentence for each such part."""
        columns = self._columns
        view = self._view
        dropped = []
        if not columns.can_score(view.selector):
            dropped.append(f"The selector {view.selector!r:.80} is not ready here, so the scores are the default's.")
            view = replace(view, selector="")
        for key, values in view.filters:
            column = columns.get(key, view.selector)
            stale = [value for value in values if column is None or not column.takes(value)]
            view = view.where(key, *(value for value in values if value not in stale))
            if stale:
                dropped.append(_left_out(key, stale, is_column=column is not None))
        if view.lasso and self._positions(view.lasso.layout) is None:
            dropped.append("The lasso was left out, as the map that it was drawn on is no longer there.")
            view = replace(view, lasso=None)
        if view.like and columns.row_named(view.like) is None:
            dropped.append(f"There is no image {view.like!r:.200} to find others like.")
            view = replace(view, like="", sort="name" if view.sort == "like" else view.sort)
        if view.sort == keys.CONFIDENCE and not columns.project.has_predictions:
            dropped.append("There is no confidence to sort by, as no model is in use.")
            view = replace(view, sort="name")
        return view, dropped

    def facets(self, names: Collection[str] | None, search: str) -> list[Facet]:
        """Return those with these names, or else all that have anything to choose."""
        every = [*_TITLES, *(keys.META + field for field in self._columns.fields)]
        if names is not None:
            return [self._facet(name, search) for name in every if name in names]
        found = (self._facet(name, search) if self._is_quick(name) else _empty(name, ready=False) for name in every)
        return [facet for facet in found if self._is_of_use(facet)]

    def _is_quick(self, name: str) -> bool:
        columns = self._columns
        if name == keys.UNFAMILIAR:  # Where a model has learned from some images, the page offers to measure it.
            is_offered = columns.folder.settings.train or (
                columns.folder.settings.images and columns.project.has_predictions
            )
            return not is_offered or columns.get(name) is not None
        if self._is_used(name) or not columns.is_large:
            return True
        if name == keys.DIFFER:
            return not columns.offered_pairs(())
        if name == keys.SCORE:
            return self._view.sort == keys.SCORE
        return name != keys.SUGGESTED and (not name.startswith(keys.META) or columns.is_at_hand(name))

    def _is_used(self, name: str) -> bool:
        field = name.removeprefix(keys.META)
        own = [name] if field == name else [name, keys.SLICE + field, keys.RANGE + field]
        return any(map(self._view.values, own))

    def _is_of_use(self, facet: Facet) -> bool:
        """It does not depend on the other filters, so that a page's controls stay where they are."""
        name = facet["name"]
        if not facet["ready"] or facet["spread"] or self._is_used(name):
            return True
        if name == keys.DIFFER:
            return bool(self._columns.offered_pairs(()))
        if not isinstance(column := self._columns.get(name, self._view.selector), Choices):
            return False
        if name in (keys.FOLDER, keys.TAG):
            return any(value not in (keys.TOP_FOLDER, keys.NO_TAG) for value in column.values)
        return bool(facet["choices"]) or bool(column.counts(self._columns.present).any())

    def _facet(self, name: str, search: str) -> Facet:
        columns = self._columns
        facet = _empty(name, ready=True)
        field = name.removeprefix(keys.META)
        range_key = name if field == name else keys.RANGE + field
        if isinstance(measure := columns.get(range_key, self._view.selector), Measure):
            facet["spread"] = self._spread(range_key, measure)
        # Numbers and dates are offered by slice, unless single values are chosen or looked for.
        by_slice = self._view.values(keys.SLICE + field) or (facet["spread"] and not search)
        if field != name and by_slice and not self._view.values(name) and columns.get(keys.SLICE + field):
            facet["key"] = keys.SLICE + field
        if name == keys.DIFFER:
            column: object = columns.differences(columns.offered_pairs(self._view.values(name)))
        else:
            column = columns.get(facet["key"], self._view.selector)
        if isinstance(column, Choices):
            facet["choices"], facet["more"] = self._choices(facet["key"], column, search)
        return facet

    def _under_others(self, key: str) -> Mask:
        return self._visible(key, self._all_but(key) if key in self._masks else self.mask)

    def _spread(self, key: str, measure: Measure) -> Spread | None:
        if (found := measure.spread(self._visible(key, self._columns.present), self._under_others(key))) is None:
            return None
        return {"key": key, "kind": measure.kind, "low": found[0], "high": found[1], "histogram": found[2]}

    def _choices(self, key: str, column: Choices, search: str) -> tuple[list[Choice], int]:
        counts = column.counts(self._under_others(key))
        offered = np.flatnonzero((counts > 0) & column.texts.holding(search) if search else counts)
        chosen = {column.place_of[value] for value in self._view.values(key) if column.takes(value)}
        places = sorted({*top_rows(counts.astype(np.float64), offered, MAX_CHOICES).tolist(), *chosen})
        if not column.is_ordered:
            places.sort(key=lambda place: -counts[place])
        choices: list[Choice] = [
            {
                "value": column.values[place],
                "text": _text(key, column.values[place]),
                "count": int(counts[place]),
                "chosen": place in chosen,
            }
            for place in places
        ]
        return choices, len(offered) - int(np.isin(places, offered).sum())


def _empty(name: str, ready: bool) -> Facet:
    return {
        "name": name,
        "title": title_of(name),
        "ready": ready,
        "key": name,
        "choices": [],
        "more": 0,
        "spread": None,
    }


def _text(key: str, value: str) -> str:
    return "Versions {} and {}".format(*value.split("-")) if key == keys.DIFFER else keys.shown(value)


def _left_out(key: str, values: list[str], is_column: bool) -> str:
    if key == keys.GROUP:
        return "The failure group was left out, as the latest report does not have it."
    if key == keys.UNFAMILIAR and not is_column:
        return "The filter by distance from the training set was left out. Measure it first, under “Unfamiliar”."
    if not is_column:
        return f"The filter by {title_of(key)!r:.80} was left out, as this project does not have that."
    listed = ", ".join(f"{keys.shown(value)!r:.80}" for value in values[:3])
    more = f" and {len(values) - 3:,} more" if len(values) > 3 else ""
    return f"The filter by {title_of(key)!r:.80} has no {listed}{more}, so that was left out."
