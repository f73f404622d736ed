"""A workspace's views of the pool, its table and its neighbourhoods."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from failrank.jobs.terminal import terminal_progress
from failrank.records import Floats, Ints, Mask
from failrank.store.folder import ProjectFolder
from failrank.workflows.explore import arrays, regions
from failrank.workflows.explore.columns import PoolColumns
from failrank.workflows.explore.conditions import rows_where
from failrank.workflows.explore.filtering import Filtering
from failrank.workflows.explore.memo import Memo
from failrank.workflows.explore.ordering import ordered_rows
from failrank.workflows.explore.request import Facet, Query, View, is_revealing
from failrank.workflows.explore.table import pool_table
from failrank.workspace_parts.maps import MapsPart
from failrank.workspace_parts.text_search import TextSearchPart

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS_KEPT = 100


class ExploringPart(MapsPart, TextSearchPart):
    _memo: tuple[ProjectFolder, Memo] | None = None

    def _present_memo(self) -> Memo:
        if (memo := self._memo) is None or memo[0] is not self.folder:
            memo = self._memo = (self.folder, Memo(_COLUMNS_KEPT))
        return memo[1]

    def columns(self, exact: bool = False) -> PoolColumns:
        """Return the arrays by row as they stand now, for tiles and colours. Each is computed when first read."""
        return PoolColumns(self, self._present_memo(), exact)

    def _filtering(self, view: View, columns: PoolColumns | None = None) -> Filtering:
        return Filtering(columns or self.columns(), view, self.layout_positions, self._present_memo())

    def read_view(self, query: Query) -> tuple[View, list[str]]:
        """Return an address's view without what this project does not have, and a sentence for each such part."""
        view, unread = View.from_query(query)
        view, stale = self._filtering(view).checked()
        return view, [*unread, *stale]

    def view_mask(self, view: View) -> Mask:
        """Mark the rows that the view holds now. A value that the project does not have matches none."""
        return self._filtering(view).mask

    def view_rows(self, view: View) -> Ints:
        """Return the view's rows in their present order. A grid keeps them, so that no label moves a tile."""
        columns = self.columns()
        mask = self._filtering(view, columns).mask
        return ordered_rows(columns, view, mask, self.text_scores)

    def view_withheld(self, view: View) -> int:
        """Count the drawn images without an answer that the view keeps out, whether or not they would match."""
        blind = [key for key, _ in view.filters if is_revealing(key)]
        for key in blind:
            view = view.where(key)
        columns = self.columns()
        return int(np.count_nonzero(columns.hidden & self._filtering(view, columns).mask)) if blind else 0

    def facets(self, view: View, names: Collection[str] | None = None, search: str = "") -> list[Facet]:
        """Return each column's values with their counts under the view's other filters, as values for JSON.

        With `names`, only those facets come, and all are ready. `search` keeps the values that hold that text.
        """
        return self._filtering(view).facets(names, search)

    def table(self, rows: Sequence[int] | Ints | None = None) -> "DataFrame":
        """Return these rows, or else those of all items. Unlike a view, it hides nothing of an audit's images."""
        columns = self.refresh().columns(exact=True)
        return pool_table(columns, columns.name_order if rows is None else np.asarray(rows, dtype=np.int64))

    def rows_where(self, conditions: Sequence[str]) -> Ints:
        """Return the rows of the table that meet conditions such as "predicted=cat"."""
        return rows_where(self.refresh().columns(exact=True), conditions)

    def probabilities(self, version: int | None = None) -> Floats:
        """Return a copy, in the order of the table's rows. By default it is of the version in use."""
        predictor = self.refresh().predictor
        if version is not None:
            predictor = predictor.of_version(self.folder.versions.check(version))
        with terminal_progress() as progress:
            return arrays.probabilities_of(predictor, self.columns().name_order, progress)

    def embeddings(self) -> Floats:
        """Return a copy, in the order of the table's rows."""
        with terminal_progress() as progress:
            return arrays.embeddings_of(self.refresh().folder, self.columns().name_order, progress)

    def around(self, rows: Ints) -> Mask:
        return regions.around(self.signals, rows)

    def widened(self, members: Mask) -> Mask:
        return regions.widened(self.signals, members)
