"""Noticing that a model's files are no longer those that gave the project's predictions. Nothing here runs them."""

from functools import lru_cache
from pathlib import Path
from typing import TypedDict

from failrank.files import content_digest
from failrank.models.named_files import files_of
from failrank.state.cached_results import CachedResult
from failrank.store.folder import ProjectFolder
from failrank.store.settings import Location, ModelSettings


class FileStamp(TypedDict):
    absolute: str
    relative: str
    signature: list[int]  # size and times, which spare reading an untouched file
    digest: str | None


# It lies in the cache, like the predictions that these files gave.
MODEL_FILES = CachedResult[list[FileStamp]]("model-files")


def stamp_files(model: ModelSettings, project: Path) -> list[FileStamp]:
    named = [location.find(project) for location in (model.location, model.weights) if location]
    files = {file.resolve() for path in named if path.exists() for file in files_of(path) if file.is_file()}
    return [_stamp(file, project) for file in sorted(files)]


def mark_as_changed(folder: ProjectFolder, stamps: list[FileStamp]) -> None:
    """For a model that gives other predictions, where there is no record of which file differs."""
    MODEL_FILES.put(folder, [{**stamp, "signature": [], "digest": None} for stamp in stamps])


def changed_files(folder: ProjectFolder) -> list[Path] | None:
    """None if there is no record, as in the cache of an earlier release. A file that is gone is not listed."""
    if (stamps := MODEL_FILES.get(folder)) is None:
        return None
    files = ((Location(stamp["absolute"], stamp["relative"]).find(folder.path), stamp) for stamp in stamps)
    return [file for file, stamp in files if file.is_file() and _differs(file, stamp)]


def changed_model_warnings(folder: ProjectFolder) -> list[str]:
    if not (files := changed_files(folder)):
        return []
    return [
        f"The model has changed since it scored the pool ({', '.join(file.name for file in files)}). "
        "The predictions and figures are still those of the model as it was. Put it back, or delete the project's "
        "cache folder to follow the change. If the change alters no prediction, a sync clears this."
    ]


def _stamp(file: Path, project: Path) -> FileStamp:
    location = Location.of(file, project)
    signature = _signature(file)
    return {
        "absolute": location.absolute,
        "relative": location.relative,
        "signature": list(signature),
        "digest": _digest(file, signature),
    }


def _differs(file: Path, stamp: FileStamp) -> bool:
    signature = _signature(file)
    return list(signature) != stamp["signature"] and _digest(file, signature) != stamp["digest"]


def _signature(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=64)
def _digest(file: Path, signature: tuple[int, int, int]) -> str | None:
    """The signature is in the key, so that a page reads large weights once after each change."""
    return content_digest(file)
