"""A sample of the training set, embedded as the pool is, and how each prediction fits it."""

import hashlib
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import BadZipFile

import numpy as np

from failrank.errors import FailrankError
from failrank.files import atomic_write, content_digest
from failrank.inference.networks import Networks
from failrank.ranking.selector import LARGE_POOL
from failrank.ranking.training_fit import training_fit
from failrank.records import Floats, Ints, Progress, by_chunks, log_note
from failrank.state.derived import load_encoder
from failrank.state.labeled_sets import read_class_ids
from failrank.state.predictor import Predictor
from failrank.store.folder import ProjectFolder
from failrank.store.journal import NO_DIGESTS

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder

_MAX_IMAGES = 500
_MIN_IMAGES = 30
_FEW = 5
_FEWEST = 2  # One image says too little of its class.
_STAGE = "Embedding a sample of the training set"


class _Sample(NamedTuple):
    embeddings: Floats
    classes: Ints  # their ids, so that it outlasts a change of classes
    digest: str  # of the files that were chosen


def balanced_sample(classes: Ints, pool_size: int) -> Ints:
    """Choose rows with as many of each class: in all a tenth of the pool's size, but five a class if they fit.

    Where even two of each are too many, the largest classes get two and the others none.
    """
    present = len(np.unique(classes))
    limit = int(np.clip(pool_size // 2, _MIN_IMAGES, _MAX_IMAGES))
    each = max(min(max(pool_size // 10 // present, _FEW), limit // present), _FEWEST)
    order = np.random.default_rng(0).permutation(len(classes))
    order = order[np.lexsort((classes[order], -np.bincount(classes)[classes[order]]))]
    groups = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    return np.sort(np.concatenate([rows[:each] for rows in groups[: limit // each]]))


def embed_training_sample(
    predictor: Predictor, progress: Progress, loaded: "tuple[Classifier | None, Encoder | None] | None" = None
) -> None:
    """Bring the cached sample up to date. It is an aid to ranking, so a failure is only noted.

    `loaded` holds the original model and the encoder, if the caller has them.
    """
    folder = predictor.folder
    root = folder.training_root()
    if (path := _path(folder)) is None or root is None or not root.is_dir():
        return
    try:
        progress(_STAGE, 0, 0)
        names, classes = read_class_ids(root, folder.class_list)
        # Rounded down to a power of two, so that a growing pool seldom needs a new sample.
        rows = balanced_sample(classes, 2 ** (len(folder.names) + folder.waiting).bit_length() // 2)
        chosen = {names[row]: int(classes[row]) for row in rows}
        digest = _digest([chosen, [content_digest(root / name) for name in chosen], folder.settings.pixel_ranges])
        if (stored := _read(folder)) is not None and stored.digest == digest:
            return
        embeddings, readable = embed_images(
            _networks(predictor, loaded, progress), root, list(chosen), _STAGE, progress
        )
        sample = _Sample(embeddings, np.array([chosen[name] for name in readable]), digest)
        if (probs := predictor.of_version(folder.versions.current()).on_disk()) is not None:
            _fit(folder, sample, probs, progress)  # First, or an open page would compute it too.
        with atomic_write(path) as stream:
            np.savez(stream, **sample._asdict())
    except FailrankError as error:
        log_note(f"The queue cannot draw on the training set. {error}")


def stored_training_fit(folder: ProjectFolder, probs: Floats, progress: Progress) -> Floats | None:
    """It is None unless a sample is cached. No network runs here."""
    return None if (sample := _read(folder)) is None else _fit(folder, sample, probs, progress)


def sample_stamp(folder: ProjectFolder) -> tuple[Path, int] | None:
    """It changes with the cached sample, and is None while there is none."""
    try:
        return (path, path.stat().st_mtime_ns) if (path := _path(folder)) else None
    except OSError:
        return None


def _path(folder: ProjectFolder) -> Path | None:
    """Not a .npy file, since those that are shorter than the pool get deleted when it grows."""
    settings = folder.settings
    if settings.train is None or settings.context not in ("encoder", "model"):
        return None
    key = _digest([settings.train.absolute, settings.context, settings.encoder, settings.encoder_side])
    return folder.cache.path(f"training-sample-{key}").with_suffix(".npz")


def _read(folder: ProjectFolder) -> _Sample | None:
    if (path := _path(folder)) is None:
        return None
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            return _Sample(arrays["embeddings"], arrays["classes"], str(arrays["digest"]))
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _networks(
    predictor: Predictor, loaded: "tuple[Classifier | None, Encoder | None] | None", progress: Progress
) -> Networks:
    ranges = predictor.folder.settings.pixel_ranges
    if predictor.folder.settings.context == "model":
        return Networks(loaded[0] if loaded else predictor.of_version(0).load(progress), None, True, ranges)
    return Networks(None, loaded[1] if loaded else load_encoder(predictor.folder, progress), False, ranges)


def embed_images(
    networks: Networks, root: Path, names: list[str], stage: str, progress: Progress
) -> tuple[Floats, list[str]]:
    """Return the embeddings of the images that can be read, and their names."""
    readable: list[str] = []
    parts = []
    with closing(networks.run(root, names, NO_DIGESTS)) as batches:
        done = 0
        progress(stage, done, len(names))
        for batch in batches:
            if batch.fresh:
                readable += batch.fresh
                parts.append(batch.outputs["embeddings"])
            done += batch.count
            progress(stage, done, len(names))
    if not readable:
        raise FailrankError("none of the sampled images can be read", path=root)
    return np.concatenate(parts), readable


def _fit(folder: ProjectFolder, sample: _Sample, probs: Floats, progress: Progress) -> Floats | None:
    """A large pool's is cached, as it takes a pass over the embeddings."""
    embeddings = folder.home_of("embeddings").get("embeddings")
    if embeddings is None or embeddings.shape[1] != sample.embeddings.shape[1]:
        return None
    codes = folder.class_list.codes_of(sample.classes.tolist())
    sample = sample._replace(embeddings=sample.embeddings[codes >= 0], classes=codes[codes >= 0].astype(np.int64))
    is_large = len(probs) > LARGE_POOL
    witnesses = (probs[:: len(probs) // 1000 + 1], sample.embeddings, sample.classes)
    name = f"training-fit-{hashlib.sha256(b''.join(part.tobytes() for part in witnesses)).hexdigest()[:8]}"
    if is_large:
        if (fit := folder.sized_cache.get(name)) is not None:
            return fit
        progress("Comparing each prediction with the training set", 0, 0)
    predicted = by_chunks(lambda rows: rows.argmax(axis=1), probs)
    fit = training_fit(embeddings, predicted, sample.embeddings, sample.classes)
    if is_large:
        folder.sized_cache.put(name, fit)
    fit.flags.writeable = False
    return fit


def _digest(values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:8]
