"""Embedding a project's pool again. The new context is built beside the one in use, and one transaction switches."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.indexing import index_images, sample_images
from failrank.inference.ray_connection import check_cluster, cluster_named
from failrank.neighbors import unit_length
from failrank.records import DEFAULT_ENCODER, Floats, Ints, Progress, log_note
from failrank.state.cache_growth import drop_other_contexts
from failrank.state.in_sync import check_all_there, pool_lock, unreadable_error
from failrank.state.partial import check_complete
from failrank.state.predictor import HeadPredictor, Predictor, predictor_of
from failrank.state.promotion import is_scored, store_scores
from failrank.state.signals import get_ready_to_rank
from failrank.state.training_fit import embed_training_sample
from failrank.store.catalog import item_digests, switch_context
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest.request import Embedding

if TYPE_CHECKING:
    from failrank.models.encoder import Encoder

_COMPARED = 8
# A cosine. Half precision stays above it.
_SAME_EMBEDDING = 0.995


def check_can_embed(predictor: Predictor, request: Embedding) -> None:
    request.check()
    if not (root := predictor.folder.pool_root()).is_dir():
        raise FailrankError("no such folder, and the encoder has to read the project's images", path=root)
    check_complete(predictor.folder, "embedding again")


def embed_project(path: Path, request: Embedding, progress: Progress) -> None:
    if cluster := cluster_named(request.ray):
        check_cluster(cluster)
    with pool_lock(ProjectFolder(path), "a sync, a promotion or another `embed` is running; embed once that is done"):
        folder = ProjectFolder(path)
        journal = folder.journal.with_name(f"{folder.journal.name}-embed")
        rows = np.flatnonzero(~folder.removed)
        check_all_there(folder, rows, progress)
        encoder = _chosen_encoder(folder, request, progress)
        try:
            # A size that is not on record cannot be taken for the one that was asked for.
            is_comparable = request.encoder_size is None or folder.settings.encoder_size is not None
            if is_comparable and _is_in_use(folder, encoder, rows, journal, progress):
                log_note(f"The pool is already embedded with {encoder.name} at {encoder.side} px.")
                return
            drafted = folder.with_encoder(encoder.name, encoder.side)
            drafted.cache.put("embeddings", _embeddings(folder, encoder, rows, journal, progress, cluster))
            _score_heads(folder, progress)
            embed_training_sample(predictor_of(drafted), progress, (None, encoder))
            get_ready_to_rank(drafted, progress)
            switch_context(drafted)
            shutil.rmtree(journal, ignore_errors=True)
            if (switched := ProjectFolder(path)).settings.train != drafted.settings.train:  # Attached meanwhile.
                embed_training_sample(predictor_of(switched), progress, (None, encoder))
        finally:
            drop_other_contexts(ProjectFolder(path))


def _chosen_encoder(folder: ProjectFolder, request: Embedding, progress: Progress) -> "Encoder":
    progress("Loading the encoder", 0, 0)
    from failrank.models.encoder import Encoder, chosen_encoder, stored_name

    settings = folder.settings
    name = stored_name(str(request.encoder or settings.encoder or DEFAULT_ENCODER))
    if name == settings.encoder and settings.encoder_side and request.encoder_size is None:
        return Encoder(name, settings.encoder_side, settings.side_always_holds)
    sample = sample_images(folder.pool_root(), list(folder.row_of), settings.pixel_ranges)
    return chosen_encoder(name, request.encoder_size, sample, len(folder.row_of))


def _is_in_use(folder: ProjectFolder, encoder: "Encoder", rows: Ints, journal: Path, progress: Progress) -> bool:
    """A few images tell, as the weights behind a name can change."""
    settings = folder.settings
    if encoder.name != settings.encoder or encoder.side != (settings.encoder_size or encoder.side):
        return False
    if (stored := folder.cache.get("embeddings")) is None:
        return False
    rows = rows[:: len(rows) // _COMPARED + 1]
    fresh = _embeddings(folder, encoder, rows, journal, progress)[rows]
    return fresh.shape[1] == stored.shape[1] and bool(
        (unit_length(fresh) * unit_length(stored[rows])).sum(axis=1).min() > _SAME_EMBEDDING
    )


def _embeddings(
    folder: ProjectFolder, encoder: "Encoder", rows: Ints, journal: Path, progress: Progress, cluster: str | None = None
) -> Floats:
    """Other rows hold zeros. So do those of removed images, until the sync that returns one computes it."""
    root = folder.pool_root()
    names = [folder.names[row] for row in rows]

    def report(stage: str, done: int, total: int) -> None:
        progress("Embedding images", done, total)

    index = index_images(root, names, None, encoder, False, journal, report, cluster, folder.settings.pixel_ranges)
    if index.unreadable or index.embeddings is None:
        raise unreadable_error(list(index.unreadable), root)
    digests = item_digests(folder)
    if changed := [name for name, row, new in zip(names, rows, index.digests, strict=True) if new != digests[row]]:
        raise FailrankError("changed while the pool was being embedded; run `failrank sync`", path=root / changed[0])
    if len(rows) == len(folder.names):
        return index.embeddings
    embeddings = np.zeros((len(folder.names), index.embeddings.shape[1]), np.float32)
    embeddings[rows] = index.embeddings
    return embeddings


def _score_heads(folder: ProjectFolder, progress: Progress) -> None:
    """While the embeddings that they were trained on are still there, so that each can be promoted later."""
    for number in folder.versions.numbers():
        head = predictor_of(folder, number)
        if isinstance(head, HeadPredictor) and head.scores_new_images:
            try:
                head.own_probabilities(progress) if is_scored(head) else store_scores(head, progress)
            except FailrankError as error:
                if number == folder.versions.current():
                    raise
                log_note(f"Version {number} could not be scored on the old embeddings, so cannot be promoted. {error}")
