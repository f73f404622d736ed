"""What 500 simulated labels buy on CIFAR-10, in real rounds with default settings. Exits with an error on a miss."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cifar_project import cifar_project

from failrank import Project

LABELS, BATCH, SEEDS = 500, 10, 3
# The model, the selector that picks the labels, and whether soft labels join them.
Arm = tuple[str, str | None, bool]
DEFAULT, BASELINE, PLAIN, STRONG = (
    ("b", "failrank", True),
    ("b", "random", False),
    ("b", "failrank", False),
    ("a", "failrank", True),
)
ARMS: tuple[Arm, ...] = (
    ("b", None, False),
    BASELINE,
    PLAIN,
    ("b", None, True),
    ("b", "random", True),
    DEFAULT,
    ("b", "failrank_teach", True),
    STRONG,
)


def one_round(project: Project, truth: dict[str, str], selector: str | None, soft: bool, seed: int) -> dict[str, Any]:
    project.label(dict.fromkeys(project.labels()))
    for _ in range(LABELS // BATCH if selector else 0):
        project.label({entry.item: truth[entry.item] for entry in project.queue(BATCH, str(selector), seed=seed)})
    return project.retrain(soft_labels=soft, seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data
    print("| Model | Labels | Soft labels | Points gained | Seeds | Slowest round |\n|---|---|---|---|---|---|")
    gains: dict[Arm, float] = {}
    rounds: dict[Arm, list[dict[str, Any]]] = {}
    with tempfile.TemporaryDirectory() as work:
        for arm in ARMS:
            model, selector, soft = arm
            project, truth = cifar_project(data, model, Path(work))
            rounds[arm] = [one_round(project, truth, selector, soft, seed) for seed in range(SEEDS)]
            each = [100 * record["holdout"]["gain"]["gain"] for record in rounds[arm]]
            gains[arm], slowest = float(np.mean(each)), max(record["seconds"] for record in rounds[arm])
            cells = [model, selector or "none", "yes" if soft else "no", f"{gains[arm]:+.1f}"]
            print(f"| {' | '.join(cells)} | {min(each):+.1f} to {max(each):+.1f} | {slowest:.0f} s |", flush=True)

    slowest = max(record["seconds"] for records in rounds.values() for record in records)
    worse = sum(record["holdout"]["gain"]["verdict"] == "worse" for record in rounds[STRONG])
    ratio = gains[DEFAULT] / gains[BASELINE]
    targets = [
        ("Model b's gain with default settings", f"{gains[DEFAULT]:+.1f}", "≥ +9", gains[DEFAULT] >= 9),
        ("That over random labels with plain fine-tuning", f"{ratio:.2f} ×", "≥ 2 ×", ratio >= 2),
        ("The selector's share: its labels against random ones", f"{gains[PLAIN] - gains[BASELINE]:+.1f}", "", True),
        ("The soft labels' share, on top of that", f"{gains[DEFAULT] - gains[PLAIN]:+.1f}", "", True),
        ("The slowest round", f"{slowest:.0f} s", "≤ 180 s", slowest <= 180),
        ("Rounds in which model a is worse, beyond noise", f"{worse} of {SEEDS}", "none", worse == 0),
    ]
    print("\n| Measure | Result | Target |\n|---|---|---|")
    for name, value, target, _ in targets:
        print(f"| {name} | {value} | {target} |")
    if missed := [name for name, _, _, met in targets if not met]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
