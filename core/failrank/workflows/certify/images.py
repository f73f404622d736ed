"""Certifying a project's images: choosing and reading them, and storing what was found. Imports torch."""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from failrank.errors import FailrankError
from failrank.inference.indexing import Index, tensor_batches
from failrank.models.classifier import Classifier
from failrank.records import NONE_OF_THESE, Ints, Progress, is_open, no_progress
from failrank.results import Certificate, CertifyResult, SampledBound, Sampling
from failrank.state.labeled_sets import labeled_origin
from failrank.state.partial import unknown_item_error
from failrank.state.predictor import Predictor
from failrank.state.sheets import sampled_rows
from failrank.store.catalog import item_digest
from failrank.store.draft_folders import draft_folder
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.brackets import Bracket, Certifier
from failrank.workflows.certify.preconditions import versions_of
from failrank.workflows.certify.request import Certification
from failrank.workflows.certify.results import cache_certificates, certificates_folder, curve
from failrank.workflows.certify.sampling import sampled_bound

# By whether the model is small.
_DEFAULT_IMAGES = {True: 20, False: 3}
# An image's attack and its samples have random streams of their own, which are the same for every version.
_ATTACK, _SAMPLES = range(2)


def certify(predictor: Predictor, request: Certification, progress: Progress) -> CertifyResult:
    started = time.perf_counter()
    folder = predictor.folder
    numbers = versions_of(folder, request)
    (root, names, labels) = labeled_origin(folder, request.source)
    order = _order(folder, request, root, names)
    final = certificates_folder(folder) / uuid.uuid4().hex[:12]
    entries: list[Certificate] = []
    with draft_folder(final.parent) as draft:
        for number in numbers:
            classifier = predictor.of_version(number).load(progress)
            example = _read(folder, request, root, names, order, 1, classifier)[1][0]
            certifier = Certifier(classifier, example, request)
            if not entries:
                count = len(request.items) or request.n or _DEFAULT_IMAGES[certifier.is_small]
            # Each version prepares the images in its own way.
            rows, images = _read(folder, request, root, names, order, count, classifier)
            stage = f"{'Attacking' if certifier.no_proof else 'Certifying'} version {number}"
            found = _brackets(certifier, images, _randoms(request, rows, _ATTACK), partial(progress, stage))
            bounds: Sequence[SampledBound | None] = [None] * len(rows)
            if certifier.no_proof or request.asks_for_samples:
                report = partial(progress, f"Sampling random changes for version {number}")
                bounds = _bounds(found, request.sampling(), _randoms(request, rows, _SAMPLES), report)
            model = folder.versions.root(number)
            for place, (row, bracket, bound) in enumerate(zip(rows, found, bounds, strict=True), start=1):
                files = _save(draft, final, f"{place}-for{model}" if model else f"{place}", number, bracket)
                entries.append(_certificate(names[row], number, labels[row], folder.classes, bracket, bound, files))
        draft.rename(final)
    result: CertifyResult = {
        "source": request.source,
        "norm": request.norm,
        "epsilon": request.epsilon,
        "noise": request.noise,
        "confidence": request.confidence,
        "sampling": request.sampling() if any(entry["sampled"] for entry in entries) else None,
        "images": entries,
        "curves": [curve(number, [entry for entry in entries if entry["version"] == number]) for number in numbers],
        "seconds": round(time.perf_counter() - started, 1),
    }
    cache_certificates(folder, final, result)
    return result


def _randoms(request: Certification, rows: list[int], stream: int) -> list[np.random.Generator]:
    return [np.random.default_rng([request.seed, row, stream]) for row in rows]


def _brackets(
    certifier: Certifier, images: Tensor, randoms: list[np.random.Generator], report: Callable[[int, int], None]
) -> list[Bracket]:
    found: list[Bracket] = []
    for start in range(0, len(images), certifier.step):
        report(start, len(images))
        found += certifier.brackets(images[start : start + certifier.step], randoms[start : start + certifier.step])
    report(len(images), len(images))
    return found


def _bounds(
    found: list[Bracket], sampling: Sampling, randoms: list[np.random.Generator], report: Callable[[int, int], None]
) -> list[SampledBound]:
    bounds: list[SampledBound] = []

    def on_done(done: int) -> None:
        report(len(bounds) * sampling["samples"] + done, len(found) * sampling["samples"])

    on_done(0)
    for bracket, random in zip(found, randoms, strict=True):
        bounds.append(sampled_bound(bracket.target, sampling, random, on_done))
    return bounds


def _order(folder: ProjectFolder, request: Certification, root: Path, names: list[str]) -> Ints:
    in_pool = request.source == "pool"
    if not request.items:
        random = np.random.default_rng(request.seed)
        if not in_pool:
            return random.permutation(len(names))
        rows = random.permutation(np.flatnonzero(folder.usable()))
        answers = folder.label_log().answers()
        # A certificate tells the prediction, so open audit images come last.
        return rows[np.argsort((sampled_rows(folder, answers) & is_open(answers.codes))[rows], kind="stable")]
    row_of = folder.row_of if in_pool else {name: row for row, name in enumerate(names)}
    for item in request.items:
        if item not in row_of:
            raise (
                unknown_item_error(folder, item)
                if in_pool
                else FailrankError(f"has no image named {item!r}", path=root)
            )
    return np.array([row_of[item] for item in request.items])


def _read(
    folder: ProjectFolder,
    request: Certification,
    root: Path,
    names: list[str],
    order: Ints,
    count: int,
    classifier: Classifier,
) -> tuple[list[int], Tensor]:
    """The first `count` that can be read, unrounded, as the model gets them."""
    index = Index()
    row_of = {names[row]: row for row in order[: 2 * count + 100].tolist()}
    parts: list[Tensor] = []
    with closing(
        tensor_batches(root, list(row_of), [classifier], index, "", no_progress, folder.settings.pixel_ranges)
    ) as batches:
        for _, (images,) in batches:
            parts.append(images)
            if len(index.names) >= count:
                break
    if not parts or (request.items and index.unreadable):
        name, reason = next(iter(index.unreadable.items()), ("", "has no image"))
        raise FailrankError(reason, path=root / name)
    rows = [row_of[name] for name in index.names[:count]]
    for row, digest in zip(rows, index.digests, strict=False):
        if request.source == "pool" and digest != item_digest(folder, row):
            raise FailrankError("the file has changed; run `failrank sync`", path=root / names[row])
    return rows, torch.cat(parts)[:count].clamp(0, 1).contiguous()


def _save(draft: Path, final: Path, name: str, version: int, bracket: Bracket) -> tuple[str, str | None]:
    """Both are saved as arrays, since most attacks are finer than an image file's levels."""

    def saved(file: str, values: Tensor) -> str:
        np.save(draft / file, values.numpy())
        return str(final / file)

    attack = bracket.attack
    return saved(f"{name}.npy", bracket.target.image), saved(f"{name}-v{version}.npy", attack.point) if attack else None


def _certificate(
    item: str,
    version: int,
    label: int,
    classes: Sequence[str],
    bracket: Bracket,
    sampled: SampledBound | None,
    files: tuple[str, str | None],
) -> Certificate:
    predicted = bracket.target.predicted
    attack = bracket.attack
    return {
        "item": item,
        "version": version,
        "label": classes[label] if label >= 0 else None,
        "right": bool(label == predicted) if label >= 0 or label == NONE_OF_THESE else None,
        "predicted": classes[predicted],
        "attacked": classes[attack.gives] if attack else None,
        "radius": bracket.radius,
        "no_proof": bracket.no_proof,
        "attack": attack.distance if attack else None,
        "search": bracket.search,
        "searched_up_to": None if attack else bracket.target.reach,
        "verdict": bracket.verdict,
        "noise_level": bracket.noise_level,
        "sampled": sampled,
        "input": files[0],
        "counterexample": files[1],
    }
