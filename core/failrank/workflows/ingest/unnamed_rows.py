"""Arrays without names, for a source with kinds of file that the user's own pipeline may have read or not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix
from failrank.images.kinds import without_later_kinds
from failrank.inference.indexing import unreadable_among
from failrank.records import no_progress
from failrank.sources.listing import Listing


def fitted_to(matrix: Matrix, listing: Listing | None) -> Matrix:
    """Its rows may cover the kinds that are not read, or leave out those that earlier releases did not read."""
    count = len(matrix.values)
    if matrix.names is not None or listing is None or listing.has_rows or count == len(listing.names):
        return matrix
    listed = sorted(listing.names)
    if count == len(listed) + len(listing.unread):
        row_of = {name: row for row, name in enumerate(sorted([*listed, *listing.unread]))}
        return replace(matrix, values=matrix.values[[row_of[name] for name in listed]])
    if count > len(listed) or (earlier := without_later_kinds(listing.root, listed)) == listed:
        return matrix
    unreadable = unreadable_among(listing.root, listed, {}, no_progress)
    readable = [[name for name in names if name not in unreadable] for names in (earlier, listed)]
    fitting = [names for names in (earlier, *readable) if len(names) == count]
    _check_one_way(matrix, fitting)
    listing.set_aside |= unreadable  # Or their reason would be that they have no row.
    return replace(matrix, names=fitting[0]) if fitting else matrix


def as_once_listed(
    matrix: Matrix, root: Path, choices: Sequence[Sequence[str]], known: list[str], names: list[str]
) -> list[str]:
    """For a sync. `names` is the choice that fits as it is, if any; another may fit without the later kinds."""
    if without_later_kinds(root, known) != known:
        return names
    shorter = (without_later_kinds(root, choice) for choice in choices)
    earlier = next((choice for choice in shorter if len(choice) == len(matrix.values)), [])
    _check_one_way(matrix, list(filter(None, (earlier, names))))
    return names or earlier


def _check_one_way(matrix: Matrix, fitting: list[list[str]]) -> None:
    if fitting and (disputed := set(fitting[0]) ^ set(fitting[-1])):
        raise FailrankError(
            f"its {len(matrix.values):,} rows fit the images in two ways, with {min(disputed)} and without; "
            "save them in an .npz with `names`",
            path=matrix.origin,
        )
