"""The README's table: the failures that each selector finds in 500 simulated labels, on each pool that DATA holds."""

import argparse
from pathlib import Path

import numpy as np

from failrank.ranking.selector import Signals
from pools import load_pools
from ranking import LIVE_LABELS, run

SELECTORS = ("random", "maxp", "deepgini", "testrank", "failrank")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data
    held = [name for name in ("cifar10", "fashion", "grocery") if (data / "pools" / f"{name}.npz").exists()]
    if not held:
        raise SystemExit(f"{data}: holds no pool. Make one with `python benchmarks/build_fashion.py {data}`.")
    print(f"| Pool | Model's accuracy | {' | '.join(SELECTORS)} |\n|{'---|' * (len(SELECTORS) + 2)}")
    for pool in (whole.live_part() for whole in load_pools(data, held)):
        signals = Signals.from_arrays(pool.probs, pool.embeddings)
        found = [str(run(name, signals, pool.truth, LIVE_LABELS)[0][:LIVE_LABELS].sum()) for name in SELECTORS]
        print(f"| {pool.name} | {np.mean(signals.predicted == pool.truth):.1%} | {' | '.join(found)} |", flush=True)


if __name__ == "__main__":
    main()
