"""The retraining experiment in section 5.2.3 of Ma et al., "Test Selection for Deep Learning Systems", shortened.

LeNet learns 10,000 Fashion-MNIST images. Each round adds 5,000 that a selector picked, and trains from scratch.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from build_fashion import FASHION_MNIST, read_split
from lenet import lenet, save_images, save_truth

from failrank import Project
from failrank.training.layers import network_rate
from failrank.training.loop import Examples, batches, optimise, seeded

SELECTORS = ("random", "maxp", "kl_p", "var_p", "nc")
INITIAL = 10_000
ADDED = 5000
ROUNDS = 3
SEEDS = 3
STEPS = 1200
BATCH = 128


def initial_model(images: np.ndarray, labels: np.ndarray) -> torch.nn.Module:
    """On the same schedule as the rounds, so that only the data differs."""
    pixels = torch.tensor(images)[:, None] / 255
    part = Examples(lambda rows: pixels[rows], np.arange(len(labels)), labels, STEPS * BATCH)
    with seeded(0):
        model = lenet()
        weights = list(model.parameters())
        list(optimise(model, weights, batches([part], BATCH, 10, 0), STEPS, network_rate(weights, True)))
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=FASHION_MNIST)
    source = parser.parse_args().source
    (images, labels), (test_images, test_labels) = (read_split(source, split) for split in ("train", "t10k"))
    initial, candidates = np.split(np.random.default_rng(0).permutation(len(images)), [INITIAL])

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        names = [f"{row:05}.png" for row in range(len(candidates))]
        sets = {"train": (images[initial], labels[initial]), "holdout": (test_images, test_labels)}
        for name, (pictures, classes) in sets.items():
            save_images(folder / name, [f"{label}/{row}.png" for row, label in enumerate(classes)], pictures)
        project = Project.create(
            folder / "project",
            images=save_images(folder / "pool", names, images[candidates]),
            model=initial_model(*sets["train"]),
            train=folder / "train",
            holdout=folder / "holdout",
            truth=save_truth(folder / "truth.csv", names, labels[candidates]),
            encoder="none",
        )
        result = project.simulate(
            SELECTORS,
            rounds=ROUNDS,
            labels=ADDED,
            seeds=SEEDS,
            mode="scratch",
            soft_labels=False,
            augment=False,
            steps=STEPS,
        )

    sizes = " | ".join(f"{INITIAL + turn * ADDED:,}" for turn in range(ROUNDS + 1))
    print(f"| Selector | {sizes} | Seeds, last round | Loss | Against the best |\n|{'---|' * (ROUNDS + 5)}")
    for entry in result["selectors"]:
        mean, low, high = ([100 * value for value in entry["accuracy"][key]] for key in ("mean", "low", "high"))
        cells = [*(f"{value:.1f}" for value in mean), f"{low[-1]:.1f} to {high[-1]:.1f}"]
        print(f"| {entry['selector']} | {' | '.join(cells)} | {entry['loss']['mean'][-1]:.3f} | {entry['standing']} |")


if __name__ == "__main__":
    main()
