"""The optimisation itself. It runs for a fixed number of steps and keeps the last, so no result picks a checkpoint."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from failrank.devices import torch_device
from failrank.errors import FailrankError
from failrank.models.placement import Placed, device_of, move
from failrank.records import Floats, Ints
from failrank.results import Mode
from failrank.training.gradients import Diverged, Gradients

_WARM_UP = 0.05
_MAX_GRADIENT_NORM = 5.0
# Smaller batches would spoil the running statistics.
_MIN_NORMALISING_BATCH = 64
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@dataclass(frozen=True)
class Examples:
    """Examples of one kind, which are gone through in turn for `draws` draws."""

    inputs: Callable[[Ints], torch.Tensor]  # for some of `rows`
    rows: Ints
    targets: Ints | Floats  # for each of `rows`, a class or a distribution over classes
    draws: int


def batches(
    parts: Sequence[Examples], batch: int, classes: int, seed: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Inputs and target distributions. The parts' draws must add up to a whole number of batches."""
    random = np.random.default_rng(seed)
    parts = [part for part in parts if part.draws]
    turns = random.permutation(np.repeat(np.arange(len(parts), dtype=np.int8), [each.draws for each in parts]))
    waiting = [np.empty(0, dtype=np.int64) for _ in parts]
    for turn in turns.reshape(-1, batch):
        inputs = []
        targets = []
        for index, (part, count) in enumerate(zip(parts, np.bincount(turn, minlength=len(parts)), strict=True)):
            while len(waiting[index]) < count:
                waiting[index] = np.concatenate([waiting[index], random.permutation(len(part.rows))])
            places = waiting[index][:count]
            waiting[index] = waiting[index][count:]
            if count:
                inputs.append(part.inputs(part.rows[places]))
                wanted = torch.from_numpy(part.targets[places])
                targets.append(wanted if wanted.ndim == 2 else nn.functional.one_hot(wanted.long(), classes))
        yield torch.cat(inputs), torch.cat([wanted.float() for wanted in targets])


def optimise(
    network: nn.Module,
    parameters: Sequence[nn.Parameter],
    feed: Iterator[tuple[torch.Tensor, torch.Tensor]],
    steps: int,
    learning_rate: float,
    resized: Callable[[int], None] = lambda _: None,
) -> Iterator[float]:
    """AdamW with a warm-up and a cosine decay. Yields each step's loss.

    A classifier must be a copy. A bare module trains in full precision, and ends on the device that it came from.
    """
    home = device_of(network)
    placed = network if isinstance(network, Placed) else Placed("The last layer", network, is_own=True)
    gradients = Gradients(placed, parameters, placed is network, resized)
    optimizer = torch.optim.AdamW(parameters, lr=learning_rate, fused=True)
    warm_up = math.ceil(_WARM_UP * steps)
    device = home
    try:
        for step, (inputs, targets) in enumerate(feed):
            try:
                loss = gradients.compute(inputs, targets)
            except Diverged:
                raise FailrankError(
                    f"training diverged at step {step + 1}; give a learning rate below {learning_rate:g}"
                ) from None
            if device != (device := device_of(network)):
                optimizer.load_state_dict(optimizer.state_dict())  # This brings its moments to the weights.
            decay = min((step + 1) / warm_up, (1 + math.cos(math.pi * step / steps)) / 2)
            optimizer.param_groups[0]["lr"] = learning_rate * decay
            nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
            optimizer.step()
            optimizer.zero_grad()
            yield loss
    finally:
        if placed is not network:
            move(network, home)


@contextmanager
def learning(network: nn.Module, mode: Mode, batch: int) -> Iterator[Callable[[int], None]]:
    """Turns on dropout and batch statistics alone: in full training mode some models return other things.

    It gives a function to call if the network comes to take another number of images at once.
    """

    def resized(size: int) -> None:
        normalising = mode == "scratch" or (mode == "finetune" and size >= _MIN_NORMALISING_BATCH)
        for layer in network.modules():
            layer.training = isinstance(layer, _DROPOUTS) or (normalising and isinstance(layer, _BATCH_NORMS))

    resized(batch)
    try:
        yield resized
    finally:
        network.eval()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's own random numbers go on undisturbed."""
    device = torch_device()
    with torch.random.fork_rng(devices=[]), nullcontext() if device.type == "cpu" else _seeded_gpu(device, seed):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _seeded_gpu(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout draws from the generator of the device that it runs on."""
    backend = torch.cuda if device.type == "cuda" else torch.mps
    state = backend.get_rng_state(device)
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        backend.manual_seed(seed)
    try:
        yield
    finally:
        backend.set_rng_state(state, device)
