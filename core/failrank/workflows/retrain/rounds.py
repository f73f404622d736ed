"""One round of training, in memory. Real rounds and simulated ones both run through here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.evaluation.gain import accuracy, mean_loss
from failrank.models.classifier import Classifier
from failrank.records import Curve, Progress, no_progress
from failrank.training.augment import augmented
from failrank.training.loop import batches, learning, optimise, seeded
from failrank.training.plan import Training
from failrank.workflows.retrain.data_mix import Syllabus
from failrank.workflows.retrain.trainable import Student, head_student, model_student
from failrank.workflows.retrain.training_data import Holdout, Material

_LOSS_POINTS, _HOLDOUT_POINTS = 50, 10
# How many holdout images the live curve follows, for small inputs and for large ones.
_WATCHED = {False: 1000, True: 100}


@dataclass(frozen=True)
class Trained:
    network: nn.Module  # a Classifier, or a linear head on unit-length embeddings
    training: Training
    augmentations: list[str]
    curve: Curve


def train_round(
    material: Material,
    parent: Classifier | None,
    syllabus: Syllabus,
    training: Training,
    classes: int,
    progress: Progress,
    watch: Callable[[Curve], None] | None = None,
) -> Trained:
    """`parent` is left as it is. With `watch`, the curve follows the holdout too, which changes no weight."""
    watched = _sample_of(material.holdout, _WATCHED[material.large_inputs]) if watch else None
    try:
        with seeded(training.seed):
            if parent is None:
                student = head_student(material, syllabus.lessons, classes)
            else:
                student = model_student(material, parent, syllabus.lessons, watched, training, progress)
            training = training.as_run(syllabus.steps, syllabus.batch, training.learning_rate or student.rate)
            curve = _study(material, student, syllabus, training, classes, progress, watch)
            return Trained(student.finished(), training, list(student.changes), curve)
    except (FailrankError, OSError):
        raise
    except Exception as error:  # The user's model is running, and can raise anything.
        raise FailrankError(f"{parent.name if parent else 'The head'}: cannot be trained: {cause_of(error)}") from error


def _study(
    material: Material,
    student: Student,
    syllabus: Syllabus,
    training: Training,
    classes: int,
    progress: Progress,
    watch: Callable[[Curve], None] | None,
) -> Curve:
    network, steps, changes = student.network, syllabus.steps, list(student.changes.values())
    feed = batches(student.lessons, syllabus.batch, classes, training.seed)
    changed = ((augmented(inputs, changes), targets) for inputs, targets in feed)
    curve: Curve = [{"step": 0, **_look(material, student)}] if student.watched else []
    recent: list[float] = []
    progress("Training", 0, steps)
    with learning(network, training.mode, syllabus.batch) as resized:
        run = optimise(network, student.parameters, changed, steps, training.learning_rate or student.rate, resized)
        for step, loss in enumerate(run, start=1):
            recent.append(loss)
            progress("Training", step, steps)
            if _is_due(step, steps, _LOSS_POINTS):
                looked = _look(material, student) if _is_due(step, steps, _HOLDOUT_POINTS) else {}
                curve.append({"step": step, "loss": float(np.mean(recent)), **looked})
                recent = []
                if watch:
                    watch(curve)
    return curve


def _is_due(step: int, steps: int, points: int) -> bool:
    return step * points // steps > (step - 1) * points // steps


def _look(material: Material, student: Student) -> dict[str, float]:
    if (watched := student.watched) is None:
        return {}
    with seeded(0):  # A model that draws numbers even now must not take them from training.
        log_probs = material.log_probs(student.network, watched.inputs, watched.rows, "", no_progress)
    right = log_probs.argmax(axis=1) == watched.truth
    return {
        "holdout_accuracy": accuracy(right, watched.weights)["accuracy"],
        "holdout_loss": mean_loss(log_probs, watched.truth, watched.weights),
    }


def _sample_of(holdout: Holdout | None, count: int) -> Holdout | None:
    if holdout is None:
        return None
    places = np.sort(np.random.default_rng(0).permutation(len(holdout.rows))[:count])
    return holdout.part(places)
