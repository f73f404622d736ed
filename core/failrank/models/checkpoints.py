"""Reading a user's weights file without running anything in it, and finding the state dicts that it holds."""

import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors.torch import load_file

from failrank.errors import FailrankError, cause_of
from failrank.models.file_kinds import is_safetensors

State = dict[str, torch.Tensor]

_DEEPEST = 3
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|averaged)(?![a-z])", re.IGNORECASE)
# A training wrapper's names for the whole network, and for what it keeps beside it.
_NETWORK = re.compile(r"module|net|network|(online_|ema_|swa_)?model(_ema)?|ema")
_BOOKKEEPING = re.compile(r"n_averaged|initted|step|\w*(loss|criterion|metric|accuracy)\w*(\..*)?")


@dataclass(frozen=True)
class Candidate:
    place: str  # where in the file, as in "state_dict/model"
    state: State


def plain_name(name: str) -> str:
    """Without what torch.compile and DataParallel add."""
    return name.replace("_orig_mod.", "").removeprefix("module.")


def read_candidates(path: Path) -> list[Candidate]:
    """Each way to read the file as one network's weights. Averaged weights come first, as they are for inference."""
    found = [each for candidate in _state_dicts(_read(path), "", _DEEPEST) for each in _unwrapped(candidate)]
    if not found:
        raise FailrankError("holds no state dict; save one with torch.save(model.state_dict(), ...)", path=path)
    return sorted(found, key=lambda candidate: not _AVERAGED.search(candidate.place))


class _Inert:
    """Stands in for each class or function that a checkpoint names, as for its hyperparameters."""

    def __new__(cls, *arguments: object) -> Any:
        # The safe unpickler fills only plain dictionaries, and a subclass of one is made without arguments.
        return super().__new__(cls) if arguments else OrderedDict()

    def __setstate__(self, state: object) -> None:
        """Nothing is kept."""


def _read(path: Path) -> object:
    try:
        with path.open("rb") as stream:
            if is_safetensors(stream.read(9)):
                return load_file(path)
        foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in foreign]
        with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError as error:
        raise FailrankError(
            "is not a file of plain weights, and nothing else is unpickled; "
            "save them with torch.save(model.state_dict(), ...) or as safetensors",
            path=path,
        ) from error
    except Exception as error:
        raise FailrankError(f"cannot be read as weights: {cause_of(error)}", path=path) from error


def _state_dicts(node: object, place: str, depth: int) -> Iterator[Candidate]:
    if not isinstance(node, Mapping):
        return
    if state := {plain_name(str(name)): value for name, value in node.items() if isinstance(value, torch.Tensor)}:
        yield Candidate(place, state)
    for key, value in node.items() if depth else ():
        if isinstance(key, str):
            yield from _state_dicts(value, f"{place}/{key}".lstrip("/"), depth - 1)


def _unwrapped(candidate: Candidate) -> Iterator[Candidate]:
    """Itself, and what lies under each prefix that can go without the loss of a layer."""
    yield candidate
    state = {name: value for name, value in candidate.state.items() if not _BOOKKEEPING.fullmatch(name)}
    if len(state) < len(candidate.state):
        yield Candidate(candidate.place, state)
    prefixes = list(dict.fromkeys(name.partition(".")[0] for name in state))
    if all("." in name for name in state) and (len(prefixes) == 1 or all(map(_NETWORK.fullmatch, prefixes))):
        for prefix in prefixes:
            inner = {name[len(prefix) + 1 :]: value for name, value in state.items() if name.startswith(f"{prefix}.")}
            yield from _unwrapped(Candidate(f"{candidate.place}/{prefix}".lstrip("/"), inner))
