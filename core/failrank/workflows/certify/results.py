"""Certificates without torch: whether they can be had, their curves, and the latest in the project's cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.state.cached_results import keep, kept
from failrank.state.predictor import no_model, not_in_model
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.request import Certification
from failrank.workflows.stress.obstacles import no_origin

Json = dict[str, Any]

_NAME = "certificates"
_FILES = ("input", "counterexample")


def no_certifying(folder: ProjectFolder, module: object) -> str | None:
    return not_in_model(folder, "radius") or no_model(folder, module)


def check_can_certify(folder: ProjectFolder, request: Certification, module: object) -> None:
    if reason := no_certifying(folder, module) or no_origin(folder, request.source):
        raise FailrankError(f"certifying {reason}", path=folder.path)
    versions_of(folder, request)


def versions_of(folder: ProjectFolder, request: Certification) -> list[int]:
    if request.versions == ("all",):
        return [0, *folder.versions.numbers()]
    return [folder.versions.check(number) for number in request.versions] or [folder.versions.current()]


def curve(version: int, entries: Sequence[Json]) -> Json:
    """At each ε, the share of images that are right and proved, and that of those that are right and not yet broken."""
    sound = [entry for entry in entries if entry["right"] is not False]
    attacks = [entry["attack"] for entry in sound if entry["attack"] is not None]
    epsilons = sorted({0.0, *(entry["radius"] for entry in sound), *attacks})
    return {
        "version": version,
        "epsilon": epsilons,
        "certified": [sum(entry["radius"] >= size for entry in sound) / len(entries) for size in epsilons],
        "unbroken": [(len(sound) - sum(attack <= size for attack in attacks)) / len(entries) for size in epsilons],
    }


def certificates_folder(folder: ProjectFolder) -> Path:
    return folder.cache.folder / _NAME


def cache_certificates(folder: ProjectFolder, files: Path, result: Json) -> None:
    keep(folder, _NAME, result | {"folder": files.name})


def cached_certificates(folder: ProjectFolder) -> Json | None:
    """With its files where the project is now."""
    if (result := kept(folder, _NAME)) is None:
        return None
    for entry in result["images"]:
        entry |= {
            key: entry[key] and certificates_folder(folder) / result["folder"] / Path(entry[key]).name for key in _FILES
        }
    return result
