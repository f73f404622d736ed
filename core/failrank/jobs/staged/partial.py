"""What may be said and done while only a part of the pool is indexed."""

from failrank.errors import FailrankError
from failrank.store.folder import ProjectFolder

_NEXT_STEP = "`failrank index` or the Project page finishes the rest"


def needs_whole_pool(folder: ProjectFolder, task: str) -> str:
    ready = len(folder.row_of)
    return f"{task} needs the whole pool, and {ready:,} of {ready + folder.waiting:,} images are indexed; {_NEXT_STEP}"


def check_complete(folder: ProjectFolder, task: str) -> None:
    if folder.waiting:
        raise FailrankError(f"{folder.path}: {needs_whole_pool(folder, task)}")


def partial_notes(folder: ProjectFolder) -> list[str]:
    part = f"the {len(folder.row_of):,} images that were indexed, a random part of the pool"
    return [f"This covers only {part}. {folder.waiting:,} more were still to come."] if folder.waiting else []


def waiting_names(folder: ProjectFolder) -> list[str]:
    return folder.backlog.names()[-folder.waiting :] if folder.waiting else []


def not_indexed_yet(subject: str) -> FailrankError:
    return FailrankError(f"{subject} not indexed yet; {_NEXT_STEP}")
