"""One round of training, in memory. Real rounds and simulated ones both run through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.evaluation.gain import losses
from failrank.jobs.lessons import Syllabus
from failrank.jobs.material import Holdout, Inputs, Material
from failrank.jobs.model_access import copy_of
from failrank.models.classifier import Classifier
from failrank.records import Curve, Ints, Progress, no_progress
from failrank.training import layers
from failrank.training.augment import Augmentation, augmented, tolerated
from failrank.training.loop import Lesson, batches, learning, optimise, seeded
from failrank.training.plan import Training

_LOSS_POINTS, _HOLDOUT_POINTS = 50, 10
# How many holdout images the live curve follows, for small inputs and for large ones.
_WATCHED = {False: 1000, True: 100}


@dataclass(frozen=True)
class Trained:
    network: nn.Module  # a Classifier, or a linear head on unit-length embeddings
    training: Training
    augmentations: list[str]
    curve: Curve


@dataclass(frozen=True)
class _Student:
    network: nn.Module
    parameters: list[nn.Parameter]
    lessons: list[Lesson]
    watched: Holdout | None
    rate: float
    changes: dict[str, Augmentation]
    finished: Callable[[], nn.Module]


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
                student = _head(material, syllabus.lessons, classes)
            else:
                student = _model(material, parent, syllabus.lessons, watched, training, progress)
            training = training.as_run(syllabus.steps, syllabus.batch, training.learning_rate or student.rate)
            curve = _study(material, student, syllabus, training, classes, progress, watch)
            return Trained(student.finished(), training, list(student.changes), curve)
    except (FailrankError, OSError):
        raise
    except Exception as error:  # The user's model is running, and can raise anything.
        raise FailrankError(f"{parent.name if parent else 'The head'}: cannot be trained: {cause_of(error)}") from error


def _study(
    material: Material,
    student: _Student,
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
    with learning(network, training.mode, syllabus.batch):
        run = optimise(network, student.parameters, changed, steps, training.learning_rate or student.rate)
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


def _look(material: Material, student: _Student) -> dict[str, float]:
    if (watched := student.watched) is None:
        return {}
    with seeded(0):  # A model that draws numbers even now must not take them from training.
        log_probs = material.log_probs(student.network, watched.inputs, watched.rows, "", no_progress)
    right = log_probs.argmax(axis=1) == watched.truth
    return {"holdout_accuracy": float(right.mean()), "holdout_loss": float(losses(log_probs, watched.truth).mean())}


def _sample_of(holdout: Holdout | None, count: int) -> Holdout | None:
    if holdout is None:
        return None
    places = np.sort(np.random.default_rng(0).permutation(len(holdout.rows))[:count])
    return Holdout(holdout.inputs, holdout.rows[places], holdout.truth[places])


def _model(
    material: Material,
    parent: Classifier,
    lessons: list[Lesson],
    watched: Holdout | None,
    training: Training,
    progress: Progress,
) -> _Student:
    student, from_scratch = copy_of(parent).float(), training.mode == "scratch"

    def finished() -> nn.Module:
        """In the parent's own number types, so that what is measured is what is exported."""
        result = copy_of(parent)
        result.module.load_state_dict(student.module.state_dict())
        return result

    if training.mode == "last_layer":
        layer, gives_scores = layers.last_layer(student, material.pool_inputs(material.sample[:2]))
        parameters = layers.train_only(student, list(layer.parameters()))
        if not gives_scores:
            return _Student(student, parameters, lessons, watched, layers.network_rate(parameters, False), {}, finished)

        def features(inputs: Inputs, rows: Ints) -> Inputs:
            return _kept_features(material, student, layer, inputs, rows, progress)

        # Lessons from the pool share their images.
        sources = {lesson.inputs: [each.rows for each in lessons if each.inputs == lesson.inputs] for lesson in lessons}
        kept = {inputs: features(inputs, np.unique(np.concatenate(rows))) for inputs, rows in sources.items()}
        lessons = [replace(lesson, inputs=kept[lesson.inputs]) for lesson in lessons]
        watched = watched and replace(watched, inputs=features(watched.inputs, watched.rows))
        rate = layers.linear_rate(lessons[-1].inputs(lessons[-1].rows))
        return _Student(layer, parameters, lessons, watched, rate, {}, finished)

    def predict(change: Augmentation) -> np.ndarray:
        stage = "Trying shifts and mirror images"
        return material.log_probs(
            parent, lambda rows: change(material.pool_inputs(rows)), material.sample, stage, progress
        )

    changes = tolerated(predict)
    parameters = layers.train_only(student, layers.trainable(student, material.pool_inputs(material.sample[:2])))
    if from_scratch:
        layers.reinitialise(student)
    rate = layers.network_rate(parameters, from_scratch)
    return _Student(student, parameters, lessons, watched, rate, changes, finished)


def _kept_features(
    material: Material, classifier: Classifier, layer: nn.Module, inputs: Inputs, rows: Ints, progress: Progress
) -> Inputs:
    """The layer's inputs for these sorted rows, computed once."""
    parts: list[torch.Tensor] = []
    with seeded(0), layer.register_forward_pre_hook(lambda _, given: parts.append(given[0].clone())):
        material.log_probs(classifier, inputs, rows, "Computing the last layer's inputs", progress)
    features = torch.cat(parts)
    return lambda wanted: features[np.searchsorted(rows, wanted)]


def _head(material: Material, lessons: list[Lesson], classes: int) -> _Student:
    """It trains on standardised embeddings, and takes the standardising into its weights at the end."""
    sample = material.pool_inputs(material.sample)
    centre = sample.mean(dim=0)
    spread = (sample - centre).square().mean().sqrt().clamp_min(1e-6)
    head = nn.Linear(sample.shape[1], classes)
    nn.init.zeros_(head.weight)

    def standardised(rows: Ints) -> torch.Tensor:
        return (material.pool_inputs(rows) - centre) / spread

    def finished() -> nn.Module:
        with torch.no_grad():
            head.weight.div_(spread)
            head.bias.sub_(head.weight @ centre)
        return head

    lessons = [replace(lesson, inputs=standardised) for lesson in lessons]
    rate = layers.linear_rate(standardised(material.sample))
    return _Student(head, list(head.parameters()), lessons, None, rate, {}, finished)
