"""LSA and DSA beside dnn-tip's, fitting included, on a CIFAR-10 model's activations and on made-up ones of other sizes.

Both get the same float32 arrays and the same threads. Each time is the best of several runs.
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
from failrank.models.loading import wrap_module
from failrank.ranking.surprise import TrainingTraces, measure_surprise
from failrank.records import Floats, Ints
from pools import LIVE_ITEMS

# Training images, features and pool items. The pools are as large as dnn-tip's DSA gets through in seconds.
MADE_UP = ((1000, 64, 10_000), (5000, 512, 2000), (5000, 2048, 1000), (50_000, 64, 2000))
CLASSES, RUNS, LONG_SECONDS = 10, 5, 3
BADGES, BADGE_TRIAL_ITEMS, MOST_BADGE_VALUES = (1, 3, 10, 30, 100), 300, 120_000_000

peer = import_module("dnn_tip.surprise")  # It has no types.


class Case(NamedTuple):
    features: Floats
    predicted: Ints
    train: Floats
    train_predicted: Ints


def cifar_case(data: Path) -> Case:
    with np.load(data / "pools" / "cifar10.npz") as pool, np.load(data / "pools" / "cifar10_splits.npz") as splits:
        sets = [[f"cifar10/{name}" for name in names] for names in (pool["names"][-LIVE_ITEMS:], splits["train_a"])]
    classifier = wrap_module("a", call_factory(data / "models" / "small_cnn.py", "cifar_a"), (32, 32), None, None)
    wanted, inputs = {*sets[0], *sets[1]}, {}
    with tarfile.open(data / "cifar10.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.name in wanted and (file := archive.extractfile(member)):
                inputs[member.name] = classifier.prepare(Image.open(file).convert("RGB"))

    def activations(names: list[str]) -> tuple[Floats, Ints]:
        outputs = [classifier.predict(batch) for batch in torch.stack([inputs[name] for name in names]).split(200)]
        probs, features = (np.concatenate(column) for column in zip(*outputs, strict=True))
        return features, probs.argmax(axis=1)

    return Case(*activations(sets[0]), *activations(sets[1]))


def made_up_case(train: int, width: int, pool: int) -> Case:
    """Rectified mixtures of a few factors, as a last hidden layer's are."""
    random = np.random.default_rng(0)
    centres, mixing = random.normal(size=(CLASSES, 32)), random.normal(size=(32, width)) / 8

    def activations(count: int) -> tuple[Floats, Ints]:
        classes = random.integers(CLASSES, size=count)
        signal = (centres[classes] + random.normal(size=(count, 32))) @ mixing
        return np.maximum(signal + random.normal(1, 0.3, (count, width)), 0).astype(np.float32), classes

    return Case(*activations(pool), *activations(train))


def peer_lsa(case: Case, threads: int) -> Floats:
    lsa = peer.MultiModalSA.build_by_class(case.train, case.train_predicted, lambda own, _: peer.LSA(own))
    return np.asarray(lsa(case.features, case.predicted, num_threads=threads))


def peer_dsa(case: Case, badge: int) -> Floats:
    return np.asarray(peer.DSA(case.train, case.train_predicted, badge_size=badge)(case.features, case.predicted))


def best_badge(case: Case) -> int:
    """dnn-tip's fastest batch size for this case, of those that fit in memory."""
    rows = np.argsort(case.predicted, kind="stable")[: min(BADGE_TRIAL_ITEMS, 600_000_000 // case.train.size)]
    few = case._replace(features=case.features[rows], predicted=case.predicted[rows])
    badges = [badge for badge in BADGES if badge * case.train.size <= MOST_BADGE_VALUES]
    return min(badges, key=lambda badge: timed(partial(peer_dsa, few, badge), runs=1)[0])


def timed(work: Callable[[], Floats], runs: int = RUNS) -> tuple[float, Floats]:
    times: list[float] = []
    while len(times) < runs and sum(times) < LONG_SECONDS:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            values = work()
            times.append(time.perf_counter() - start)
    return min(times), values


def compared(case: Case) -> Iterator[tuple[str, float, float, str]]:
    """Each measure with dnn-tip's time, failrank's, and the largest difference."""
    # dnn-tip collects garbage for every batch, and should not pay for the objects that torch has made.
    gc.freeze()
    lsa = min((timed(partial(peer_lsa, case, threads)) for threads in {1, torch.get_num_threads()}), key=lambda r: r[0])
    dsa = timed(partial(peer_dsa, case, best_badge(case)))
    ours = {
        "LSA": timed(lambda: TrainingTraces(case.train, case.train_predicted).likelihood(*case[:2])),
        "DSA": timed(lambda: TrainingTraces(case.train, case.train_predicted).distance(*case[:2])),
    }
    for (name, (seconds, values)), (peer_seconds, expected) in zip(ours.items(), (lsa, dsa), strict=True):
        finite = np.isfinite(expected)
        underflows = "" if finite.all() else f" (dnn-tip gives infinity for {np.sum(~finite):,})"
        yield name, peer_seconds, seconds, f"{np.abs(values - expected)[finite].max(initial=0):.0e}{underflows}"
    yield "Both, and failrank's silhouette", lsa[0] + dsa[0], timed(lambda: measure_surprise(*case))[0], ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    cases = [("CIFAR-10 model a", partial(cifar_case, parser.parse_args().data))]
    cases += [("Made up", partial(made_up_case, *sizes)) for sizes in MADE_UP]
    print("| Activations | Training set | Features | Pool | Measure | dnn-tip | failrank | Faster | Largest difference |")
    print("|---" * 9 + "|")
    for name, make in cases:
        case = make()
        sizes = " | ".join(f"{size:,}" for size in (*case.train.shape, len(case.features)))
        for measure, theirs, ours, difference in compared(case):
            times = f"{theirs:.2f} s | {ours:.3f} s | {theirs / ours:.0f} ×"
            print(f"| {name} | {sizes} | {measure} | {times} | {difference} |", flush=True)


if __name__ == "__main__":
    main()
