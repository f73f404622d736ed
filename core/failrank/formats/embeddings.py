"""Users' embeddings: an array, or a table with a row for each item."""

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix, read_matrix
from failrank.formats.frames import frame_of
from failrank.formats.limits import fitting_in_memory
from failrank.formats.names import ItemMatcher


def read_embeddings(source: object, items: ItemMatcher) -> Matrix:
    if (frame := frame_of(source, "embeddings", items)) is None:
        return read_matrix(source, "embeddings", ("embeddings", "features"))
    columns = [column for column in frame.columns if column.is_numeric]
    # Beside a column of vectors, the other numbers are about something else.
    columns = [column for column in columns if column.in_vector] or columns
    if not columns:
        raise FailrankError("has no column of numbers", path=frame.origin)
    with fitting_in_memory(frame.origin):
        return frame.matrix(frame.numbers(columns))
