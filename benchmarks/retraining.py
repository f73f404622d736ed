"""What 500 simulated labels buy on CIFAR-10, in real rounds with default settings. Exits with an error on a miss."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from cifar_project import cifar_project

from failrank import Project
from failrank.results import Gain, Version

LABELS = 500
BATCH = 10


class Arm(NamedTuple):
    model: str
    selector: str | None  # picks the labels
    method: Literal["plain", "no soft labels", "default"]


DEFAULT = Arm("b", "failrank", "default")
PLAIN = Arm("b", "random", "plain")
STRONG = Arm("a", "failrank", "default")
RANDOM_HARD = Arm("b", "random", "no soft labels")
HUNTED_HARD = Arm("b", "failrank", "no soft labels")
ARMS = (
    PLAIN,
    DEFAULT,
    RANDOM_HARD,
    HUNTED_HARD,
    Arm("b", None, "default"),
    Arm("b", "random", "default"),
    Arm("b", "margin", "default"),
    STRONG,
)


def one_round(project: Project, truth: dict[str, str], arm: Arm, seed: int) -> Version:
    project.label(dict.fromkeys(project.labels()))
    for _ in range(LABELS // BATCH if arm.selector else 0):
        project.label({entry.item: truth[entry.item] for entry in project.queue(BATCH, str(arm.selector), seed=seed)})
    if arm.method != "plain":
        return project.retrain(soft_labels=arm.method == "default", seed=seed)
    # As one would without failrank: file the labeled images under the training set, and train on with that.
    added = {project.path / "train" / label / f"new-{item}": item for item, label in project.labels().items()}
    for link, item in added.items():
        link.symlink_to(project.path / "pool" / item)
    project.label(dict.fromkeys(project.labels()))
    record = project.retrain(soft_labels=False, seed=seed)
    for link in added:
        link.unlink()
    return record


def gain_of(record: Version) -> Gain:
    assert record["holdout"] is not None
    return record["holdout"]["gain"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--seeds", type=int, default=3, help="rounds for each row")
    options = parser.parse_args()
    print("| Model | Labels | Training | Points gained | Seeds | Slowest round |\n|---|---|---|---|---|---|")
    gains: dict[Arm, float] = {}
    rounds: dict[Arm, list[Version]] = {}
    with tempfile.TemporaryDirectory() as work:
        for arm in ARMS:
            project, truth = cifar_project(options.data, arm.model, Path(work))
            rounds[arm] = [one_round(project, truth, arm, seed) for seed in range(options.seeds)]
            each = [100 * gain_of(record)["gain"] for record in rounds[arm]]
            gains[arm], slowest = float(np.mean(each)), max(record["seconds"] for record in rounds[arm])
            cells = [arm.model, arm.selector or "none", arm.method, f"{gains[arm]:+.1f}"]
            print(f"| {' | '.join(cells)} | {min(each):+.1f} to {max(each):+.1f} | {slowest:.0f} s |", flush=True)

    slowest = max(record["seconds"] for records in rounds.values() for record in records)
    worse = sum(gain_of(record)["verdict"] == "worse" for record in rounds[STRONG])
    ratio = gains[DEFAULT] / gains[PLAIN]
    by_selector = gains[HUNTED_HARD] - gains[RANDOM_HARD]
    targets = [
        ("Model b's gain with default settings", f"{gains[DEFAULT]:+.1f}", "≥ +9", gains[DEFAULT] >= 9),
        ("That over random labels with plain fine-tuning", f"{ratio:.2f} ×", "≥ 2 ×", ratio >= 2),
        ("That over random labels with no soft labels", f"{gains[DEFAULT] / gains[RANDOM_HARD]:.2f} ×", "", True),
        ("The share of drawing new labels more often", f"{gains[RANDOM_HARD] - gains[PLAIN]:+.1f}", "", True),
        ("The selector's share, on top of that", f"{by_selector:+.1f}", "", True),
        ("The soft labels' share, on top of that", f"{gains[DEFAULT] - gains[HUNTED_HARD]:+.1f}", "", True),
        ("The slowest round", f"{slowest:.0f} s", "≤ 180 s", slowest <= 180),
        ("Rounds in which model a is worse, beyond noise", f"{worse} of {options.seeds}", "none", worse == 0),
    ]
    print("\n| Measure | Result | Target |\n|---|---|---|")
    for name, value, target, _ in targets:
        print(f"| {name} | {value} | {target} |")
    if missed := [name for name, _, _, met in targets if not met]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
