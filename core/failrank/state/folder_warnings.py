"""What a user should know about where a project is stored, and how safe its labels are there."""

from failrank.state.picture_records import unrecorded_warnings
from failrank.store.folder import ProjectFolder
from failrank.store.mounts import network_warnings

_READ_ONLY = (
    "This project is read-only. It can be viewed and exported, but no label or other change can be stored. "
    "To go on with it, make its folder writable or work on a copy."
)


def folder_warnings(folder: ProjectFolder) -> list[str]:
    return [_READ_ONLY] if folder.read_only else [*network_warnings(folder.path), *unrecorded_warnings(folder)]
