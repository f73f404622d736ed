"""Does a round on generated cases make CIFAR-10 model a better under transformations of images that it never saw?

    python benchmarks/stress_retraining.py DATA WORK

DeepTest starts from the model's training set, and every case is accepted unreviewed. The round is measured on the
holdout, each image under every transformation at one random severity, beside the same round without the cases.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from cifar_project import cifar_project, cifar_tensors

from failrank.cli.tables import aligned
from failrank.generation.plan import SEVERITIES, TRANSFORMATIONS
from failrank.generation.transformations import Step, transformed
from failrank.models.classifier import Classifier
from failrank.records import Mask, no_progress
from failrank.state.predictor import predictor_of
from failrank.store.folder import ProjectFolder

# The default of 30 would take half as long again.
STACKED_TRIES = 5


def wrong_on(classifier: Classifier, images: torch.Tensor, truth: torch.Tensor) -> Mask:
    logits = torch.cat(
        [
            classifier.run(classifier, batch)
            for batch in torch.split(images.contiguous(memory_format=torch.channels_last), 250)
        ]
    )
    return np.asarray(logits.argmax(dim=1) != truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sources", type=int, default=11_250)
    parser.add_argument("--seeds", type=int, default=1, help="of training")
    options = parser.parse_args()

    project = cifar_project(options.data, "a", options.work)[0]
    if not any(run["settings"]["source"] == "train" for run in project.runs()):
        run = project.generate("deeptest", source="train", seeds=options.sources, calls=STACKED_TRIES)
        project.review_cases({case["id"]: True for case in run["failures"]})
        print(f"{len(run['failures']):,} cases from {run['sources']:,} sources in {run['seconds']:.0f} s")
    versions = {"Original": [0]}
    for title, cases in (("With the cases", True), ("The same round without", False)):
        steps = project.versions()[-1]["settings"]["steps"] if not cases else None
        rounds = [project.retrain(cases=cases, steps=steps, seed=seed) for seed in range(options.seeds)]
        versions[title] = [record["version"] for record in rounds]
        print(f"{title}: {rounds[0]['settings']['steps']:,} steps in {rounds[0]['seconds']:.0f} s")

    folder = ProjectFolder(project.path)
    random = np.random.default_rng(2**40)
    images, truth = cifar_tensors(project.path / "holdout")
    models = {
        title: [predictor_of(folder, n).load(no_progress) for n in numbers] for title, numbers in versions.items()
    }
    errors = {"Clean": {title: [wrong_on(model, images, truth) for model in each] for title, each in models.items()}}
    for name in TRANSFORMATIONS:
        chains = [[Step(name, int(random.choice(SEVERITIES)), int(random.integers(2**31)))] for _ in images]
        changed = transformed(images, chains)
        errors[name] = {title: [wrong_on(model, changed, truth) for model in each] for title, each in models.items()}
    errors["All nine"] = {title: list(np.hstack([errors[name][title] for name in TRANSFORMATIONS])) for title in models}
    rows = [
        [name, *(" / ".join(f"{100 * run.mean():.1f}" for run in runs) for runs in by.values())]
        for name, by in errors.items()
    ]
    print(aligned([["Errors, % (by seed)", *models], *rows]))

    (old, new), (clean_old, clean_new) = (
        [np.mean(errors[name][title]) for title in list(models)[:2]] for name in ("All nine", "Clean")
    )
    print(f"Errors under transformations fall by {1 - new / old:.1%}.")
    print(f"Clean accuracy moves by {100 * (clean_old - clean_new):+.1f} points.")
    if new > 0.75 * old or clean_new > clean_old + 0.01:
        raise SystemExit("Missed: a quarter fewer errors, for at most one point")


if __name__ == "__main__":
    main()
