"""Results that a job leaves in the project's cache, for a page or a later run."""

import json
from pathlib import Path
from typing import Any

from failrank.files import atomic_write
from failrank.store.folder import ProjectFolder


def keep(folder: ProjectFolder, name: str, result: dict[str, Any]) -> None:
    with atomic_write(_path(folder, name)) as stream:
        stream.write(json.dumps(result).encode())


def kept(folder: ProjectFolder, name: str) -> dict[str, Any] | None:
    try:
        result: dict[str, Any] = json.loads(_path(folder, name).read_bytes())
    except (OSError, ValueError):
        return None
    return result


def _path(folder: ProjectFolder, name: str) -> Path:
    return folder.cache.path(name).with_suffix(".json")
