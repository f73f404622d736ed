"""A project's classifier as a network for bounds. Imports torch."""

from importlib.util import find_spec

import torch

from failrank.certification.building import Unsupported
from failrank.certification.linear_maps import Sparse
from failrank.certification.network import Affine, Network
from failrank.certification.onnx_graph import OnnxGraph
from failrank.certification.tracing import agrees, trace
from failrank.errors import FailrankError, cause_of
from failrank.formats.onnx_model import read_onnx
from failrank.models.classifier import NEVER, Classifier
from failrank.models.onnx_file import OnnxModule
from failrank.models.outputs import THRESHOLDS
from failrank.obstacles import NO_SOLVERS, Lack, Obstacle
from failrank.state.class_probs import MERGED_OUTPUTS
from failrank.training import layers
from failrank.training.loop import seeded

_MAX_WEIGHTS = 20_000_000
_COMPARED = 8
_HALVES = {torch.float16, torch.bfloat16}


class Uncertifiable(FailrankError):
    def __init__(self, name: str, cause: str | Obstacle) -> None:
        detail = f"needs a model that bounds can follow, and this one {cause}"
        self.obstacle = cause if isinstance(cause, Obstacle) else Obstacle(Lack.UNSUPPORTED, detail=detail)
        super().__init__(f"a proof {self.obstacle}", path=name)


def network_of(classifier: Classifier, image: torch.Tensor) -> Network:
    """From the model's input, flat and in [0, 1], to the logits of the present classes."""
    if any(len(outputs) > 1 for outputs in classifier.class_outputs or []):
        raise Uncertifiable(classifier.name, MERGED_OUTPUTS)
    try:
        with seeded(0):
            _check_weights(classifier)
            plain = in_torch(classifier).eval()
            single = classifier.run(classifier.outputs, image.repeat(2, 1, 1, 1)).shape[1] == 1
            threshold = THRESHOLDS[classifier.output_kind or "logits"] if single else None
            network = trace(plain.outputs, image[None], only_order=not single, threshold=threshold)
    except Unsupported as error:
        raise Uncertifiable(classifier.name, str(error)) from None
    if isinstance(classifier.module, OnnxModule):
        noise = torch.rand(_COMPARED, *image.shape, generator=torch.Generator().manual_seed(0))
        images = torch.lerp(image, noise, torch.linspace(0, 1, _COMPARED).view(-1, 1, 1, 1))
        ours = network(images.flatten(1))
        theirs = classifier.run(classifier.outputs, images).float()
        readings = [ours, ours.softmax(dim=1), ours.log_softmax(dim=1)]
        if threshold is not None:
            readings = [ours[:, 1:] + threshold, ours[:, 1:].sigmoid()]
        if not any(agrees(each, theirs) for each in readings):
            raise Uncertifiable(classifier.name, "has a layer with an unsupported setting")
    return _in_classes(network, classifier)


def _in_classes(network: Network, classifier: Classifier) -> Network:
    """A removed class's output is left out, and a class that the model lacks is a constant far below the others."""
    if classifier.class_outputs is None and classifier.class_order is None:
        return network
    order = classifier.class_order or range(network.widths[-1])
    outputs = classifier.class_outputs or [[output] for output in range(len(order))]
    rows = torch.tensor([code for code, own in enumerate(outputs) if own], dtype=torch.int64)
    columns = torch.tensor([order[own[0]] for own in outputs if own], dtype=torch.int64)
    choice = Sparse(rows, columns, torch.ones(len(rows)), (len(outputs), network.widths[-1]))
    bias = torch.tensor([0.0 if own else NEVER for own in outputs])
    return Network([*network.nodes, Affine(((network.output, choice),), bias)], [*network.widths, len(outputs)])


def network_or_obstacle(classifier: Classifier, image: torch.Tensor) -> Network | Obstacle:
    try:
        return network_of(classifier, image)
    except Uncertifiable as error:
        return error.obstacle
    except Exception as error:  # No reason to refuse a new project, or to withhold an attack.
        return Uncertifiable(classifier.name, f"fails when it is traced: {cause_of(error)}").obstacle


def probe_bounds(classifier: Classifier, image: torch.Tensor) -> Obstacle | None:
    """Trace the model, to see whether bounds can follow it. A missing extra does not count, as it may come."""
    found = network_or_obstacle(classifier, image)
    return found if isinstance(found, Obstacle) and found != NO_SOLVERS else None


def weight_count(classifier: Classifier) -> int:
    module = classifier.module
    if isinstance(module, OnnxModule):
        return module.file.stat().st_size // 4
    return sum(weight.numel() for weight in module.parameters())


def is_plain_torch(classifier: Classifier) -> bool:
    return not (isinstance(classifier.module, OnnxModule) or _is_half(classifier))


def in_torch(classifier: Classifier) -> Classifier:
    """A copy on the CPU, in single precision."""
    module = classifier.module
    if not isinstance(module, OnnxModule):
        return layers.in_full_precision(classifier)
    if not find_spec("onnx"):
        raise Uncertifiable(classifier.name, NO_SOLVERS)
    return classifier.around(OnnxGraph(read_onnx(module.file), module.output), is_own=True)


def _is_half(classifier: Classifier) -> bool:
    return bool(_HALVES & {classifier.form.dtype, *(weight.dtype for weight in classifier.module.parameters())})


def _check_weights(classifier: Classifier) -> None:
    if (weights := weight_count(classifier)) > _MAX_WEIGHTS:
        raise Unsupported(f"is too large: it has {weights:,} weights, and the limit is {_MAX_WEIGHTS:,}")
    if _is_half(classifier):
        raise Unsupported("runs in half precision, whose rounding no proof covers; give it in float32")
