"""The time and memory from arrays to a first queue, for ten times the items, and the neighbours' recall."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from large_pools import folders, write_pool

from failrank.neighbors import POOL_NEIGHBORS
from failrank.workspace import Workspace

PAIRS = ((20_000, 200_000), (100_000, 1_000_000))
MAX_TIME = 15
MAX_MEMORY = 10
_RECALL_SAMPLE = 500
# The peak is read inside, since a child's rusage starts from its parent's size.
PREPARE = """
import pathlib, re
from failrank import Project
Project.create("project", probs="probs.npy", embeddings="embeddings.npy", classes="classes.txt").queue(64)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def prepare(pool: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes, in a process of its own."""
    shutil.rmtree(pool / "project", ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PREPARE], cwd=pool, check=True, capture_output=True)
    return time.perf_counter() - start, int(done.stdout) * 1024 / 1e9


def recall(project: Path) -> float:
    """The share of a sample's true neighbours, by brute force, that the project lists."""
    signals = Workspace(project).signals
    rows = np.random.default_rng(0).choice(len(signals.context), _RECALL_SAMPLE, replace=False)
    found = 0
    for part in np.split(rows, 10):
        true = np.argpartition(signals.context[part] @ signals.context.T, -POOL_NEIGHBORS - 1)[:, -POOL_NEIGHBORS - 1 :]
        found += sum(len(np.intersect1d(*lists)) for lists in zip(true, signals.neighbors[part], strict=True))
    return found / (_RECALL_SAMPLE * POOL_NEIGHBORS)


def main() -> None:
    met = True
    print("| Items | Time | Over a tenth's | Peak memory | Over a tenth's | Recall of 20 neighbours |\n|" + "---|" * 6)
    with folders(__doc__) as (data, work):
        for pair in PAIRS:
            before = None
            for items in pair:
                pool = write_pool(data, work, items)
                figures = np.array(prepare(pool))
                ratios = ["", ""] if before is None else [f"{ratio:.1f} ×" for ratio in figures / before]
                met &= before is None or bool(np.all(figures / before <= (MAX_TIME, MAX_MEMORY)))
                cells = f"{figures[0]:.1f} s | {ratios[0]} | {figures[1]:.2f} GB | {ratios[1]}"
                print(f"| {items:,} | {cells} | {recall(pool / 'project'):.1%} |", flush=True)
                before = figures
    if not met:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
