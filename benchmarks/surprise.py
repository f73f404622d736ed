"""LSA and DSA beside dnn-tip's, fitting included, on a small CNN's activations and a transformer's, for CIFAR-10.

Both get the same float32 arrays. Each time is the best of up to five runs. DSA gets only as many items as dnn-tip
gets through in seconds: its time grows with each item, and failrank's more slowly.
"""

import argparse
import gc
import io
import tarfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded
from failrank.ranking.surprise import TrainingTraces
from failrank.records import Floats, Ints
from pools import LIVE_ITEMS

TARGET = 10
RUNS = 5
LONG_SECONDS = 4
DSA_VALUES = 3_000_000_000  # items × training images × features
BADGE = 3  # dnn-tip's batch size for DSA; its default of 10 is no faster
# Past this, dnn-tip's density is too small for float64 to hold it exactly.
MAX_PEER_VALUE = 700

peer = import_module("dnn_tip.surprise")  # It has no types.


class Case(NamedTuple):
    features: Floats
    predicted: Ints
    train: Floats
    train_predicted: Ints


def cifar_case(data: Path) -> Case:
    with np.load(data / "pools" / "cifar10.npz") as pool, np.load(data / "pools" / "cifar10_splits.npz") as splits:
        sets = [[f"cifar10/{name}" for name in names] for names in (pool["names"][-LIVE_ITEMS:], splits["train_a"])]
    classifier = Loaded("a", call_factory(data / "models" / "small_cnn.py", "cifar_a")).classifier((32, 32), None, None)
    wanted = {*sets[0], *sets[1]}
    inputs = {}
    with tarfile.open(data / "cifar10.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.name in wanted and (file := archive.extractfile(member)):
                inputs[member.name] = classifier.prepare(Image.open(file).convert("RGB"))

    def activations(names: list[str]) -> tuple[Floats, Ints]:
        images = torch.stack([inputs[name] for name in names])
        outputs = [classifier.predict(batch) for batch in torch.split(images, 200)]
        probs, features = (np.concatenate(column) for column in zip(*outputs, strict=True))
        return features, probs.argmax(axis=1)

    return Case(*activations(sets[0]), *activations(sets[1]))


def dinov2_case(data: Path) -> Case:
    """A transformer's last layer for the same pool, at the scale that its layer norm gives, by model a's classes."""
    with np.load(data / "pools" / "cifar10.npz") as pool:
        values = pool["embeddings"].astype(np.float32)
        predicted = pool["logits_a"].argmax(axis=1)
    values /= np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    return Case(values[-LIVE_ITEMS:], predicted[-LIVE_ITEMS:], values[:-LIVE_ITEMS], predicted[:-LIVE_ITEMS])


def own(measure: Callable[[TrainingTraces, Floats, Ints], Floats], case: Case) -> Floats:
    return measure(TrainingTraces(case.train, case.train_predicted), case.features, case.predicted)


def peer_lsa(case: Case) -> Floats:
    lsa = peer.MultiModalSA.build_by_class(case.train, case.train_predicted, lambda own, _: peer.LSA(own))
    return np.asarray(lsa(case.features, case.predicted, num_threads=torch.get_num_threads()))


def peer_dsa(case: Case, badge: int = BADGE) -> Floats:
    return np.asarray(peer.DSA(case.train, case.train_predicted, badge_size=badge)(case.features, case.predicted))


def timed(work: Callable[[], Floats]) -> tuple[float, Floats]:
    times: list[float] = []
    while len(times) < RUNS and sum(times) < LONG_SECONDS:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            values = work()
            times.append(time.perf_counter() - start)
    return min(times), values


def compared(case: Case) -> Iterator[tuple[str, int, float, float, str]]:
    """Each measure with its number of items, dnn-tip's time, failrank's, and the largest difference."""
    # dnn-tip collects garbage for every batch, and should not pay for the objects that torch has made.
    gc.freeze()
    count = DSA_VALUES // case.train.size
    few = case._replace(features=case.features[:count], predicted=case.predicted[:count])
    measures = (
        ("LSA", case, peer_lsa, TrainingTraces.likelihood),
        ("DSA", few, peer_dsa, TrainingTraces.distance),
    )
    for name, some, theirs, ours in measures:
        peer_seconds, expected = timed(partial(theirs, some))
        seconds, values = timed(partial(own, ours, some))
        sound = expected < MAX_PEER_VALUE
        lost = "" if sound.all() else f" (dnn-tip's density underflows for {np.sum(~sound):,})"
        difference = f"{np.abs(values - expected)[sound].max():.0e}{lost}"
        yield name, len(values), peer_seconds, seconds, difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data
    missed = False
    print(
        "| Activations | Training set | Features | Measure | Items | dnn-tip | failrank | Faster | Largest difference |"
    )
    print("|---" * 9 + "|")
    for name, make in (("CIFAR-10 model a", cifar_case), ("DINOv2 on CIFAR-10", dinov2_case)):
        case = make(data)
        sizes = " | ".join(f"{size:,}" for size in case.train.shape)
        for measure, items, theirs, ours, difference in compared(case):
            times = f"{theirs:.2f} s | {ours:.3f} s | {theirs / ours:.0f} ×"
            print(f"| {name} | {sizes} | {measure} | {items:,} | {times} | {difference} |", flush=True)
            missed |= theirs < TARGET * ours
    if missed:
        raise SystemExit(f"Missed: {TARGET} × as fast as dnn-tip")


if __name__ == "__main__":
    main()
