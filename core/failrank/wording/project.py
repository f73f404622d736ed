"""Project facts in words, for the pages and the command line."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Final

from failrank.results import IndexingStatus, Status, SyncResult
from failrank.wording.common import counted, duration

_CHANGES: Final = ("added", "moved", "changed", "removed")
_INDEXING_STATES = {"running": "", "paused": "Paused: ", "interrupted": "Interrupted: ", "failed": "Failed: "}
_CONTEXTS = {
    "given": "embeddings given with the project",
    "model": "the model's own features",
    "probabilities": "the model's own probabilities",
}


def model_of(status: Status) -> str:
    name = status["model"]
    version = status["version"]
    if status["version_origin"] == "added":
        return f"{name or 'saved predictions'}, added as version {version}"
    if not status["has_predictions"]:
        return "none yet: a classifier learns from the labels"
    if version == 0:
        return name or "stored probabilities"
    return f"{name or 'a classifier on the embeddings'}, retrained as version {version}"


def first_classes(classes: Sequence[str], count: int) -> str:
    return " · ".join(classes[:count]) + (f" · and {len(classes) - count:,} more" if len(classes) > count else "")


def context_of(status: Status) -> str:
    if not (encoder := status["encoder"]):
        return _CONTEXTS[status["context"]]
    size = f" at {status['encoder_size']} px" if status["encoder_size"] else ""
    return (PurePath(encoder).name if PurePath(encoder).is_absolute() else encoder) + size


def sync_of(changes: SyncResult) -> str:
    counts = [f"{len(changes[kind]):,} {kind}" for kind in _CHANGES if changes[kind]]
    if resaved := len(changes["resaved"]):
        counts.append(f"{resaved:,} saved again with the same pixels")
    put_by = f" Labels of removed or changed images: {changes['labels_put_by']:,}. They return if the images do."
    if unproven := changes["labels_unproven"]:
        put_by += (
            f" {len(unproven):,} of them, such as that of {unproven[0]}, could not be carried over. The picture may"
            " be the same, but its old pixels were not on record to check that."
        )
    summary = f"{', '.join(counts) or 'Nothing has changed'}. The pool has {counted(changes['items'], 'image')}."
    return summary + put_by * bool(changes["labels_put_by"])


def indexing_of(indexing: IndexingStatus, brief: bool = False) -> str:
    left = indexing["seconds_left"]
    if brief:
        if indexing["error"]:
            return "Indexing failed. See the Project page."
        if indexing["state"] == "running" and indexing["done"] == indexing["total"]:
            return "Adding the last images to the queue…"
        time = f", {duration(max(left, 1))} left" if left is not None and indexing["state"] == "running" else ""
        return f"{_INDEXING_STATES[indexing['state']]}{indexing['done']:,} of {indexing['total']:,} indexed{time}"
    time = "" if left is None or indexing["error"] else f", about {duration(max(left, 1))} left"
    counts = f"{indexing['done']:,} of {indexing['total']:,} images indexed{time}"
    return f"{_INDEXING_STATES[indexing['state']]}{counts}. {indexing['ready']:,} can be labeled now."
