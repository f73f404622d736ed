"""The "unfamiliar" signal: the training set and the pool in one space, and the distances between them."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from failrank.files import atomic_write
from failrank.images.scan import list_images
from failrank.inference.networks import Networks
from failrank.obstacles import Lack, Obstacle
from failrank.ranking.unfamiliar import training_distances
from failrank.records import Floats, Progress
from failrank.state.derived import context_embeddings, load_encoder
from failrank.state.predictor import Predictor
from failrank.state.training_fit import embed_images
from failrank.store.folder import ProjectFolder

MAX_TRAINING_IMAGES = 5000


def uses_encoder(folder: ProjectFolder) -> bool:
    """If not, the space is the features of the model in use, since nothing else can embed a training image."""
    return folder.settings.context == "encoder"


def obstacle_to_embedding(predictor: Predictor) -> Obstacle | None:
    if uses_encoder(predictor.folder):
        return None
    return predictor.obstacle("run") if predictor.has_model else Obstacle(Lack.NO_EMBEDDER)


def measure_unfamiliar(predictor: Predictor, name: str, features: Callable[[], Floats], progress: Progress) -> Floats:
    """`name` changes with the training set and the space. `features` gives the model's, for the pool."""
    folder = predictor.folder
    # Not a .npy file, since those that are shorter than the pool get deleted when it grows.
    path = folder.cache.path(f"training-{name}").with_suffix(".npz")
    if (training := _read(path)) is None:
        training = _embed_training_set(predictor, progress)
        with atomic_write(path) as stream:
            np.savez(stream, embeddings=training)
    return training_distances(
        context_embeddings(folder, progress) if uses_encoder(folder) else features(), training, progress
    )


def _read(path: Path) -> Floats | None:
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as stream, np.load(stream) as arrays:
        return np.asarray(arrays["embeddings"])
    return None


def _embed_training_set(predictor: Predictor, progress: Progress) -> Floats:
    folder = predictor.folder
    root = folder.training_root()
    assert root is not None
    ranges = folder.settings.pixel_ranges
    if uses_encoder(folder):
        networks = Networks(None, load_encoder(folder, progress), False, ranges)
    else:
        networks = Networks(predictor.load(progress), None, True, ranges)
    names = sample_by_folder(list_images(root), MAX_TRAINING_IMAGES)
    return embed_images(networks, root, names, "Embedding the training set", progress)[0]


def sample_by_folder(names: list[str], limit: int) -> list[str]:
    """Draw from the classes' folders in turn, so that a small class keeps all its images."""
    drawn: Counter[str] = Counter()
    turns = {}
    for place in np.random.default_rng(0).permutation(len(names)).tolist():
        folder = names[place].partition("/")[0]
        drawn[folder] += 1
        turns[names[place]] = drawn[folder]
    return sorted(sorted(turns, key=turns.__getitem__)[:limit])
