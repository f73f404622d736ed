"""One row of Table 2 in Ma et al., "Test Selection for Deep Learning Systems": LeNet on Fashion-MNIST.

Trains the network, makes an ordinary project of the test set, and prints Kendall's tau beside the paper's.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import torch
from build_fashion import FASHION_MNIST, read_split
from PIL import Image
from torch import nn
from tqdm import trange

from failrank import Project
from failrank.evaluation.metrics import kendall_tau
from failrank.models.loaded import Loaded
from failrank.models.neurons import neuron_outputs

PAPER = {
    "kl": 0.3048,
    "var": 0.2784,
    "weighted_var": 0.3103,
    "maxp": 0.3369,
    "dsa": 0.3059,
    "lsa": 0.1542,
    "silhouette": 0.2601,
    "nc": -0.0234,
    "anc": 0.0058,
    "kmnc": 0.0598,
    "snac": 0.0057,
    "nbc": 0.0067,
}
EPOCHS = 15


def lenet() -> nn.Module:
    """The paper's 236 neurons: 6 + 16 + 120 + 84 + 10. It has no dropout of its own."""
    convolutions = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU()]
    dense = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*convolutions, nn.MaxPool2d(2), nn.Flatten(), *dense)


def train(images: torch.Tensor, labels: torch.Tensor, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    model = lenet()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, nesterov=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in trange(EPOCHS, desc="Training"):
        for batch in torch.split(torch.randperm(len(images)), 128):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images[batch, None] / 255), labels[batch]))
            optimizer.step()
        schedule.step()
    return model.eval()


def save_images(folder: Path, names: list[str], images: np.ndarray) -> Path:
    for name, image in zip(names, images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return folder


def save_truth(file: Path, names: list[str], labels: np.ndarray) -> Path:
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("item", "label"), *zip(names, labels, strict=True)])
    return file


def open_range_kmnc_tau(model: nn.Module, images: np.ndarray, test_images: np.ndarray, truth: np.ndarray) -> float:
    """KMNC as it comes out if a neuron at its training minimum, such as a ReLU's zero, hits no section."""
    classifier = Loaded("lenet", model).classifier((28, 28), None, None)
    classifier.probe([Image.new("RGB", (28, 28))])

    def neurons(grey: np.ndarray) -> np.ndarray:
        batches = torch.split(torch.tensor(grey)[:, None].expand(-1, 3, -1, -1), 500)
        return np.vstack([np.hstack(neuron_outputs(classifier, batch / 255)) for batch in batches])

    trained, tested = neurons(images), neurons(test_images)
    inside = (tested > trained.min(axis=0)) & (tested <= trained.max(axis=0))
    return kendall_tau(inside.mean(axis=1), tested[:, -10:].argmax(axis=1) != truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=FASHION_MNIST)
    parser.add_argument("--seed", type=int, default=0, help="for training")
    options = parser.parse_args()
    (images, labels), (test_images, truth) = (read_split(options.source, split) for split in ("train", "t10k"))
    model = train(torch.tensor(images), torch.tensor(labels).long(), options.seed)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        names = [f"{row:05}.png" for row in range(len(truth))]
        project = Project.create(
            folder / "project",
            images=save_images(folder / "pool", names, test_images),
            model=model,
            train=save_images(folder / "train", [f"{label}/{row}.png" for row, label in enumerate(labels)], images),
            encoder="none",
        )
        result = project.compare(list(PAPER), truth=save_truth(folder / "truth.csv", names, truth))

    assert result["mode"] == "replay"
    print(f"Test accuracy {1 - result['failures'] / result['items']:.2%}; the paper's is 89.99%\n")
    print("| Selector | Tau | In the paper | Gap |\n|---|---|---|---|")
    for entry in result["selectors"]:
        tau = entry["tau"]
        published = PAPER[entry["selector"]]
        measured, gap = ("undefined", "") if tau is None else (f"{tau:.3f}", f"{tau - published:+.3f}")
        print(f"| {entry['selector']} | {measured} | {published:.3f} | {gap} |")
    print(f"\nkmnc without the lower end of each range: {open_range_kmnc_tau(model, images, test_images, truth):.3f}")


if __name__ == "__main__":
    main()
