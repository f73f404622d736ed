"""The time from one stored label to a new queue, beside building the selector anew, on real embeddings."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from failrank import Project
from pools import load_pools

LABELS_BEFORE, STEPS, QUEUE = 500, 60, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    pool = next(load_pools(parser.parse_args().data))
    probs, embeddings, truth = pool.probs, pool.embeddings, pool.truth
    print(f"{len(truth):,} items, {LABELS_BEFORE} labels in\n")
    print("| Selector | Label to new queue, median | Slowest, with a refit | From scratch |\n|---|---|---|---|")
    for selector in ("deepgini", "failrank", "testrank"):
        with tempfile.TemporaryDirectory() as folder:
            project = Project.create(folder, probs=probs, embeddings=embeddings, classes=list("0123456789"))
            project.label({str(row): str(truth[row]) for row in range(LABELS_BEFORE)})
            queue, times = project.queue(QUEUE, selector), []
            for _ in range(STEPS):
                start = time.perf_counter()
                project.label({queue[0].item: str(truth[int(queue[0].item)])})
                queue = project.queue(QUEUE, selector)
                times.append(time.perf_counter() - start)
            start = time.perf_counter()
            Project.open(folder).queue(QUEUE, selector)
            figures = (np.median(times), max(times), time.perf_counter() - start)
        print(f"| {selector} | {' | '.join(f'{1000 * seconds:.0f} ms' for seconds in figures)} |", flush=True)


if __name__ == "__main__":
    main()
