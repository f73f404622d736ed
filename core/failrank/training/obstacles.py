"""Trying a new model on a few images, to say what it cannot do before anyone asks for it."""

from collections.abc import Callable, Sequence

import torch
from PIL import Image

from failrank.errors import FailrankError, cause_of
from failrank.models.classifier import Classifier
from failrank.models.dropout import DropoutRunner
from failrank.models.mutants import mutable_layers
from failrank.models.neurons import neuron_outputs
from failrank.models.onnx_file import OnnxModule
from failrank.obstacles import Lack, Obstacle
from failrank.training import layers
from failrank.training.loop import seeded
from failrank.training.plan import MODES

_REMEDY = "give the model as .pt2 or file.py:factory"
NO_ONNX_GRADIENTS = f"needs gradients, which ONNX does not give; {_REMEDY}"


def find_obstacles(classifier: Classifier, images: Sequence[Image.Image]) -> dict[str, str]:
    """By on-demand signal, retraining mode, "gradients" or "export". A reason reads on from the feature's name."""
    sample = next(classifier.form.batches(torch.stack([classifier.prepare(image) for image in images])))
    with seeded(0):
        obstacles = _to_signals(classifier, sample) | _to_retraining(classifier, sample)
        if obstacle := probe_gradients(classifier, sample):
            obstacles["gradients"] = obstacle.detail
    if all(mode in obstacles for mode in MODES):
        obstacles["export"] = "needs a retrained version, and this model cannot be retrained"
    return obstacles


def probe_gradients(classifier: Classifier, sample: torch.Tensor) -> Obstacle | None:
    """Run the model backwards, to see whether a gradient reaches the image."""
    if isinstance(classifier.module, OnnxModule):
        return Obstacle(Lack.UNSUPPORTED, detail=NO_ONNX_GRADIENTS)

    def there_and_back() -> None:
        with torch.enable_grad():
            images = sample.clone().requires_grad_()
            torch.autograd.grad(classifier(images).sum(), images)

    if _failure(lambda: classifier.attempt(there_and_back, sample)):
        return Obstacle(Lack.UNSUPPORTED, detail="needs gradients, and none reaches the image through this model")
    return None


def _sealed_format(classifier: Classifier) -> str | None:
    if isinstance(classifier.module, OnnxModule):
        return "ONNX"
    return "TorchScript" if any(isinstance(each, torch.jit.ScriptModule) for each in classifier.modules()) else None


def _to_signals(classifier: Classifier, sample: torch.Tensor) -> dict[str, str]:
    sealed = _sealed_format(classifier)
    hidden = f"needs to see the model's layers, which {sealed} hides; {_REMEDY}" if sealed else None
    obstacles = {}
    if _failure(lambda: DropoutRunner(classifier, sample)):
        obstacles["dropout"] = hidden or "needs dropout, or a linear or convolutional layer, and the model shows none"
    if _failure(lambda: mutable_layers(classifier, sample)):
        obstacles["mutation"] = hidden or "needs a linear or convolutional layer, and the model shows none"
    if hidden and len(neuron_outputs(classifier, sample)) == 1:
        obstacles["coverage"] = hidden
    if hidden and not classifier.shows_features(sample):
        obstacles["features"] = obstacles["surprise"] = hidden
    return obstacles


def _to_retraining(classifier: Classifier, sample: torch.Tensor) -> dict[str, str]:
    if isinstance(classifier.module, OnnxModule):
        return dict.fromkeys(MODES, NO_ONNX_GRADIENTS)
    copies: list[Classifier] = []

    def find_weights() -> None:
        copies.append(layers.in_full_precision(classifier))
        layers.trainable(copies[0], sample)

    obstacles: dict[str, str] = {}
    if cause := _failure(find_weights):
        reason = f"needs a model that can be trained, and this one {cause}"
        obstacles = dict.fromkeys(("finetune", "scratch") if copies else MODES, reason)
    if copies and not _trains_last_layer(copies[0], sample):
        obstacles["last_layer"] = obstacles.get("finetune") or (
            "needs a last linear or convolutional layer, and the model shows none; fine-tune it whole"
        )
    if layers.lacks_initialisers(classifier):
        obstacles.setdefault("scratch", "needs fresh weights, which a model file cannot make; fine-tune it instead")
    return obstacles


def _trains_last_layer(classifier: Classifier, sample: torch.Tensor) -> bool:
    return _failure(lambda: layers.last_layer(classifier, sample)) is None


def _failure(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except FailrankError as error:
        return error.reason
    except Exception as error:  # The user's model is running, and can raise anything.
        return f"fails: {cause_of(error)}"
    return None
