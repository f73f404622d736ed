"""Failures in 500 live labels for the selectors that need mutants, a training set, other models or proofs.

Labeling is simulated. The seconds are the processor's, for a selector's first queue, and so for its on-demand signal.
"""

import argparse
import os
import runpy
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from cifar_project import cifar_project
from safetensors.torch import save_file

from failrank import Project
from failrank.bundle import ASSETS
from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded
from failrank.models.mutants import MutantRunner
from failrank.models.mutation_plan import MutationPlan
from failrank.records import no_progress
from failrank.workflows.ingest.demo import create_demo

CHEAP = ("deepgini", "mutation", "unfamiliar", "disagreement", "failrank", "random")
BUDGET = 500
EPOCHS = 8


def seconds_of(work: Callable[[], object]) -> float:
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def demo_with_rivals(work: Path) -> Project:
    """Its further models have the demo model's layers, and learn its training set from two other seeds."""
    create_demo(work / "demo", no_progress)
    project = Project.open(work / "demo")
    code = ASSETS / "demo" / "model.py"
    with np.load(ASSETS / "demo" / "images.npz") as arrays:
        images = torch.from_numpy(arrays["train"])[:, None].expand(-1, 3, -1, -1) / 255
        labels = torch.from_numpy(arrays["train_labels"]).long()
    for seed in (1, 2):
        torch.manual_seed(seed)
        network = runpy.run_path(str(code))["FashionNet"]()
        optimizer = torch.optim.Adam(network.parameters(), 3e-3)
        for _ in range(EPOCHS):
            for rows in torch.split(torch.randperm(len(labels)), 64):
                optimizer.zero_grad()
                torch.autograd.backward(torch.nn.functional.cross_entropy(network(images[rows]), labels[rows]))
                optimizer.step()
        save_file(network.state_dict(), weights := work / f"rival-{seed}.safetensors")
        project.add_model(f"{code}:load", weights=weights)
    return project


def cifar_with_rivals(data: Path, work: Path) -> Project:
    project = cifar_project(data, "a", work)[0]
    for rival in "bc":
        project.add_model(f"{data / 'models' / 'small_cnn.py'}:cifar_{rival}")
    return project


def report(title: str, project: Project, selectors: Sequence[str]) -> None:
    seconds = {name: seconds_of(partial(project.queue, 1, name)) for name in selectors}
    result = project.compare(selectors, budget=BUDGET)
    assert result["mode"] == "replay"
    print(f"\n{title}: {result['items']:,} images, {result['failures']:,.0f} failures\n")
    print(f"| Selector | Failures in {BUDGET} | Seconds |\n|---|---|---|")
    for score in result["selectors"]:
        print(f"| {score['selector']} | {score['failures']:.0f} | {seconds[score['selector']]:.1f} |", flush=True)


def resnet_cost(data: Path) -> None:
    module = call_factory(data / "models" / "grocery_resnet.py", "grocery_a")
    classifier = Loaded("grocery a", module).classifier((160, 160), None, None)
    batches = torch.split(torch.rand(64, 3, 160, 160), 16)
    runner = MutantRunner(classifier, batches[0], MutationPlan())
    plain = 1000 * seconds_of(lambda: [classifier.predict(batch) for batch in batches]) / 64
    mutated = 1000 * seconds_of(lambda: [runner.predictions(batch) for batch in batches]) / 64
    print(f"\nResNet-18 at 160 px, an image: {plain:.0f} ms alone, {mutated:.0f} ms with {len(runner.mutants)} mutants")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parts = ("demo", "cifar10", "resnet")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    data = options.data.resolve()
    with tempfile.TemporaryDirectory() as work:
        if "demo" in options.parts:
            report("The demo", demo_with_rivals(Path(work)), (*CHEAP, "certified_radius"))
        if "cifar10" in options.parts:
            report("cifar10 a", cifar_with_rivals(data, Path(work)), CHEAP)
    if "resnet" in options.parts:
        resnet_cost(data)


if __name__ == "__main__":
    main()
