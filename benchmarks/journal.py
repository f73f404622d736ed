"""The indexing journal at a million images: the time and memory to write it, and to resume from it."""

import argparse
import tempfile
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np

from failrank.store.journal import NO_DIGESTS, Journal, holds

_WIDTHS = {"probs": 10, "embeddings": 384}
_BATCH = 1000
_WITNESS = np.ones(3, np.float32)


def write(folder: Path, digests: list[str]) -> None:
    """Each entry holds its own row number, so that `resume` can be checked."""
    with closing(Journal(folder, _WITNESS)) as journal:
        for start in range(0, len(digests), _BATCH):
            part = digests[start : start + _BATCH]
            rows = np.arange(start, start + len(part), dtype=np.float32)[:, None]
            journal.add(part, {kind: rows.repeat(width, axis=1) for kind, width in _WIDTHS.items()})


def resume(folder: Path, digests: list[str]) -> None:
    journal = Journal(folder, _WITNESS)
    rows = np.arange(len(digests))
    arrays = {kind: np.empty((len(digests), width), np.float32) for kind, width in _WIDTHS.items()}
    lost = journal.fill(arrays, rows, np.array(digests, NO_DIGESTS.dtype))
    found = all(holds(journal.digests, digest) for digest in digests[::100])
    if len(lost) or not found or not all(np.array_equal(array[:, -1], rows) for array in arrays.values()):
        raise SystemExit("The journal gave back other values than it was given.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1_000_000)
    count = parser.parse_args().images
    text = np.random.default_rng(0).bytes(16 * count).hex()
    digests = [text[start : start + 32] for start in range(0, len(text), 32)]
    print(f"{count:,} made-up entries, whose arrays are {4 * count * sum(_WIDTHS.values()) / 1e6:,.0f} MB:\n")
    print("| Step | Seconds | CPU seconds | Peak allocated, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for step in (write, resume):
            tracemalloc.start()
            clock = time.perf_counter()
            cpu = time.process_time()
            step(Path(folder), digests)
            seconds = f"{time.perf_counter() - clock:.1f} | {time.process_time() - cpu:.1f}"
            print(f"| {step.__name__} | {seconds} | {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} |", flush=True)
            tracemalloc.stop()


if __name__ == "__main__":
    main()
