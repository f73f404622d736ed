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

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder

_BATCH = 32
_DECODING_THREADS = 4
_SAMPLE = 9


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


def index_images(
    root: Path,
    names: Sequence[str],
    classifier: "Classifier | None",
    encoder: "Encoder | None",
    keep_features: bool,
    progress: Progress,
) -> Index:
    """The embeddings are the encoder's, or with `keep_features` the classifier's own."""
    index = Index()
    probs: list[Floats] = []
    embeddings: list[Floats] = []
    networks = [network for network in (classifier, encoder) if network is not None]
    for batch, inputs in tensor_batches(root, names, networks, index, "Indexing images", progress):
        if classifier is not None:
            batch_probs, features = classifier.predict(inputs[0])
            probs.append(_finite(batch_probs, classifier.name, batch))
            if keep_features:
                embeddings.append(_finite(features, classifier.name, batch))
        if encoder is not None:
            embeddings.append(_finite(encoder.embed(inputs[-1]), encoder.name, batch))
    index.probs = np.concatenate(probs) if probs else None
    index.embeddings = np.concatenate(embeddings) if embeddings else None
    return index


def tensor_batches(
    root: Path, names: Sequence[str], networks: list[Any], index: Index, stage: str, progress: Progress
) -> Generator[tuple[list[str], list[Any]], None, None]:
    """Readable names with one input tensor per network. Notes each file in `index` as it goes."""

    def load(name: str) -> tuple[str | None, list[Any]] | UnreadableImage:
        try:
            name.encode()
            # With no network to feed, a reduced decode is enough to prove the file sound.
            image = read_image(root / name, at_least=None if networks else 64)
            return content_digest(root / name), [network.prepare(image) for network in networks]
        except UnicodeEncodeError:
            return UnreadableImage(root / name, "its name is not valid Unicode; rename it")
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


def _finite(values: Floats, network: str, names: list[str]) -> Floats:
    if len(values) != len(names):
        raise FailrankError(f"{network}: returned {len(values)} rows for {len(names)} images")
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise FailrankError(f"{network}: returned NaN or infinity for {names[wrong[0]]}")
    return values
