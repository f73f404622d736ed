"""Telling which item a file is a copy of, after another tool has moved or renamed it."""

from collections.abc import Callable, Sequence
from urllib.parse import unquote

from failrank.errors import FailrankError
from failrank.formats.names import ItemMatcher, only


def find_copy(items: ItemMatcher, paths: Sequence[str], content: Callable[[], str | None]) -> int | None:
    """`paths` are what the item may be called, likeliest first. `content` gives its hash.

    Content comes before the path: files may have swapped names since, and one that was sorted into another class
    folder may have taken the very path of its namesake.
    """
    namesakes = items.namesakes(paths[0])
    # An export writes a/1.jpg as a%2F1.jpg, if 1.jpg would not do.
    spelled_out = items.find_path(unquote(paths[0].rpartition("/")[2])) if "%" in paths[0] else None
    if spelled_out is not None and spelled_out not in namesakes:
        namesakes = [*namesakes, spelled_out]
    if items.has_left(digest := content()):
        raise FailrankError("its image has been removed from the pool, or replaced")
    # A file that no item equals may have been saved again.
    if len(namesakes) == 1 and (items.digest(namesakes[0]) == digest or not items.with_content(digest)):
        return namesakes[0]
    by_path = [item for path in paths if (item := items.find_path(path)) is not None]
    if digest and by_path and items.digest(by_path[0]) == digest:
        return by_path[0]
    same = [item for item in items.with_content(digest) if item in namesakes] or items.with_content(digest)
    return next((item for item in by_path if item in same or not same), only(same))
