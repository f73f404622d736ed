"""All that is known of the pool's items, as arrays by row. Filters, tiles, the map and `table()` read these."""

import operator
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations, islice
from typing import TypeVar

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation import slices
from failrank.ranking.ranker import Ranking
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import LARGE_POOL, Options
from failrank.ranking.unfamiliar import Unfamiliar
from failrank.records import NO_PREDICTION, UNANSWERED, Floats, Ints, Mask, is_failure, is_open, is_verdict, no_progress
from failrank.state.cached_results import GROUP_ROWS, REPORT
from failrank.state.finishing import machine_labels
from failrank.state.open_project import OpenProject
from failrank.state.sheets import sampled_rows
from failrank.state.version_pair import VersionPair, needs_scoring
from failrank.store.metadata import metadata_fields, metadata_stamp
from failrank.store.tags import tag_arrays
from failrank.workflows.explore import request as keys
from failrank.workflows.explore.column_kinds import Choices, Column, Folders, Measure, NameParts, RowSets, Texts
from failrank.workflows.explore.memo import Memo
from failrank.workflows.explore.metadata_columns import MetadataColumn, column_of_slices

Value = TypeVar("Value")

# The ranker's lock is let go after this many rows, so that no labeler waits for the whole pool's suggestions.
_SUGGESTED_AT_ONCE = 50_000


class PoolColumns:
    """It shows the pool under the answers of one moment, so make one for each request. `memo` outlasts it.

    Only `blinded` and `blinded_numbers` mind `hidden`. Unless it is `exact`, a large pool's scores and suggestions may
    lag behind the latest labels, while they are computed again.
    """

    def __init__(self, project: OpenProject, memo: Memo, exact: bool = False) -> None:
        self.project = project
        self.folder = project.folder
        self.count = len(self.folder.names)
        self.answers = project.answers()
        self.present: Mask = ~self.folder.removed
        self.is_large = self.count > LARGE_POOL
        self._lags = self.is_large and not exact
        self._memo = memo
        self._rankings: dict[str, Ranking] = {}

    @cached_property
    def hidden(self) -> Mask:
        """These were drawn at random and have no answer, so a page shows no guess at their class, nor their folder."""
        return sampled_rows(self.folder, self.answers) & is_open(self.answers.codes) & self.present

    def blinded(self, key: str) -> Column | None:
        """Return a filter's column for a page, if each row has one value. A folder's is the nearest."""
        column = self.get(key)
        column = column.nearest if isinstance(column, Folders) else column
        if not isinstance(column, Column):
            return None
        if not keys.is_revealing(key):
            return column
        return Column(np.where(self.hidden, -1, column.codes), column.names, column.own, column.is_ordered)

    def blinded_numbers(self, key: str, selector: str = "") -> Floats | None:
        """Return the scores, the confidences or a range filter's numbers, for a page."""
        if not isinstance(measure := self.get(key, selector), Measure):
            return None
        return np.where(self.hidden, np.nan, measure.numbers) if keys.is_revealing(key) else measure.numbers

    def get(self, key: str, selector: str = "") -> Choices | Measure | NameParts | None:
        """Return the column that a filter works on, or None if the project has none."""
        _, dot, field = key.partition(".")
        if dot and field in self.fields:
            found = self.metadata(field)
            if key.startswith(keys.META):
                return found.values
            return found.slices if key.startswith(keys.SLICE) else found.measure
        has_predictions = self.project.has_predictions
        getters: dict[str, Callable[[], Choices | Measure | NameParts | None]] = {
            keys.LABEL: lambda: self.label,
            keys.AUTO_LABEL: lambda: self.auto_label,
            keys.PREDICTED: lambda: self.predicted if has_predictions else None,
            keys.SUGGESTED: lambda: self.suggested[0],
            keys.OUTCOME: lambda: self.outcome if has_predictions else None,
            keys.SCORE: lambda: Measure(self.scores(selector)) if self.can_score(selector) else None,
            keys.CONFIDENCE: lambda: Measure(self.confidence) if has_predictions else None,
            keys.UNFAMILIAR: lambda: Measure(self.unfamiliar) if self.can_score(Unfamiliar.name) else None,
            keys.TAG: lambda: RowSets.of_tags(self.count, self.tags),
            keys.LABELER: lambda: self.labeler,
            keys.FOLDER: lambda: self._kept(key, (), lambda: Folders(self.folder.names, self.present)),
            keys.FOLDER_SLICE: lambda: self._kept(key, (), self._folder_slices),
            keys.NAME: lambda: self._kept(key, (), lambda: NameParts(Texts(self.folder.names))),
            keys.DIFFER: lambda: self.differences(self._scored_pairs),
            keys.GROUP: self._groups,
        }
        return getters[key]() if key in getters else None

    def is_at_hand(self, key: str) -> bool:
        """Say whether a column that takes a while in a large pool has been computed before."""
        return not self.is_large or self._memo.has(key)

    def _kept(self, name: Hashable, stamp: Hashable, compute: Callable[[], Value]) -> Value:
        return self._memo.get(name, stamp, compute)

    @cached_property
    def _labels_stamp(self) -> str:
        return self.answers.digest()

    @property
    def _model_stamp(self) -> Hashable:
        return self.project.predictor

    @property
    def label(self) -> Column:
        def compute() -> Column:
            codes = self.answers.codes
            return Column(np.where(codes < 0, len(classes) - 1 - codes, codes), classes, keys.ANSWERS)

        classes = self.folder.classes
        return self._kept(keys.LABEL, self._labels_stamp, compute)

    @cached_property
    def auto_label(self) -> Column:
        return Column.of_classes(machine_labels(self.folder, self.answers), self.folder.classes)

    @property
    def predicted(self) -> Column:
        classes = self.folder.classes
        return self._kept(keys.PREDICTED, self._model_stamp, lambda: Column.of_classes(self.project.predicted, classes))

    @property
    def confidence(self) -> Floats:
        def compute() -> Floats:
            rows = np.flatnonzero((predicted := self.project.predicted) != NO_PREDICTION)
            confidence = np.full(self.count, np.nan)
            confidence[rows] = self.project.signals.probs[rows, predicted[rows]]
            return confidence

        return self._kept(keys.CONFIDENCE, self._model_stamp, compute)

    @cached_property
    def unfamiliar(self) -> Floats:
        """These are the distances from the training set. All are NaN until they are measured."""
        if not self.can_score(Unfamiliar.name):
            return np.full(self.count, np.nan)
        distances = self.project.on_demand.load("unfamiliar", Options(), no_progress)
        return np.where(self.project.usable, distances.astype(np.float64), np.nan)

    @property
    def outcome(self) -> Column:
        def compute() -> Column:
            judged = self.project.judged
            rows = np.flatnonzero(is_verdict(self.answers.codes) & (judged != NO_PREDICTION))
            codes = np.full(self.count, -1, dtype=np.int8)
            codes[rows] = is_failure(self.answers.codes[rows], judged[rows])
            return Column(codes, ["right", "wrong"], is_ordered=True)

        return self._kept(keys.OUTCOME, (self._model_stamp, self._labels_stamp), compute)

    @property
    def labeler(self) -> Column:
        def compute() -> Column:
            actions = self.project.log.actions_by_labeler()
            of_action = np.zeros(max((ids.max() for ids in actions.values()), default=0) + 1, dtype=np.int32)
            for place, ids in enumerate(actions.values()):
                of_action[ids] = place
            codes = np.where(self.answers.codes == UNANSWERED, -1, of_action[self.answers.actions])
            return Column(codes, list(actions))

        return self._kept(keys.LABELER, self._labels_stamp, compute)

    def can_score(self, selector: str) -> bool:
        """Say whether the selector, or else the default one, can rank without a job."""
        return not selector or (selector in SELECTORS and self.project.on_demand.is_ready(selector, Options()))

    def scores(self, selector: str = "") -> Floats:
        """Return the selector's scores, or the default one's. Only an unlabeled item has one."""
        project = self.project
        scores = self._ranking(selector or project.default_selector).scores
        is_scored = is_open(self.answers.codes) & project.usable
        if project.has_predictions:
            is_scored &= project.predicted != NO_PREDICTION
        return np.where(is_scored, scores, np.nan)

    def _ranking(self, selector: str) -> Ranking:
        if selector not in self._rankings:
            self._rankings[selector] = self.project.rank(0, selector, Options(), background=self._lags)
        return self._rankings[selector]

    @cached_property
    def suggested(self) -> tuple[Column, Floats]:
        """These are the likeliest true class of each row, and its chance. `Workspace.suggestions` is for a few rows."""
        is_settled = not self._lags or self._ranking(self.project.default_selector).settled
        stamp = (self._model_stamp, self._labels_stamp, is_settled)
        name = (keys.SUGGESTED, self.project.predictor.key)
        return self._memo.get(name, stamp, self._suggest, patient=not self._lags)

    def _suggest(self) -> tuple[Column, Floats]:
        parts = [
            self.project.suggestions(rows, 1, self._lags, self.answers)
            for rows in np.array_split(np.arange(self.count), self.count // _SUGGESTED_AT_ONCE + 1)
        ]
        # There is no column while there is no class.
        codes = np.concatenate([part.codes.max(axis=1, initial=NO_PREDICTION) for part in parts])
        chances = np.concatenate([part.chances.sum(axis=1, dtype=np.float64) for part in parts])
        return Column.of_classes(codes, self.folder.classes), np.where(codes >= 0, chances, np.nan)

    @cached_property
    def tags(self) -> dict[str, Ints]:
        """These are the rows of each tag, in the order of the tags."""
        is_ours = np.append(self.present, False)  # A sync may have added rows.
        tagged = tag_arrays(self.folder.database)
        tagged = {tag: rows[is_ours[np.minimum(rows, self.count)]] for tag, rows in tagged.items()}
        return {tag: rows for tag, rows in tagged.items() if len(rows)}

    @cached_property
    def fields(self) -> list[str]:
        """These are the names of the metadata's columns."""
        return metadata_fields(self.folder.database)

    @property
    def fields_stamp(self) -> str | None:
        return metadata_stamp(self.folder.database)

    def metadata(self, field: str) -> MetadataColumn:
        return self._kept(keys.META + field, self.fields_stamp, lambda: MetadataColumn(self.folder, field))

    @property
    def name_order(self) -> Ints:
        """These are the rows in the order of `Project.items`."""

        def compute() -> Ints:
            names = self.folder.names
            if not self.folder.settings.images or all(map(operator.le, names, islice(names, 1, None))):
                return np.flatnonzero(self.present)
            return np.array(sorted(np.flatnonzero(self.present).tolist(), key=names.__getitem__), dtype=np.int64)

        return self._kept("name order", (), compute)

    def row_named(self, name: str) -> int | None:
        """Find one item without `row_of`, which takes a while to build for a large pool."""
        with suppress(ValueError):
            row = self.folder.names.index(name)
            return row if self.present[row] else None
        return None

    def _folder_slices(self) -> Column | None:
        return column_of_slices(slices.by_folder(list(self.folder.row_of)), self.present)

    @cached_property
    def _scored_pairs(self) -> list[tuple[int, int]]:
        folder = self.folder
        numbers = [*([] if folder.settings.no_model else [0]), *folder.versions.numbers()]
        if len(numbers) < 2 or folder.waiting:
            return []
        return list(combinations((n for n in numbers if not needs_scoring(self.project.predictor.of_version(n))), 2))

    def offered_pairs(self, chosen: tuple[str, ...]) -> list[tuple[int, int]]:
        """Return the pairs that have the version in use, and those that are chosen."""
        pairs = self._scored_pairs
        own = [pair for pair in pairs if self.project.version in pair] or pairs
        return [pair for pair in pairs if pair in own or _pair_value(pair) in chosen]

    def differences(self, pairs: list[tuple[int, int]]) -> RowSets:
        return RowSets(self.count, {_pair_value(pair): partial(self._differing, pair) for pair in pairs})

    def _differing(self, pair: tuple[int, int]) -> Ints:
        def compute() -> Ints:
            try:
                return np.flatnonzero(VersionPair(self.project, *pair).differing)
            except FailrankError:  # One was deleted meanwhile.
                return np.empty(0, dtype=np.int64)

        stamps = tuple(self.project.predictor.of_version(number).key for number in pair)
        return self._kept((keys.DIFFER, pair), (stamps, self._labels_stamp), compute)

    def _groups(self) -> RowSets:
        def rows_of(items: list[str]) -> Ints:
            whole = next((rows for listed, rows in GROUP_ROWS.get(self.folder) or [] if listed == items), None)
            rows = self.folder.rows_of(items) if whole is None else np.array(whole)
            return np.asarray(rows[rows < self.count])

        report = REPORT.get(self.folder)
        listed = [group["items"] for group in report["groups"]] if report else []
        return RowSets(self.count, {keys.group_id(items): partial(rows_of, items) for items in listed})


def _pair_value(pair: tuple[int, int]) -> str:
    return f"{pair[0]}-{pair[1]}"
