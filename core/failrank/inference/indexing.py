"""One pass over the images: each is decoded once, for the model and the encoder alike."""

import hashlib
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.files import content_digest
from failrank.images.decode import UnreadableImage, read_image
from failrank.images.scale import PixelRanges
from failrank.inference.cluster import run_on_cluster
from failrank.inference.feeding import Batch, input_batches, reading_threads
from failrank.inference.loading import is_unicode
from failrank.inference.networks import Networks
from failrank.records import Floats, Progress
from failrank.store.journal import NO_DIGESTS, Digests, Journal

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder

_SAMPLE = 9
_HASHED_AT_ONCE = 256
_MOVED_AT_ONCE = 4096
_STAGE = "Indexing images"
_PICTURE_DIGEST = "S33"


@dataclass
class Index:
    """Arrays have one row for each of `names`: the readable images, in order."""

    names: list[str] = field(default_factory=list)
    digests: list[str | None] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    probs: Floats | None = None
    embeddings: Floats | None = None
    pictures: dict[str, str] = field(default_factory=dict)  # their digests by name, from `index_images`


def sample_images(root: Path, names: Sequence[str], ranges: PixelRanges) -> list[Image.Image]:
    """A few readable images from across the pool, to choose input sizes and to try a model on."""
    images: list[Image.Image] = []
    failure = None
    for position in np.random.default_rng(0).permutation(len(names)):
        try:
            images.append(read_image(root / names[position], ranges=ranges))
        except UnreadableImage as error:
            failure = f"{names[position]}: {error.reason}"
        if len(images) == _SAMPLE:
            break
    if not images:
        raise FailrankError(f"none of its images can be read ({failure})", path=root)
    return images


def file_digests(root: Path, names: Sequence[str], progress: Progress) -> dict[str, str]:
    """Of the files that can be read."""
    digests: dict[str, str] = {}
    with ThreadPoolExecutor(reading_threads()) as threads:
        for start in range(0, len(names), _HASHED_AT_ONCE):
            progress("Comparing the files", start, len(names))
            chunk = names[start : start + _HASHED_AT_ONCE]
            found = threads.map(content_digest, (root / name for name in chunk))
            digests |= {name: digest for name, digest in zip(chunk, found, strict=True) if digest and is_unicode(name)}
    progress("Comparing the files", len(names), len(names))
    return digests


def unreadable_among(root: Path, names: Sequence[str], ranges: PixelRanges, progress: Progress) -> dict[str, str]:
    """With the reason for each. No network is needed."""
    index = Index()
    list(tensor_batches(root, names, [], index, _STAGE, progress, ranges))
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
    ranges: PixelRanges = None,
) -> Index:
    """The embeddings are the encoder's, or with `keep_features` the classifier's own.

    What an earlier run left in `journal_folder` is not computed again. The caller deletes it once all is stored.
    `cluster` is the address of a Ray cluster to do the work.
    """
    index = Index()
    if classifier is None and encoder is None:
        list(tensor_batches(root, names, [], index, _STAGE, progress, ranges, digest_pictures=True))
        return index
    networks = Networks(classifier, encoder, keep_features, ranges)
    reference_outputs = networks.reference_outputs
    rows = _Rows(names, {kind: len(values) for kind, values in reference_outputs.items()})
    # What was computed on another scale is of no use either.
    scale = hashlib.sha256(ascii(sorted(ranges.items())).encode()).digest() if ranges else b""
    witness = np.concatenate([*reference_outputs.values(), np.array(list(scale), np.float32)])
    with closing(Journal(journal_folder, witness)) as journal:

        def compute(wanted: Sequence[str], known: Digests) -> None:
            if cluster is None:
                batches = networks.run(root, wanted, known)
            else:
                batches = run_on_cluster(cluster, networks, root, wanted, known)
            done = len(names) - len(wanted)
            progress(_STAGE, done, len(names))
            with closing(batches):
                for batch in batches:
                    pictures = np.array(batch.pictures, _PICTURE_DIGEST)
                    journal.add(list(batch.fresh.values()), {**batch.outputs, "pictures": pictures})
                    rows.add(batch)
                    done += batch.count
                    progress(_STAGE, done, len(names))

        compute(names, journal.digests)
        if lost := rows.recall(journal):
            compute(lost, NO_DIGESTS)
    return rows.index()


def tensor_batches(
    root: Path,
    names: Sequence[str],
    networks: list[Any],
    index: Index,
    stage: str,
    progress: Progress,
    ranges: PixelRanges = None,
    digest_pictures: bool = False,
) -> Generator[tuple[list[str], list[Any]], None, None]:
    """Readable names with one input tensor per network. Notes each file in `index` as it goes."""
    done = 0
    progress(stage, done, len(names))
    with closing(input_batches(root, names, networks, digest_pictures=digest_pictures, ranges=ranges)) as batches:
        for batch, inputs in batches:
            index.names += batch.fresh
            index.digests += batch.fresh.values()
            index.unreadable |= batch.unreadable
            if digest_pictures:
                index.pictures.update(zip(batch.fresh, batch.pictures, strict=True))
            if inputs:
                yield list(batch.fresh), inputs
            done += batch.count
            progress(stage, done, len(names))


class _Rows:
    """Results arrive in any order, and go straight to their place: memory holds each array once."""

    def __init__(self, names: Sequence[str], widths: dict[str, int]) -> None:
        self._names = names
        self._row_of = {name: row for row, name in enumerate(names)}
        self._digests: list[str | None] = [None] * len(names)
        self._arrays = {kind: np.empty((len(names), width), np.float32) for kind, width in widths.items()}
        self._pictures = np.zeros(len(names), _PICTURE_DIGEST)
        self._in_journal = np.zeros(len(names), bool)
        self._unreadable: dict[int, str] = {}

    def add(self, batch: Batch) -> None:
        for name, digest in (batch.fresh | batch.known).items():
            self._digests[self._row_of[name]] = digest
        self._in_journal[[self._row_of[name] for name in batch.known]] = True
        fresh = [self._row_of[name] for name in batch.fresh]
        self._pictures[fresh] = batch.pictures
        for kind, values in batch.outputs.items():
            self._arrays[kind][fresh] = values
        for name, reason in batch.unreadable.items():
            self._digests[self._row_of[name]] = None
            self._unreadable[self._row_of[name]] = reason

    def recall(self, journal: Journal) -> list[str]:
        """Fill in what an earlier run computed. Returns the names whose entries turn out to be damaged."""
        rows = np.flatnonzero(self._in_journal)
        digests = np.array([self._digests[row] for row in rows], NO_DIGESTS.dtype)
        lost = journal.fill({**self._arrays, "pictures": self._pictures}, rows, digests)
        return [self._names[row] for row in lost]

    def index(self) -> Index:
        kept = [row for row, digest in enumerate(self._digests) if digest]
        unreadable = {self._names[row]: reason for row, reason in sorted(self._unreadable.items())}
        index = Index([self._names[row] for row in kept], [self._digests[row] for row in kept], unreadable)
        index.pictures = {self._names[row]: self._pictures[row].decode() for row in kept}
        for kind, array in self._arrays.items() if kept else ():
            for start in range(0, len(kept) if len(kept) < len(array) else 0, _MOVED_AT_ONCE):
                rows = kept[start : start + _MOVED_AT_ONCE]
                array[start : start + len(rows)] = array[rows]
            setattr(index, kind, array[: len(kept)])
        return index
