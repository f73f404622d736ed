"""Builds DATA/pools/fashion.npz from the public Fashion-MNIST files, so that anyone can run the benchmarks on it.

The pool is the test set. It trains two small models on parts of the training set, and embeds the pool with the default
encoder, which is downloaded once.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import torch

from failrank.errors import FailrankError, cause_of

DEMO_SCRIPT = runpy.run_path(str(Path(__file__).resolve().parents[1] / "scripts" / "make_demo_assets.py"))
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# Training images of each class. Model b, like the demo's, sees few coats, sandals and bags.
TRAINING_COUNTS = {"a": [1000] * 10, "b": list(DEMO_SCRIPT["TRAINING_COUNTS"].values())}
read_split = DEMO_SCRIPT["read_split"]


def build(source: Path, file: Path) -> None:
    if file.exists():
        raise FailrankError("already exists; name another folder", path=file)
    try:
        images, labels = read_split(source, "train")
        pool, truth = read_split(source, "t10k")
    except (OSError, EOFError, ValueError) as error:
        raise FailrankError(f"needs Fashion-MNIST's four .gz files: {cause_of(error)}", path=source) from error
    file.parent.mkdir(parents=True, exist_ok=True)
    arrays = {"truth": truth}
    random = np.random.default_rng(1)
    for name, counts in TRAINING_COUNTS.items():
        parts = [random.choice(np.flatnonzero(labels == code), n, replace=False) for code, n in enumerate(counts)]
        rows = np.concatenate(parts)
        model = DEMO_SCRIPT["train"](images[rows], labels[rows])
        with torch.no_grad():
            arrays[f"logits_{name}"] = logits = model(DEMO_SCRIPT["as_batch"](pool)).numpy()
        print(f"Model {name} is right on {np.mean(logits.argmax(axis=1) == truth):.1%}", flush=True)
    np.savez(file, embeddings=DEMO_SCRIPT["embed"](pool), **arrays)
    print(f"Wrote {file}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder, which is made if need be")
    parser.add_argument("--source", type=Path, default=FASHION_MNIST, help="the folder of the four .gz files")
    options = parser.parse_args()
    try:
        build(options.source, options.data / "pools" / "fashion.npz")
    except FailrankError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
