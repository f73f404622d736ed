"""The accuracy estimate and the review queue, by simulated labeling through the API. Exits with an error on a miss."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from failrank import Project
from failrank.formats.report.words import group_title
from failrank.records import Floats
from pools import Pool, load_pools

HUNTED = 200
AUDITED = 200
STOPPED = 50
BATCH = 10
REPEATS = 500
MIXED_REPEATS = 200
MIXED_AUDITS = 4
LABELS = 2000
FLIPPED = 100
REVIEWED = 150
FLIP_SEEDS = 3
TOP_GROUPS = 3


class Simulation:
    def __init__(self, pool: Pool, folder: Path) -> None:
        self.truth = pool.truth
        self.accuracy = float(np.mean(pool.logits.argmax(axis=1) == pool.truth))
        names = [str(code) for code in range(pool.logits.shape[1])]
        self.project = Project.create(folder, probs=pool.probs, embeddings=pool.embeddings, classes=names)

    def answer(self, items: Sequence[str]) -> None:
        self.project.label({item: str(self.truth[int(item)]) for item in items})

    def hunt(self, count: int, batch: int = BATCH) -> None:
        for _ in range(count // batch):
            self.answer([entry.item for entry in self.project.queue(batch)])

    def checkpoint(self) -> Callable[[], object]:
        """Returns a function that puts the project back as it is now."""
        database = self.project.path / "failrank.db"
        content = database.read_bytes()
        return lambda: database.write_bytes(content)

    def estimate(self) -> list[float]:
        estimate = self.project.estimate()
        return [estimate.accuracy, estimate.low, estimate.high]

    def figures(self, estimates: Floats, labels: int) -> dict[str, float]:
        """Beside as many random labels: their Wilson intervals, drawn here, and their exact mean squared error."""
        size = len(self.truth)
        (value, low, high) = estimates.T
        right = round(self.accuracy * size)
        counts = np.random.default_rng(0).hypergeometric(right, size - right, labels, REPEATS)
        wilson = np.mean([np.diff(binomtest(int(count), labels).proportion_ci(method="wilson")) for count in counts])
        random_error = self.accuracy * (1 - self.accuracy) / labels * (size - labels) / (size - 1)
        return {
            "covered": 100 * np.mean((low <= self.accuracy) & (self.accuracy <= high)),
            "width": 100 * np.mean(high - low),
            "wilson": 100 * float(wilson),
            "bias": 100 * (np.mean(value) - self.accuracy),
            "worth": random_error / np.mean((value - self.accuracy) ** 2),
        }


def audits(simulation: Simulation) -> dict[str, dict[str, float]]:
    project = simulation.project
    simulation.hunt(HUNTED)
    restore = simulation.checkpoint()
    stopped = []
    whole = []
    mixed = []
    for seed in range(REPEATS):
        items = project.audit(AUDITED, seed)
        simulation.answer(items[:STOPPED])
        stopped.append(simulation.estimate())
        simulation.answer(items[STOPPED:])
        whole.append(simulation.estimate())
        restore()
    for seed in range(MIXED_REPEATS):
        for _ in range(MIXED_AUDITS):
            simulation.answer(project.audit(2 * STOPPED, seed)[:STOPPED])
            simulation.hunt(STOPPED, STOPPED)
        mixed.append(simulation.estimate())
        restore()
    return {
        "whole": simulation.figures(np.array(whole), AUDITED),
        "stopped": simulation.figures(np.array(stopped), STOPPED),
        "mixed": simulation.figures(np.array(mixed), MIXED_AUDITS * STOPPED),
    }


def flips_found(simulation: Simulation, rows: np.ndarray, probs: Floats) -> tuple[float, float]:
    """Flipped labels in percent, in the review queue's first places and in those of the model's doubt alone."""
    project = simulation.project
    classes = probs.shape[1]
    found = []
    for seed in range(FLIP_SEEDS):
        random = np.random.default_rng(seed)
        given = simulation.truth.copy()
        flipped = random.choice(rows, FLIPPED, replace=False)
        given[flipped] = (given[flipped] + random.integers(1, classes, FLIPPED)) % classes
        project.label({str(row): str(given[row]) for row in rows})
        ours = [int(entry["item"]) for entry in project.report()["review"]]
        by_model = rows[np.argsort(probs[rows, given[rows]])]
        found.append([100 * np.isin(flipped, order[:REVIEWED]).mean() for order in (ours, by_model)])
        project.undo()
    ours_mean, model_mean = np.mean(found, axis=0)
    return ours_mean, model_mean


def top_groups(simulation: Simulation, data: Path) -> int:
    """How many of the first groups are of model b's starved classes: those with under an even share of its training."""
    with np.load(data / "pools" / "cifar10_splits.npz") as splits:
        names, counts = np.unique([Path(name).parent.name for name in splits["train_b"]], return_counts=True)
    starved = {str(code) for code in np.flatnonzero(counts < counts.mean())}
    simulation.answer(simulation.project.audit(AUDITED))
    groups = simulation.project.report()["groups"]
    for code, (name, count) in enumerate(zip(names, counts, strict=True)):
        print(f"Class {code} is {name}, with {count} training images", file=sys.stderr)
    for group in groups[:8]:
        print(f"{group_title(group)}: {group['share']:.1%}", file=sys.stderr)
    return sum(group["true"][0]["class"] in starved for group in groups[:TOP_GROUPS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data

    results = {}
    flips = {}
    starved = 0
    print("| Pool | Audit | Covers the truth, % | Width, points | Wilson's | Bias | Worth |\n" + "|---" * 7 + "|")
    for pool in (whole.live_part() for whole in load_pools(data)):
        with tempfile.TemporaryDirectory() as work:
            simulation = Simulation(pool, Path(work) / "audits")
            other = shutil.copytree(simulation.project.path, Path(work) / "flips")
            results[pool.name] = audits(simulation)
            if pool.name == "cifar10 b":
                starved = top_groups(simulation, data)
            simulation.project = Project.open(other)
            at_random = flips_found(simulation, np.arange(LABELS), pool.probs)
            simulation.hunt(LABELS, 5 * BATCH)
            hunted = np.array([int(item) for item in simulation.project.labels()])
            flips[pool.name] = (*at_random, *flips_found(simulation, hunted, pool.probs))
        for kind, row in results[pool.name].items():
            cells = f"{row['covered']:.1f} | {row['width']:.1f} | {row['wilson']:.1f} | {row['bias']:+.2f}"
            print(f"| {pool.name} | {kind} | {cells} | {row['worth']:.2f} |", flush=True)

    print("\n| Pool | Random labels: review queue | Model's doubt | Hunted labels: review queue | Model's doubt |")
    print("|---" * 5 + "|")
    for name, shares in flips.items():
        print(f"| {name} | {' | '.join(f'{share:.0f}' for share in shares)} |")

    single = [pool[kind] for pool in results.values() for kind in ("whole", "stopped")]
    worths = [pool["whole"]["worth"] for pool in results.values()]
    targets: list[tuple[str, float, float]] = [
        ("Coverage in percent, worst pool, whole or stopped", min(row["covered"] for row in single), 93),
        ("Wilson's width over the interval's, the same", min(row["wilson"] / row["width"] for row in single), 1),
        ("Random labels that an audit label is worth, mean", float(np.mean(worths)), 2.5),
        ("The same, worst pool", min(worths), 2),
        (f"Groups of starved classes among the first {TOP_GROUPS}, CIFAR-10 b", starved, TOP_GROUPS),
        (f"Flipped labels among the first {REVIEWED}, in percent, worst pool", min(f[0] for f in flips.values()), 80),
    ]
    print("\n| Measure | Result | Target |\n|---|---|---|")
    for name, value, target in targets:
        print(f"| {name} | {value:.3g} | ≥ {target:g} |")
    if missed := [name for name, value, target in targets if value < target]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
