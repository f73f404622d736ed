"""What a round trains: a copy of the model, its last layer on kept features, or a new head."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from failrank.models.classifier import Classifier, copy_of
from failrank.records import Ints, Progress
from failrank.training import layers
from failrank.training.augment import Augmentation, tolerated
from failrank.training.loop import Lesson, seeded
from failrank.training.plan import Training
from failrank.workflows.retrain.training_data import Holdout, Inputs, Material


@dataclass(frozen=True)
class Student:
    network: nn.Module
    parameters: list[nn.Parameter]
    lessons: list[Lesson]
    watched: Holdout | None
    rate: float
    changes: dict[str, Augmentation]
    finished: Callable[[], nn.Module]


def model_student(
    material: Material,
    parent: Classifier,
    lessons: list[Lesson],
    watched: Holdout | None,
    training: Training,
    progress: Progress,
) -> Student:
    student, from_scratch = layers.in_full_precision(parent), training.mode == "scratch"

    def finished() -> nn.Module:
        """In the parent's own number types, so that what is measured is what is exported."""
        result = copy_of(parent)
        result.module.load_state_dict(student.module.state_dict())
        return result

    if training.mode == "last_layer":
        layer, gives_scores = layers.last_layer(student, material.pool_inputs(material.sample[:2]))
        parameters = layers.train_only(student, list(layer.parameters()))
        if not gives_scores:
            return Student(student, parameters, lessons, watched, layers.network_rate(parameters, False), {}, finished)

        def features(inputs: Inputs, rows: Ints) -> Inputs:
            return _kept_features(material, student, layer, inputs, rows, progress)

        # Lessons from the pool share their images.
        sources = {lesson.inputs: [each.rows for each in lessons if each.inputs == lesson.inputs] for lesson in lessons}
        kept = {inputs: features(inputs, np.unique(np.concatenate(rows))) for inputs, rows in sources.items()}
        lessons = [replace(lesson, inputs=kept[lesson.inputs]) for lesson in lessons]
        watched = watched and replace(watched, inputs=features(watched.inputs, watched.rows))
        rate = layers.linear_rate(lessons[-1].inputs(lessons[-1].rows))
        return Student(layer, parameters, lessons, watched, rate, {}, finished)

    def predict(change: Augmentation) -> np.ndarray:
        stage = "Trying shifts and mirror images"
        return material.log_probs(
            parent, lambda rows: change(material.pool_inputs(rows)), material.sample, stage, progress
        )

    changes = tolerated(predict) if training.augment else {}
    parameters = layers.train_only(student, layers.trainable(student, material.pool_inputs(material.sample[:2])))
    if from_scratch:
        layers.reinitialise(student)
    rate = layers.network_rate(parameters, from_scratch)
    return Student(student, parameters, lessons, watched, rate, changes, finished)


def _kept_features(
    material: Material, classifier: Classifier, layer: nn.Module, inputs: Inputs, rows: Ints, progress: Progress
) -> Inputs:
    """The layer's inputs for these sorted rows, computed once."""
    parts: list[torch.Tensor] = []

    def with_features(batch: torch.Tensor) -> list[torch.Tensor]:
        calls: list[torch.Tensor] = []
        with layer.register_forward_pre_hook(lambda _, given: calls.append(given[0].to("cpu", copy=True))):
            return [classifier(batch), *calls]

    def keeping_features(images: torch.Tensor) -> torch.Tensor:
        logits, features = classifier.rows(with_features, images, mixed=False)
        parts.append(features)
        return logits

    with seeded(0):
        material.log_probs(keeping_features, inputs, rows, "Computing the last layer's inputs", progress)
    features = torch.cat(parts)
    return lambda wanted: features[np.searchsorted(rows, wanted)]


def head_student(material: Material, lessons: list[Lesson], classes: int) -> Student:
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
    return Student(head, list(head.parameters()), lessons, None, rate, {}, finished)
