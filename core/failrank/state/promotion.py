"""Choosing the model version that the project ranks by. Labels are never touched."""

import numpy as np

from failrank.errors import FailrankError
from failrank.records import WITH_LABEL, Floats, Ints, Progress, log_note
from failrank.state.in_sync import pool_lock
from failrank.state.model_files import changed_model_warnings
from failrank.state.predictor import Predictor, predictor_of
from failrank.state.signals import get_ready_to_rank
from failrank.store.folder import ProjectFolder


def promote(predictor: Predictor, progress: Progress) -> None:
    busy = f"`embed`, a sync or another promotion is running; promote {predictor.name} once that is done"
    with pool_lock(predictor.folder, busy):
        folder = ProjectFolder(predictor.folder.path)  # A sync may have ended since the project was opened.
        predictor = predictor.in_folder(folder)
        if not is_scored(predictor):
            store_scores(predictor, progress)
        get_ready_to_rank(folder, progress, predictor.version)
        if (promoted := folder.versions.promotions())[-1] != predictor.version:
            folder.versions.set_promotions([*promoted, predictor.version])
    for warning in changed_model_warnings(folder):
        log_note(warning)


def is_scored(predictor: Predictor) -> bool:
    """Scores for a smaller pool count, as the rest are computed when they are asked for."""
    stored = predictor.folder.versions.arrays(predictor.version)
    return predictor.is_original or (stored.leading_rows("probs") is not None and not predictor.is_outgrown)


def scored_parent(predictor: Predictor) -> Predictor:
    """The version whose predictions stand for the images that this one was trained on."""
    parent = predictor.of_version(predictor.folder.versions.record(predictor.version)["parent"])
    return parent if is_scored(parent) else predictor.of_version(0)


def version_to_roll_back_to(folder: ProjectFolder) -> int | None:
    earlier = _earlier_promotions(folder)
    return earlier[-1] if earlier else None


def roll_back(folder: ProjectFolder) -> int:
    """Return to the version that was in use before this one, and give its number."""
    if not (earlier := _earlier_promotions(folder)):
        raise FailrankError("has no promotion to roll back", path=folder.path)
    folder.versions.set_promotions(earlier)
    return earlier[-1]


def unmemorised(probs: Floats, earlier: Floats, use: Ints) -> Floats:
    """An image that a model was trained on keeps the prediction that it had before.

    A learned answer would teach the ranker that the model never fails, and hide the failures that were found.
    """
    return np.where((use == WITH_LABEL)[:, None], earlier, probs).astype(np.float32)


def _earlier_promotions(folder: ProjectFolder) -> list[int]:
    return [number for number in folder.versions.promotions()[:-1] if is_scored(predictor_of(folder, number))]


def store_scores(predictor: Predictor, progress: Progress) -> None:
    versions = predictor.folder.versions
    use = versions.array(predictor.version, "use")
    probs = predictor.score_pool(progress)
    earlier = scored_parent(predictor).probabilities(progress)
    versions.arrays(predictor.version).put("probs", unmemorised(probs, earlier, use))
