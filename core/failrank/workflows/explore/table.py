"""All that is known of each item, as one DataFrame."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from failrank.formats.text import as_csv
from failrank.records import ANSWER_OF_CODE, UNANSWERED, Ints
from failrank.workflows.explore.column_kinds import Column, Measure
from failrank.workflows.explore.columns import PoolColumns
from failrank.workflows.explore.metadata_columns import MetadataColumn

if TYPE_CHECKING:
    from pandas import DataFrame

TableColumn = Column | Measure | MetadataColumn | Mapping[str, Ints]  # The last has the rows of each tag.


def table_columns(columns: PoolColumns) -> dict[str, Callable[[], TableColumn]]:
    """Return a way to each column. One of the metadata that has the name of another gets the prefix "metadata_"."""
    found: dict[str, Callable[[], TableColumn]] = {
        "label": lambda: columns.label,
        "answer": lambda: _other_answers(columns.answers.codes),
        "labeler": lambda: columns.labeler,
        "outcome": lambda: columns.outcome,
        "predicted": lambda: columns.predicted,
        "confidence": lambda: Measure(columns.confidence),
        "score": lambda: Measure(columns.scores()),
        "unfamiliar": lambda: Measure(columns.unfamiliar),
        "suggested": lambda: columns.suggested[0],
        "suggested_chance": lambda: Measure(columns.suggested[1]),
        "auto_label": lambda: columns.auto_label,
        "tags": lambda: columns.tags,
    }
    for field in columns.fields:
        name = field
        while name in ("item", *found) or (name != field and name in columns.fields):
            name = f"metadata_{name}"
        found[name] = partial(columns.metadata, field)
    return found


def pool_table(columns: PoolColumns, rows: Ints) -> "DataFrame":
    """What is not known is missing."""
    import pandas as pd

    def series(column: TableColumn) -> Any:
        if isinstance(column, Measure):
            return column.numbers[rows]
        if isinstance(column, Mapping):
            return pd.Series(_tags(column, rows), dtype=object)
        values = (column.values if isinstance(column, MetadataColumn) else column).as_text()[rows]
        return pd.Series(values, dtype=str).where(pd.notna(values))

    table = pd.DataFrame({name: series(column()) for name, column in table_columns(columns).items()})
    names = columns.folder.names
    return table.set_axis(pd.Index([names[row] for row in rows.tolist()], name="item"))


def table_as_csv(table: "DataFrame") -> bytes:
    frame = table.assign(tags=[", ".join(tags) for tags in table["tags"]]).reset_index()
    return as_csv(list(frame.columns), frame.astype(object).where(frame.notna(), None).itertuples(False, None))


def _other_answers(codes: Ints) -> Column:
    words = [ANSWER_OF_CODE[code].value for code in sorted(ANSWER_OF_CODE, reverse=True)]
    return Column(np.where(codes < UNANSWERED, UNANSWERED - 1 - codes, -1), words)


def _tags(tagged: Mapping[str, Ints], rows: Ints) -> list[list[str]]:
    tags: dict[int, list[str]] = {}
    for tag, members in tagged.items():
        for row in members.tolist():
            tags.setdefault(row, []).append(tag)
    return [tags.get(row, []) for row in rows.tolist()]
