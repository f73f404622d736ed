"""The certificates' curves, and the latest certificates in the project's cache. It does not import torch."""

from collections.abc import Sequence
from pathlib import Path

from failrank.results import CachedCertificates, Certificate, CertifiedCurve, CertifyResult
from failrank.state.cached_results import CachedResult
from failrank.store.folder import ProjectFolder

_LATEST = CachedResult[CachedCertificates]("certificates", of_classes=True)


def curve(version: int, entries: Sequence[Certificate]) -> CertifiedCurve:
    """At each ε, the share of images that are right and proved, and that of those that are right and not yet broken."""
    sound = [entry for entry in entries if entry["right"] is not False]
    attacks = [entry["attack"] for entry in sound if entry["attack"] is not None]
    radii = [entry["radius"] or 0.0 for entry in sound]  # Without a proof, only the image itself is known.
    epsilons = sorted({0.0, *radii, *attacks})
    return {
        "version": version,
        "epsilon": epsilons,
        "certified": [sum(radius >= size for radius in radii) / len(entries) for size in epsilons],
        "unbroken": [(len(sound) - sum(attack <= size for attack in attacks)) / len(entries) for size in epsilons],
    }


def certificates_folder(folder: ProjectFolder) -> Path:
    return folder.cache.folder / _LATEST.name


def cache_certificates(folder: ProjectFolder, files: Path, result: CertifyResult) -> None:
    _LATEST.put(folder, {**result, "folder": files.name})


def cached_certificates(folder: ProjectFolder) -> CachedCertificates | None:
    """Their files are named where the project is now."""
    if (result := _LATEST.get(folder)) is None:
        return None
    files = certificates_folder(folder) / result["folder"]
    result.setdefault("sampling", None)  # An earlier release's lack the newer keys.
    for entry in result["images"]:
        entry.setdefault("search", "gradients")
        entry.setdefault("no_proof", None)
        entry.setdefault("searched_up_to", None)
        entry.setdefault("sampled", None)
        entry["input"] = str(files / Path(entry["input"]).name)
        entry["counterexample"] = entry["counterexample"] and str(files / Path(entry["counterexample"]).name)
    return result
