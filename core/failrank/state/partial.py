"""What may be said and done while only a part of the pool is indexed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from failrank.errors import FailrankError
from failrank.store.early import early_answers
from failrank.store.folder import ProjectFolder

_NEXT_STEP = "`failrank index` or the Project page finishes the rest"

Value = TypeVar("Value")


def needs_whole_pool(folder: ProjectFolder, task: str) -> str:
    ready = len(folder.row_of)
    return f"{task} needs the whole pool, and {ready:,} of {ready + folder.waiting:,} images are indexed; {_NEXT_STEP}"


def check_complete(folder: ProjectFolder, task: str) -> None:
    if folder.waiting:
        raise FailrankError(f"{needs_whole_pool(folder, task)}", path=folder.path)


def partial_notes(folder: ProjectFolder) -> list[str]:
    part = f"the {len(folder.row_of):,} images that were indexed, a random part of the pool"
    return [f"This covers only {part}. {folder.waiting:,} more were still to come."] if folder.waiting else []


def waiting_names(folder: ProjectFolder) -> list[str]:
    if not folder.waiting:
        return []
    try:
        return folder.backlog.names()[-folder.waiting :]
    except FailrankError:
        if folder.indexing_counts():
            raise
        return ProjectFolder(folder.path).names[len(folder.names) :]  # The indexer has just finished.


def waiting_among(folder: ProjectFolder, items: Iterable[str]) -> set[str]:
    unknown = {item for item in items if item not in folder.row_of}
    return unknown and unknown.intersection(waiting_names(folder))


def split_early(
    folder: ProjectFolder, waiting: Sequence[str], values: Mapping[int, Value]
) -> tuple[dict[int, Value], dict[str, Value]]:
    """Values by place in the folder's names and then `waiting`: those of rows, and the others by name."""
    rows = len(folder.names)
    early = {waiting[place - rows]: value for place, value in values.items() if place >= rows}
    return {row: value for row, value in values.items() if row < rows}, early


def waiting_answers(folder: ProjectFolder) -> dict[str, int]:
    return early_answers(folder.database) if folder.waiting else {}


def no_row_for(folder: ProjectFolder, item: str) -> FailrankError:
    if waiting_among(folder, [item]):
        return FailrankError(f"{item!r} is not indexed yet; {_NEXT_STEP}", path=folder.path)
    return FailrankError(f"has no item {item!r}", path=folder.path)
