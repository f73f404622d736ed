"""Putting a user's own weights into a module: all of them, or none."""

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import nn

from failrank.errors import FailrankError
from failrank.models.checkpoints import Candidate, State, plain_name, read_candidates

_KEYS_NAMED = 3


class OwnWeights:
    def __init__(self, path: Path, notes: list[str]) -> None:
        self._path = path
        self._notes = notes
        self._candidates = read_candidates(path)

    def has_layer(self, name: str) -> bool:
        return any(key.startswith(f"{name}.") for candidate in self._candidates for key in candidate.state)

    def rename(self, names: Mapping[str, str]) -> None:
        self._candidates = [
            Candidate(each.place, {names.get(name, name): value for name, value in each.state.items()})
            for each in self._candidates
        ]

    def load_into(self, module: nn.Module, with_classes: Callable[[int], nn.Module] | None = None) -> nn.Module:
        """The module, or the one that `with_classes` builds if the weights have another number of classes."""
        wanted = _wanted(module)
        ranked = sorted(self._candidates, key=lambda each: (-_shared(each, wanted), len(each.state.keys() - wanted)))
        state = ranked[0].state
        if with_classes and (count := _other_class_count(state, wanted)):
            module = with_classes(count)
            wanted = _wanted(module)
        if faults := _faults(state, wanted):
            raise FailrankError(f"does not fit the model: {'; '.join(faults)}", path=self._path)
        with torch.no_grad():
            for name, value in state.items():
                wanted[name].copy_(value)
        rival = next(
            (each for each in ranked if each.place != ranked[0].place and not _faults(each.state, wanted)), None
        )
        if rival:
            self._notes.append(
                f"{self._path.name} holds several sets of weights. Those under {ranked[0].place!r} are used, "
                f"not those under {rival.place!r}."
            )
        return module


def _wanted(module: nn.Module) -> State:
    return {plain_name(name): value for name, value in module.state_dict().items() if isinstance(value, torch.Tensor)}


def _shared(candidate: Candidate, wanted: State) -> int:
    return len(candidate.state.keys() & wanted.keys())


def _other_class_count(state: State, wanted: State) -> int | None:
    """Told by the last weight whose shape differs only in its number of outputs."""
    for name, own in reversed(wanted.items()):
        if name in state and (shape := state[name].shape) != own.shape:
            return shape[0] if shape and shape[1:] == own.shape[1:] else None
    return None


def _faults(state: State, wanted: State) -> list[str]:
    # A tied weight is saved once, and old checkpoints count no batches.
    filled = {wanted[name].data_ptr() for name in state.keys() & wanted.keys()}
    missing = [
        name
        for name, value in wanted.items()
        if name not in state and value.data_ptr() not in filled and not name.endswith("num_batches_tracked")
    ]
    misshapen = [
        f"{name} {tuple(state[name].shape)} for {tuple(value.shape)}"
        for name, value in wanted.items()
        if name in state and state[name].shape != value.shape
    ]
    faults = {"missing": missing, "unexpected": [name for name in state if name not in wanted], "shaped": misshapen}
    return [f"{fault} {some_of(names)}" for fault, names in faults.items() if names]


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - _KEYS_NAMED:,} more" if len(names) > _KEYS_NAMED else ""
    return ", ".join(names[:_KEYS_NAMED]) + more
