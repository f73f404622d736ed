"""Users' embeddings: an array, or a table with a row for each item."""

import re

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix, read_matrix
from failrank.formats.frames import frame_of
from failrank.formats.limits import fitting_in_memory
from failrank.formats.names import ItemMatcher, bare

_NO_DIMENSION = re.compile(r"(true|pred(icted)?)?(label|class|target|category)(id|idx)?|pred|y|id|index|fold|split")


def read_embeddings(source: object, items: ItemMatcher) -> Matrix:
    if (frame := frame_of(source, "embeddings", items)) is None:
        return read_matrix(source, "embeddings", ("embeddings", "features"))
    columns = [column for column in frame.columns if column.is_numeric]
    if not all(column.is_whole for column in columns):
        columns = [c for c in columns if not (_NO_DIMENSION.fullmatch(bare(c.header)) and c.is_whole)]
    # Beside a column of vectors, the other numbers are about something else.
    columns = [column for column in columns if column.in_vector] or columns
    if not columns:
        raise FailrankError("has no column of numbers", path=frame.origin)
    with fitting_in_memory(frame.origin):
        return frame.matrix(frame.numbers(columns))
