"""How the first queue of a project that was just opened grows with its labels, and how good that queue is."""

import sys
import time

import numpy as np
from large_pools import folders, large_project
from threadpoolctl import threadpool_limits

from failrank import Project
from failrank.evaluation.metrics import atrc
from failrank.records import Ints

ITEMS = 120_000
LABELS = (10_000, 100_000)
QUEUE = 64
REPEATS = 3
MAX_RATIO = 10


def first_queue(project: Project) -> tuple[float, float]:
    """CPU seconds on one thread, to open the project and then for its queue."""
    with threadpool_limits(1):
        start = time.process_time()
        opened = Project.open(project.path)
        middle = time.process_time()
        opened.queue(QUEUE)
        return middle - start, time.process_time() - middle


def quality(project: Project, truth: Ints) -> float:
    return atrc(np.array([entry.predicted != str(truth[int(entry.item)]) for entry in project.queue(ITEMS)]))


def main() -> None:
    seconds = []
    print("| Labels | Opening | First queue | ATRC of the rest |\n|" + "---|" * 4)
    with folders(__doc__) as (data, work):
        for labels in LABELS:
            with large_project(data, work, ITEMS) as (project, truth):
                rows = np.random.default_rng(0).permutation(ITEMS)[:labels]
                project.label({str(row): str(truth[row]) for row in rows})
                score = quality(project, truth)  # This also does the imports, and fills the caches.
                opening, queue = np.min([first_queue(project) for _ in range(REPEATS)], axis=0)
                seconds.append(queue)
                print(f"| {labels:,} | {opening:.2f} s | {queue:.2f} s | {score:.2f} |", flush=True)
    ratio = seconds[1] / seconds[0]
    print(f"\nTen times the labels take {ratio:.1f} times as long (target: at most {MAX_RATIO}).")
    if ratio > MAX_RATIO:
        sys.exit("The target was missed.")


if __name__ == "__main__":
    main()
