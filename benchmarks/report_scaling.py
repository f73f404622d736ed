"""The report's CPU time with 10,000 labels and with 100,000. Exits with an error on a miss."""

import sys
import time

import numpy as np
from large_pools import folders, large_project

ITEMS = 120_000
LABELS = (10_000, 100_000)
AUDITED = 200
FLIPPED_SHARE = 0.01
MAX_RATIO = 10


def main() -> None:
    seconds = []
    print("| Labels | CPU seconds | Flipped labels listed, % |\n|---|---|---|")
    with folders(__doc__) as (data, work):
        for count in LABELS:
            with large_project(data, work, ITEMS) as (project, truth):
                random = np.random.default_rng(0)
                rows = random.permutation(ITEMS)[:count]
                flipped = rows[: round(FLIPPED_SHARE * count)]
                given = truth.copy()
                given[flipped] = (given[flipped] + random.integers(1, 10, len(flipped))) % 10
                project.label({str(row): str(given[row]) for row in rows})
                project.label({item: str(truth[int(item)]) for item in project.audit(AUDITED)})
                start = time.process_time()
                report = project.report(work / "report.html")
                seconds.append(time.process_time() - start)
            listed = np.isin(flipped, [int(entry["item"]) for entry in report["review"]]).mean()
            print(f"| {count:,} | {seconds[-1]:.1f} | {100 * listed:.0f} |", flush=True)
    ratio = seconds[1] / seconds[0]
    print(f"\nTen times the labels take {ratio:.1f} times as long. The target is at most {MAX_RATIO}.")
    if ratio > MAX_RATIO:
        sys.exit("Missed")


if __name__ == "__main__":
    main()
