"""One pass over the images: each is decoded once, for the model and the encoder alike."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.files import content_digest
from failrank.images.decode import UnreadableImage, read_image
from failrank.records import Floats, Progress
from failrank.store.journal import Journal

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder

_BATCH = 32
_DECODING_THREADS = 4
_SAMPLE = 9
_HASHED_AT_ONCE = 256
_STAGE = "Indexing images"


@dataclass
class Index:
    """Arrays have one row for each of `names`: the readable images, in order."""

    names: list[str] = field(default_factory=list)
    digests: list[str | None] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    probs: Floats | None = None
    embeddings: Floats | None = None


def sample_images(root: Path, names: Sequence[str]) -> list[Image.Image]:
    """A few readable images from across the pool, to choose input sizes and to try a model on."""
    images: list[Image.Image] = []
    failure = None
    for position in np.random.default_rng(0).permutation(len(names)):
        try:
            images.append(read_image(root / names[position]))
        except UnreadableImage as error:
            failure = error
        if len(images) == _SAMPLE:
            break
    if not images:
        raise FailrankError(f"{root}: none of its images can be read ({failure})")
    return images


def file_digests(root: Path, names: Sequence[str], progress: Progress) -> dict[str, str]:
    """Of the files that can be read."""
    digests: dict[str, str] = {}
    with ThreadPoolExecutor(_DECODING_THREADS) as threads:
        for start in range(0, len(names), _HASHED_AT_ONCE):
            progress("Comparing the files", start, len(names))
            chunk = names[start : start + _HASHED_AT_ONCE]
            found = threads.map(content_digest, (root / name for name in chunk))
            digests |= {name: digest for name, digest in zip(chunk, found, strict=True) if digest and _is_unicode(name)}
    progress("Comparing the files", len(names), len(names))
    return digests


def unreadable_among(root: Path, names: Sequence[str], progress: Progress) -> dict[str, str]:
    """With the reason for each. No network is needed."""
    index = Index()
    list(tensor_batches(root, names, [], index, _STAGE, progress))
    return index.unreadable


def index_images(
    root: Path,
    names: Sequence[str],
    classifier: "Classifier | None",
    encoder: "Encoder | None",
    keep_features: bool,
    journal_folder: Path,
    progress: Progress,
    cluster: str | None = None,
) -> Index:
    """The embeddings are the encoder's, or with `keep_features` the classifier's own.

    What an earlier run left in `journal_folder` is not computed again. The caller deletes it once all is stored.
    """
    index, networks = Index(), [network for network in (classifier, encoder) if network is not None]
    if not networks:
        list(tensor_batches(root, names, [], index, _STAGE, progress))
        return index

    def outputs(inputs: list[Any]) -> dict[str, tuple[str, Floats]]:
        arrays = {}
        if classifier is not None:
            probs, features = classifier.predict(inputs[0])
            arrays["probs"] = (classifier.name, probs)
            if keep_features:
                arrays["embeddings"] = (classifier.name, features)
        if encoder is not None:
            arrays["embeddings"] = (encoder.name, encoder.embed(inputs[-1]))
        return arrays

    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8))
    witness = outputs([network.prepare(picture)[None].repeat(2, 1, 1, 1) for network in networks])
    # In logs, or a model that is sure of the picture would look like any other that is.
    parts = [np.log(array[0] + 1e-30) if kind == "probs" else array[0] for kind, (_, array) in witness.items()]
    journal = Journal(journal_folder, np.concatenate(parts))
    digests = file_digests(root, names, progress) if journal.outputs else {}
    digests = {name: digest for name, digest in digests.items() if digest in journal.outputs}
    left = [name for name in names if name not in digests]
    for batch, inputs in tensor_batches(root, left, networks, index, _STAGE, progress):
        own = [digest or name for name, digest in zip(batch, index.digests[-len(batch) :], strict=True)]
        digests |= zip(batch, own, strict=True)
        journal.add(own, {kind: _finite(array, by, batch) for kind, (by, array) in outputs(inputs).items()})
    index.names = [name for name in names if name in digests]
    in_order = [digests[name] for name in index.names]
    index.digests = list(in_order)
    for kind in witness if in_order else ():
        setattr(index, kind, journal.column(kind, in_order))
    return index


def tensor_batches(
    root: Path, names: Sequence[str], networks: list[Any], index: Index, stage: str, progress: Progress
) -> Generator[tuple[list[str], list[Any]], None, None]:
    """Readable names with one input tensor per network. Notes each file in `index` as it goes."""

    def load(name: str) -> tuple[str | None, list[Any]] | UnreadableImage:
        if not _is_unicode(name):
            return UnreadableImage(root / name, "its name is not valid Unicode; rename it")
        try:
            # With no network to feed, a reduced decode is enough to prove the file sound.
            image = read_image(root / name, at_least=None if networks else 64)
            return content_digest(root / name), [network.prepare(image) for network in networks]
        except UnreadableImage as error:
            return error

    with ThreadPoolExecutor(_DECODING_THREADS) as threads:
        for start in range(0, len(names), _BATCH):
            progress(stage, start, len(names))
            chunk = names[start : start + _BATCH]
            readable = {}
            for name, loaded in zip(chunk, threads.map(load, chunk), strict=True):
                if isinstance(loaded, UnreadableImage):
                    index.unreadable[name] = loaded.reason
                else:
                    index.names.append(name)
                    index.digests.append(loaded[0])
                    readable[name] = loaded[1]
            if readable and networks:
                import torch

                yield list(readable), [torch.stack(column) for column in zip(*readable.values(), strict=True)]
    progress(stage, len(names), len(names))


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def _finite(values: Floats, network: str, names: list[str]) -> Floats:
    if len(values) != len(names):
        raise FailrankError(f"{network}: returned {len(values)} rows for {len(names)} images")
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise FailrankError(f"{network}: returned NaN or infinity for {names[wrong[0]]}")
    return values
