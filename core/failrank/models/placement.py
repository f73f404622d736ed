"""Running a module on the chosen device, and on the CPU if it does not work there."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, Self, TypeVar

import torch
from torch import nn

from failrank.devices import ShrinkingBatches, is_out_of_memory, torch_device
from failrank.errors import cause_of
from failrank.records import log_note

CPU = torch.device("cpu")

Result = TypeVar("Result")


@cache
def note_once(note: str) -> None:
    """Every copy of a model finds out the same."""
    log_note(note)


class Fallback:
    """Gives up a fast way once it has failed where the safe way works. If both fail, the fault is not the way's."""

    def __init__(self, *, when_out_of_memory: bool) -> None:
        self.taken = False
        self._when_out_of_memory = when_out_of_memory

    def run(self, fast: Callable[[], Result], safe: Callable[[], Result], note: str) -> Result:
        if self.taken:
            return safe()
        try:
            return fast()
        except Exception as error:
            if is_out_of_memory(error) and not self._when_out_of_memory:
                raise
            cause = cause_of(error)
        result = safe()  # Outside the handler, whose traceback holds the failed run's tensors.
        self.taken = True
        note_once(f"{note}: {cause}")
        return result


@dataclass
class Findings:
    """What running a module has shown. It holds for one machine and one set of weights."""

    is_own: bool
    on_cpu: Fallback = field(default_factory=lambda: Fallback(when_out_of_memory=True))
    in_full_precision: Fallback = field(default_factory=lambda: Fallback(when_out_of_memory=False))
    batches: ShrinkingBatches = field(default_factory=ShrinkingBatches)
    compared: int = 0  # images on which half precision agreed with full


class Placed(nn.Module):
    """CPU tensors go in and come out. A module that is not its own is never moved: a copy takes its place."""

    def __init__(self, name: str, module: nn.Module, is_own: bool = False) -> None:
        super().__init__()
        self.name = name
        self.module = module
        self.findings = Findings(is_own)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.module(inputs.to(device_of(self.module)))
        return outputs.cpu()

    def on_best_device(self, work: Callable[[], Result]) -> Result:
        """`work` may be called again, and must look `module` up each time."""
        device = torch_device()
        findings = self.findings

        def on(place: torch.device) -> Result:
            self._move_to(place)
            return work()

        def on_cpu() -> Result:
            if not findings.on_cpu.taken:
                findings.batches = ShrinkingBatches()
            return on(CPU)

        if device == CPU:
            return on(CPU)
        if next(_weights(self.module), None) is None:
            if not getattr(self.module, "chooses_its_device", False):
                note_once(f"{self.name} runs on the CPU, as it shows no weights to move to {device}")
            return work()
        return findings.on_cpu.run(lambda: on(device), on_cpu, f"{self.name} runs on the CPU, as it fails on {device}")

    def sharing_module(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def around(self, module: nn.Module, is_own: bool) -> Self:
        """The same wrapper around another module."""
        other = self.sharing_module()
        other._modules, other.findings = {"module": module}, Findings(is_own)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """On the CPU and knowing nothing of this machine, so that it chooses its device where it is unpickled."""
        module = self.module if _is_on(self.module, CPU) else copy_on(self.module, CPU)
        return vars(self.around(module, is_own=False))

    def _move_to(self, device: torch.device) -> None:
        if _is_on(self.module, device):
            return
        if device != CPU and _is_quantised(self.module):  # On a GPU its operations may crash, not raise.
            raise NotImplementedError("its weights are quantised for the CPU")
        if self.findings.is_own:
            move(self.module, device)
        else:
            self.module = copy_on(self.module, device)
            self.findings.is_own = True


def device_of(module: nn.Module) -> torch.device:
    """One without weights has nothing to move, and stays on the CPU."""
    return next((weight.device for weight in _weights(module)), CPU)


def move(module: nn.Module, device: torch.device) -> None:
    """In place, with the tensors that layers keep as plain attributes."""
    module.to(device)
    for layer in module.modules():
        held = vars(layer)
        held |= {name: value.to(device) for name, value in held.items() if isinstance(value, torch.Tensor)}


def copy_on(module: nn.Module, device: torch.device) -> nn.Module:
    # Weight normalisation leaves computed tensors on its layers, which `deepcopy` refuses.
    held = (value for layer in module.modules() for value in vars(layer).values())
    made = {id(value): value.detach() for value in held if isinstance(value, torch.Tensor) and not value.is_leaf}
    # Straight to the device, since the one that they are on may have no room for a second set.
    made |= {
        id(weight): nn.Parameter(weight.detach().to(device, copy=True), weight.requires_grad)
        for weight in module.parameters()
        if type(weight) is nn.Parameter and not weight.is_meta and weight.device.type != device.type
    }
    with torch.no_grad():  # Or TorchScript's copies would hang on the originals.
        other = copy.deepcopy(module, made)
    if not (_is_on(module, CPU) and device == CPU):
        move(other, device)
    return other


def _weights(module: nn.Module) -> Iterator[torch.Tensor]:
    return (weight for weight in chain(module.parameters(), module.buffers()) if not weight.is_meta)


def _is_quantised(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return "quantized::" in str(getattr(module, "inlined_graph", ""))
    return ".quantized." in type(module).__module__ or any(map(_is_quantised, module.children()))


def _is_on(module: nn.Module, device: torch.device) -> bool:
    """Plain "cuda" is any GPU, so a module stays on the one that its owner chose."""
    places = {weight.device for weight in _weights(module)}
    return all(place.type == device.type and device.index in (None, place.index) for place in places)
