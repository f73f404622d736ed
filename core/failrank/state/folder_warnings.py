"""What a user should know about the files that a project rests on, and how safe its labels are."""

from failrank.state.context_notes import gap_notes
from failrank.state.model_files import changed_model_warnings
from failrank.state.picture_records import unrecorded_warnings
from failrank.store.folder import ProjectFolder
from failrank.store.mounts import network_warnings

_READ_ONLY = (
    "This project is read-only. It can be viewed and exported, but no label or other change can be stored. "
    "To go on with it, make its folder writable or work on a copy."
)


def alerts(folder: ProjectFolder) -> list[str]:
    """The warnings that bear on every page."""
    gaps = gap_notes(folder, folder.versions.current())
    return [_READ_ONLY] * folder.read_only + changed_model_warnings(folder) + gaps


def folder_warnings(folder: ProjectFolder) -> list[str]:
    return [] if folder.read_only else [*network_warnings(folder.path), *unrecorded_warnings(folder)]


def missing_image_warnings(folder: ProjectFolder) -> list[str]:
    """Warn in `status` if the pool's folder is gone. The pages have their own notice, with a form."""
    root = folder.image_root()
    if root is None or root.is_dir():
        return []
    return [f"The image folder {root} is gone. If it has moved, give its new place with `failrank sync --images`."]
