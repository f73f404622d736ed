"""Kendall's tau between each selector's score and failure, on real CIFAR-10 images mixed with adversarial ones.

    python benchmarks/adversarial_selection.py DATA WORK

As in sections 5.2.2 and 6.2.1 of Ma et al., "Test Selection for Deep Learning Systems": each attack's misclassified
images join the real ones that they were made from. No selector is given a label.
"""

import argparse
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cifar_project import CLASSES, cifar_project

from failrank import Project
from failrank.evaluation.metrics import kendall_tau
from failrank.generation.plan import ATTACKS
from failrank.ranking.registry import DEFAULT_SELECTOR, SELECTORS
from failrank.ranking.selector import Options
from failrank.records import UNANSWERED, no_progress
from failrank.state.labeled_sets import read_labeled_set
from failrank.workspace import Workspace

COMPARED = (
    *("maxp", "deepgini", "margin", "var", "weighted_var", "kl", "lsa", "dsa", "silhouette"),
    *("nc", "kmnc", "nbc", "snac", "disagreement"),
)
PAPER = {"maxp": " (paper, with attacks: 0.64 to 0.78)"}
REAL = "real"

# Each image's file, with its true class.
Labeled = dict[Path, str]


def sample(root: Path, count: int) -> Labeled:
    """The images that `generate` starts from, given that many seeds."""
    names, codes = read_labeled_set(root, CLASSES)
    return {root / names[row]: CLASSES[codes[row]] for row in np.random.default_rng(0).permutation(len(names))[:count]}


def attacked(project: Project, method: str, count: int, real: Labeled) -> Labeled:
    """An earlier run is used again."""
    wanted = {"method": method, "source": "holdout", "seeds": count, "seed": 0}
    runs = [run for run in project.runs() if wanted.items() <= run["settings"].items()]
    cases = (
        project.cases(runs[0]["run"]) if runs else project.generate(method, source="holdout", seeds=count)["failures"]
    )
    if any(project.path / "holdout" / case["source"] not in real for case in cases):
        raise SystemExit(f"{method} started from other images than the real ones")
    return {Path(case["path"]): label for case in cases if (label := case["label"]) is not None}


def linked(images: Labeled, root: Path) -> Path:
    for number, (file, label) in enumerate(images.items()):
        (root / label).mkdir(parents=True, exist_ok=True)
        (root / label / f"{number}{file.suffix}").symlink_to(file.resolve())
    return root


def measure(models: Path, images: Labeled, train: Path, work: Path, passes: int, encode: bool) -> dict[str, str]:
    """One column of the table."""
    project = Project.create(
        work / "project",
        images=linked(images, work / "pool"),
        model=f"{models}:cifar_a",
        classes=CLASSES,
        train=train,
        encoder=None if encode else "none",
        encoder_size=98 if encode else None,  # As for the whole CIFAR-10 pool, however few the images.
    )
    for other in "bc":
        project.add_model(f"{models}:cifar_{other}")
    workspace = Workspace(project.path)
    options = Options(passes=passes)
    wrong = workspace.signals.predicted != [CLASSES.index(Path(name).parent.name) for name in workspace.names]
    share = wrong.mean()
    labels = np.full(len(wrong), UNANSWERED)
    column = {
        "Images": f"{len(wrong):,}",
        "Share of failures": f"{share:.2f}",
        "Ceiling for a score without ties": f"{math.sqrt(2 * share * (1 - share)):.2f}",
    }
    for name in (*COMPARED, DEFAULT_SELECTOR) if encode else COMPARED:
        selector = SELECTORS[name](workspace.on_demand.signals_for(name, options, no_progress), options)
        tau = kendall_tau(selector.scores(labels, selector.fit(labels)), wrong)
        column[f"`{name}`{PAPER.get(name, '')}"] = f"{tau:.2f}"
    return column


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("work", type=Path, help="keeps the project and the attacks' images")
    parser.add_argument("--images", type=int, default=500, help="real ones, from the holdout")
    parser.add_argument("--train", type=int, default=2000, help="training images, for surprise and coverage")
    parser.add_argument("--passes", type=int, default=50, help="of dropout")
    parser.add_argument(
        "--encode",
        nargs="*",
        choices=(REAL, *ATTACKS),
        default=(REAL, "fgsm"),
        help=f"the sets to run the slow context encoder on, for the selector {DEFAULT_SELECTOR}",
    )
    options = parser.parse_args()

    project = cifar_project(options.data, "a", options.work)[0]
    real = sample(project.path / "holdout", options.images)
    sets = {REAL: real}
    for method in ATTACKS:
        # The paper, too, gives the slow CW a tenth of the images.
        sets[method] = real | attacked(project, method, options.images // (10 if method == "cw" else 1), real)

    models = options.data / "models" / "small_cnn.py"
    columns = []
    with TemporaryDirectory(dir=options.work) as scratch:
        train = linked(sample(project.path / "train", options.train), Path(scratch, "train"))
        for name, images in sets.items():
            columns.append(measure(models, images, train, Path(scratch, name), options.passes, name in options.encode))
    print(f"| Kendall's tau | Real only | {' | '.join(f'+ {method}' for method in ATTACKS)} |")
    print("|---" * (len(sets) + 1) + "|")
    for row in max(columns, key=len):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns)} |")


if __name__ == "__main__":
    main()
