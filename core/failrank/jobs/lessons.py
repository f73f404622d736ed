"""What one round learns from: the labels, something that keeps the old knowledge, and the ranker's soft labels."""

from dataclasses import dataclass

import numpy as np

from failrank.errors import FailrankError
from failrank.jobs.image_sets import ImageBank
from failrank.jobs.material import Material
from failrank.ranking.selector import Options, Signals
from failrank.ranking.true_class import FailRank
from failrank.records import UNANSWERED, UNUSED, WITH_LABEL, WITHOUT_LABEL, Ints, Progress, is_open, is_verdict
from failrank.training.loop import Lesson
from failrank.training.plan import Training, share_draws

# A frozen model runs once on each image, and more than this many teach its last layer little more.
_MOST_FOR_LAST_LAYER = {False: 20_000, True: 4000}


@dataclass(frozen=True)
class Syllabus:
    lessons: list[Lesson]
    steps: int
    batch: int
    use: Ints  # (N,)
    counts: dict[str, int]  # of images


def plan_lessons(material: Material, signals: Signals, codes: Ints, training: Training, progress: Progress) -> Syllabus:
    labeled: Ints = np.flatnonzero((codes >= 0) & material.usable)
    unlabeled: Ints = np.flatnonzero(is_open(codes) & material.usable)
    old: Ints = np.arange(len(material.train_classes))
    from_pool = len(labeled) + len(unlabeled) * (training.soft_labels or training.mode != "scratch")
    steps, batch = training.schedule(len(old) + from_pool, material.large_inputs)
    random = np.random.default_rng([training.seed, 1])
    frozen = training.mode == "last_layer" and material.pool is not None
    most = min(steps * batch, _MOST_FOR_LAST_LAYER[material.large_inputs]) if frozen else steps * batch

    def admitted(bank: ImageBank | None, rows: Ints, stage: str) -> tuple[Ints, int]:
        """No more are read than the round can get through."""
        return material.admit(bank, np.sort(random.permutation(rows)[:most]), stage, progress)

    # First, so that they are the same images in a round and its control.
    old, old_kept_out = admitted(material.train, old, "Reading the training set")
    wanted = unlabeled if training.soft_labels or material.train is None else unlabeled[:0]
    unlabeled, unlabeled_kept_out = admitted(material.pool, wanted, "Reading the pool")
    labeled, labels_kept_out = material.admit(material.pool, labeled, "Reading the labeled images", progress)
    if material.train and len(old) == 0:
        raise FailrankError(f"{material.train.root}: has no image that can be read and is not also in the holdout")
    if len(labeled) + len(old) + len(unlabeled) == 0:
        raise FailrankError("nothing is left to train on: every image is a bad one, in no class, or in the holdout")

    soft = len(unlabeled) if training.soft_labels else 0
    replayed = len(old) if material.train else len(unlabeled)
    to_labels, to_replay, to_soft = share_draws(training.mode, steps * batch, len(labeled), replayed, soft)
    lessons = [Lesson(material.pool_inputs, labeled, codes[labeled], to_labels)]
    if material.train:
        lessons.append(Lesson(material.train.inputs, old, material.train_classes[old], to_replay))
    else:
        lessons.append(Lesson(material.pool_inputs, unlabeled, signals.probs[unlabeled], to_replay))
    if soft:
        progress("Making soft labels", 0, 0)
        beliefs = FailRank(signals, Options()).beliefs(np.where(is_verdict(codes), codes, UNANSWERED))
        lessons.append(Lesson(material.pool_inputs, unlabeled, beliefs[unlabeled], to_soft))

    use = np.full(len(codes), UNUSED, dtype=np.int8)
    use[labeled], use[unlabeled] = WITH_LABEL, WITHOUT_LABEL
    counts = {
        "labels": len(labeled),
        "replayed": len(old),
        "distilled": 0 if material.train else replayed,
        "soft": soft,
        "kept_out_labels": labels_kept_out,
        "kept_out_pool": unlabeled_kept_out,
        "kept_out_training": old_kept_out,
    }
    return Syllabus([lesson for lesson in lessons if lesson.draws], steps, batch, use, counts)
