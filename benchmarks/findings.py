"""What the report finds where there is no pattern, and where there is one, by simulated labeling through the API."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from failrank import Project
from failrank.formats.report.words import findings
from failrank.records import Floats, Ints, Mask
from failrank.results import Report

DIMENSIONS = 64
HUNTED = 100
AUDITED = 100
BATCH = 20
SLICES = 20
COLUMNS = 3
FLIPPED = 10
MAX_FALSE = 5
MIN_PLANTED = 80


@dataclass(frozen=True)
class Case:
    probs: Floats
    embeddings: Floats
    truth: Ints
    cluster: Ints  # of like images
    sites: Ints  # (N, COLUMNS), the metadata


def made_case(random: np.random.Generator, size: int, classes: int, failing: float) -> Case:
    """Each class is a cluster, or several. The model fails on random images, and gives them random answers."""
    clusters = max(classes, 20)
    cluster = random.integers(clusters, size=size)
    truth = cluster % classes
    embeddings = random.normal(size=(clusters, DIMENSIONS))[cluster] + random.normal(0, 0.7, (size, DIMENSIONS))
    probs = softmax(random.normal(size=(size, classes)) + (4 + np.log(classes)) * np.eye(classes)[truth], axis=1)
    # Values as uneven as real ones, down to a few images each.
    odds = np.arange(1, SLICES + 1) ** -2.0
    case = Case(probs, embeddings, truth, cluster, random.choice(SLICES, (size, COLUMNS), p=odds / odds.sum()))
    return failing_on(case, random.random(size) < failing, random.integers(1, classes, size))


def failing_on(case: Case, wrong: Mask, shifts: Ints | int) -> Case:
    """The model takes these images for the class so many places after their own."""
    probs = case.probs.copy()
    rows = np.flatnonzero(wrong)
    said = probs[rows].argmax(axis=1)
    other = ((case.truth + shifts) % probs.shape[1])[rows]
    probs[rows, said], probs[rows, other] = probs[rows, other], probs[rows, said]
    return replace(case, probs=probs)


@contextmanager
def labeled(case: Case, hunted: int, audited: int) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as work:
        table = Path(work) / "sites.csv"
        lines = [",".join([str(row), *(f"v{value}" for value in values)]) for row, values in enumerate(case.sites)]
        table.write_text("\n".join([",".join(["item", *(f"c{column}" for column in range(COLUMNS))]), *lines]))
        names = [str(code) for code in range(case.probs.shape[1])]
        project = Project.create(
            Path(work) / "p", probs=case.probs, embeddings=case.embeddings, classes=names, metadata=table
        )
        for _ in range(hunted // BATCH):
            project.label({entry.item: str(case.truth[int(entry.item)]) for entry in project.queue(BATCH)})
        project.label({item: str(case.truth[int(item)]) for item in project.audit(audited)})
        yield project


def kinds_found(report: Report) -> list[bool]:
    """Whether it has a group, a weak class, a weak slice, and a label to review."""
    text = " ".join(findings(report))
    return [bool(report["groups"]), "weakest class" in text, "worse than overall" in text, bool(report["review"])]


def false_findings(repeats: int) -> float:
    print("| Images | Classes | Failing | Hunted | Audited | Group | Class | Slice | Label |\n" + "|---" * 9 + "|")
    rates = []
    for size, classes, failing, hunted, audited in (
        (1500, 1000, 0.007, BATCH, AUDITED),
        (1500, 1000, 0.2, BATCH, AUDITED),
        (2000, 81, 0.3, HUNTED, AUDITED),
        (2000, 10, 0.2, HUNTED, AUDITED),
        (2000, 2, 0.1, HUNTED, AUDITED),
        (2000, 10, 0.2, 0, 2 * AUDITED),
        (500, 10, 0.1, 0, 500),
    ):
        found = []
        for seed in range(repeats):
            with labeled(made_case(np.random.default_rng(seed), size, classes, failing), hunted, audited) as project:
                found.append(kinds_found(project.report()))
        rates.append(100 * np.mean(found, axis=0))
        cells = " | ".join(f"{rate:.0f}" for rate in rates[-1])
        print(f"| {size:,} | {classes:,} | {failing:.1%} | {hunted} | {audited} | {cells} |", flush=True)
    return float(np.max(rates))


def planted(repeats: int) -> float:
    print(f"\n| Classes | Group, {HUNTED} hunted | Group, {2 * HUNTED} | Slice | Wrong labels |\n" + "|---" * 5 + "|")
    rates = []
    for classes in (2, 10, 81):
        found = []
        for seed in range(repeats):
            random = np.random.default_rng(seed)
            case = made_case(random, 2000, classes, 0.05)
            blind = failing_on(case, (case.cluster == 0) & (random.random(2000) < 0.8), 1)
            groups = [group_found(blind, hunted) for hunted in (HUNTED, 2 * HUNTED)]
            weak = (case.sites[:, 0] == 1) & (random.random(2000) < 0.4)
            with labeled(failing_on(case, weak, random.integers(1, classes, 2000)), HUNTED, AUDITED) as p:
                sliced = any(line.startswith("By c0") and "v1" in line for line in findings(p.report()))
                found.append([*groups, sliced, flips_found(p, case, random)[0]])
        rates.append(100 * np.mean(found, axis=0))
        print(f"| {classes} | {' | '.join(f'{rate:.0f}' for rate in rates[-1])} |", flush=True)
    # The shorter hunt often ends before it reaches the planted cluster, so it has no target.
    return float(np.mean(rates, axis=0)[1:].min())


def group_found(case: Case, hunted: int) -> bool:
    with labeled(case, hunted, AUDITED) as project:
        groups = project.report()["groups"]
    return any(np.mean(case.cluster[list(map(int, group["items"]))] == 0) > 0.5 for group in groups)


def flips_found(project: Project, case: Case, random: np.random.Generator) -> tuple[float, int]:
    """Flip some labels. Returns the share listed of those that contradict the model, and the right labels listed."""
    classes = case.probs.shape[1]
    flipped = random.choice([int(item) for item in project.labels()], FLIPPED, replace=False)
    given = (case.truth[flipped] + random.integers(1, classes, FLIPPED)) % classes
    project.label({str(row): str(code) for row, code in zip(flipped, given, strict=True)})
    findable = flipped[given != case.probs[flipped].argmax(axis=1)]
    listed = [int(entry["item"]) for entry in project.report()["review"]]
    project.undo()
    return float(np.isin(findable, listed).mean()), len(np.setdiff1d(listed, flipped))


def grocery(data: Path) -> None:
    """A group is real if its class truly fails more often than the pool, or its confusion is one of five or more."""
    print("\n| Model | Labels | Groups | Real | Wrong labels found, % | Right labels listed |\n" + "|---" * 6 + "|")
    with np.load(data / "pools" / "grocery.npz") as arrays:
        truth = arrays["truth"].astype(np.int64)
        embeddings = arrays["embeddings"].astype(np.float32)
        logits = {model: arrays[f"logits_{model}"].astype(np.float32) for model in "ab"}
    for model, values in logits.items():
        random = np.random.default_rng(0)
        case = Case(softmax(values, axis=1), embeddings, truth, truth, random.integers(2, size=(len(truth), COLUMNS)))
        said = values.argmax(axis=1)
        for hunted in (HUNTED, 4 * HUNTED):
            with labeled(case, hunted, AUDITED) as project:
                groups = project.report()["groups"]
                pairs = [(int(g["true"][0]["class"] or -1), int(g["predicted"][0]["class"] or -1)) for g in groups]
                real = sum(
                    np.mean(said[truth == true] != true) > np.mean(said != truth)
                    or np.sum(said[truth == true] == answer) >= 5
                    for true, answer in pairs
                )
                share, right = np.mean([flips_found(project, case, random) for _ in range(10)], axis=0)
            print(f"| {model} | {hunted + AUDITED} | {len(groups)} | {real} | {100 * share:.0f} | {right:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--repeats", type=int, default=40, help="made-up pools for each row")
    options = parser.parse_args()
    false = false_findings(options.repeats)
    found = planted(options.repeats // 2)
    grocery(options.data)
    print(f"\nReports with a false finding, worst kind and row: {false:.1f}%. The target is at most {MAX_FALSE}%.")
    print(f"Planted patterns found, worst kind: {found:.0f}%. The target is at least {MIN_PLANTED}%.")
    if false > MAX_FALSE or found < MIN_PLANTED:
        sys.exit("Missed")


if __name__ == "__main__":
    main()
