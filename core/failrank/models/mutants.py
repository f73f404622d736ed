"""DeepMutation's mutants of a classifier. Its torch calls are intercepted, so the model never changes.

Ma et al., "DeepMutation: Mutation Testing of Deep Learning Systems", ISSRE, 2018.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from failrank.errors import FailrankError
from failrank.models.classifier import Classifier
from failrank.models.mutation_plan import OPERATORS, MutationPlan
from failrank.models.shared_prefix import LAYERS, Function, Pass, run_passes
from failrank.records import Ints

# Each mutant runs the layers after its own again. They may take this share of the model's multiplications,
_TAIL_SHARE = 0.05
_SMALL_TAIL = 1_000_000  # or this many for an image.
# These change what the layer takes from some neurons before it. The others change some of its own neurons.
_ON_INPUTS = ("neuron_blocking", "neuron_switch")


class Layer(NamedTuple):
    number: int  # among the model's linear and convolutional calls, from 1
    weight: Tensor
    bias: Tensor | None


@dataclass(frozen=True)
class Mutant:
    """It adds `weight` to a block of one layer's weights, and `bias` to the biases of the block's rows."""

    operator: str
    layer: int
    rows: Tensor  # the layer's own neurons
    columns: Tensor  # the neurons that feed it
    weight: Tensor
    bias: Tensor | None = None


class MutantRunner:
    """The mutants depend on the plan and the weights alone, so an image's result does not depend on its batch."""

    def __init__(self, classifier: Classifier, sample: Tensor, plan: MutationPlan) -> None:
        self._classifier = classifier
        layers, self.layer_count = mutable_layers(classifier, sample)
        random = torch.Generator().manual_seed(plan.seed)
        self.mutants: list[Mutant] = []
        for number in range(plan.mutants):
            operator = OPERATORS[number % len(OPERATORS)]
            fitting = [layer for layer in layers if _fits(operator, layer.number, self.layer_count)] or layers
            layer = fitting[-1 - number // len(OPERATORS) % len(fitting)]
            self.mutants.append(_mutant(operator, layer, plan.ratio, random))
        self.mutated_layers = {mutant.layer for mutant in self.mutants}

    def predictions(self, images: Tensor) -> Ints:
        """Return the model's class, and then each mutant's: (N, 1 + mutants)."""

        def step(batch: Tensor) -> list[Tensor]:
            return [torch.stack([logits.argmax(dim=1) for logits in self.logits(batch)], dim=1)]

        return self._classifier.rows(step, images, mixed=False)[0].numpy()

    def logits(self, batch: Tensor) -> Iterator[Tensor]:
        """Yield the model's logits, and then each mutant's, for one batch that the model takes."""
        outputs: dict[int, Tensor] = {}
        first = min(self.mutated_layers)
        passes = (_MutantPass(mutant, first, outputs) for mutant in chain([None], self.mutants))
        return run_passes(self._classifier, batch, passes)


def mutable_layers(classifier: Classifier, sample: Tensor) -> tuple[list[Layer], int]:
    """Return the late layers that are cheap to mutate, and how many layers the model has."""
    batch = next(classifier.form.batches(sample))

    def probed() -> _LayerProbe:
        with (probe := _LayerProbe()):
            classifier(batch)
        return probe

    probe = classifier.attempt(probed, sample)
    if not probe.layers:
        raise FailrankError("shows no linear or convolutional layer to mutate", path=classifier.name)
    allowed = max(_TAIL_SHARE * sum(probe.costs), _SMALL_TAIL * len(batch))
    late = [layer for layer in probe.layers if sum(probe.costs[layer.number :]) <= allowed]
    return late or probe.layers[-1:], len(probe.costs)


def _fits(operator: str, number: int, layer_count: int) -> bool:
    """The neuron operators are for hidden neurons, and not for the pixels or the classes' scores."""
    if operator in _ON_INPUTS:
        return number > 1
    return operator == "gaussian_fuzzing" or number < layer_count


def _mutant(operator: str, layer: Layer, ratio: float, random: torch.Generator) -> Mutant:
    def some_of(count: int, at_least: int = 1) -> Tensor:
        return torch.randperm(count, generator=random)[: max(round(ratio * count), at_least)]

    weight = layer.weight.detach().float().cpu()
    rows = torch.arange(weight.shape[0])
    columns = torch.arange(weight.shape[1])
    if operator == "neuron_blocking":
        columns = some_of(len(columns))
        return Mutant(operator, layer.number, rows, columns, -weight[:, columns])
    if operator == "neuron_switch":
        columns = some_of(len(columns), at_least=2)
        return Mutant(operator, layer.number, rows, columns, weight[:, columns.roll(1)] - weight[:, columns])
    rows = some_of(len(rows))
    own = weight[rows]
    if operator == "activation_inverse":
        bias = None if layer.bias is None else -2 * layer.bias.detach().float().cpu().expand(len(weight))[rows]
        return Mutant(operator, layer.number, rows, columns, -2 * own, bias)
    if operator == "weight_shuffling":
        shuffled = torch.stack([row[torch.randperm(len(row), generator=random)] for row in own.flatten(1)])
        return Mutant(operator, layer.number, rows, columns, shuffled.view(own.shape) - own)
    noise = torch.randn(own.shape, generator=random) * weight.std(correction=0)
    return Mutant(operator, layer.number, rows, columns, noise)


def _arguments(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Name all the arguments of a linear or convolutional call."""
    return (
        dict(zip(("input", "weight", "bias", "stride", "padding", "dilation", "groups"), args, strict=False)) | kwargs
    )


class _LayerProbe(TorchFunctionMode):
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.costs: list[int] = []  # in multiplications, of the layers that cannot be mutated too

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in LAYERS:
            given = _arguments(args, kwargs or {})
            weight = given["weight"]
            self.costs.append(result.numel() * weight.shape[1:].numel())
            if weight.ndim > 1 and weight.is_floating_point() and given.get("groups", 1) == 1:
                self.layers.append(Layer(len(self.costs), weight, given.get("bias")))
        return result


class _MutantPass(Pass):
    """Without a mutant it is the model's own pass, which keeps the `outputs` of the layers from the `first` on.

    A layer is linear in its weights, so a mutant computes only what its block adds to that output.
    """

    def __init__(self, mutant: Mutant | None, first: int, outputs: dict[int, Tensor]) -> None:
        self._mutant = mutant
        self._first = first
        self._outputs = outputs

    def replacement(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Callable[[], Tensor] | None:
        if function not in LAYERS or self.layers < self._first:
            return None
        if self._mutant is None:
            return lambda: self._keep(function(*args, **kwargs))
        if self.layers < self._mutant.layer:
            return self._outputs[self.layers].clone
        if self.layers == self._mutant.layer:
            return partial(self._mutated, self._mutant, function, _arguments(args, kwargs))
        return None

    def _keep(self, output: Tensor) -> Tensor:
        self._outputs[self.layers] = output
        return output.clone()

    def _mutated(self, mutant: Mutant, function: Function, given: dict[str, Any]) -> Tensor:
        output = self._outputs[self.layers]
        axis = 1 - mutant.weight.ndim  # of the neurons
        inputs = given["input"]
        if mutant.operator in _ON_INPUTS:
            inputs = inputs.index_select(axis, mutant.columns.to(inputs.device))
        bias = None if mutant.bias is None else mutant.bias.to(inputs)
        change = function(**given | {"input": inputs, "weight": mutant.weight.to(inputs), "bias": bias})
        return output.index_add(axis, mutant.rows.to(output.device), change.to(output))
