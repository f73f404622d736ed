"""A project's counts and set-up."""

from failrank.results import Status
from failrank.state.committee import further_models
from failrank.state.model_checks import model_warnings
from failrank.state.open_project import OpenProject
from failrank.state.partial import indexing_status
from failrank.store.metadata import metadata_fields


def project_status(project: OpenProject) -> Status:
    counts = project.counts(project.answers())  # First: computing the cache again can add a note.
    folder = project.folder
    settings = folder.settings
    root = folder.image_root()
    return {
        "path": str(folder.path),
        "items": len(folder.row_of),
        "indexing": indexing_status(folder),
        **counts,
        "classes": list(project.classes),
        "images": str(root) if root else None,
        "source": str(folder.source()) if root else None,
        "model": settings.model.name if settings.model else None,
        "version": project.version,
        "further_models": list(further_models(folder)),
        "train": str(train) if (train := folder.training_root()) else None,
        "holdout": str(holdout) if (holdout := folder.holdout_root()) else None,
        "metadata": metadata_fields(folder.database),
        "context": settings.context,
        "encoder": settings.encoder,
        "encoder_size": settings.encoder_size,
        "set_aside": folder.set_aside(),
        "notes": list(settings.notes),
        "warnings": model_warnings(folder, project.answers().codes),
    }
