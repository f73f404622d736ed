"""DeepTest (Tian et al., ICSE 2018) on a steering model, and an example of metamorphic relations for regression.

    python benchmarks/steering.py DATA

Light and weather should not change the steering: a frame's squared error must stay within five times the model's MSE.
The model then learns from the violations on its training frames, and is checked on stretches that it never saw.
"""

import argparse
import copy
import csv
import io
import tarfile
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from failrank import Relation, transformation, within_mse

FACTOR = 5
SEVERITIES = range(1, 6)
CHANGES = ("brightness", "contrast", "blur", "fog", "rain")  # The geometric ones would move the road.
SIZE = (80, 40)
STRETCH = 100
GAP = 10
SMOOTHED = 5
STEPS = 600
MORE_STEPS = 300
BATCH = 32
CAUSED = "Of those, on frames that were within it"

# Images (N, 3, H, W) in [0, 1], and their steering angles (N,).
Frames = tuple[Tensor, Tensor]


def read_drive(data: Path) -> Frames:
    with tarfile.open(data / "driving.tar.xz") as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    rows = list(csv.DictReader(files["driving/steering.csv"].decode().splitlines()))
    pictures = [Image.open(io.BytesIO(files[f"driving/{row['file_name']}"])).resize(SIZE) for row in rows]
    images = torch.tensor(np.array(pictures)).permute(0, 3, 1, 2).contiguous() / 255
    # The recorded steering comes in jerks, which no single frame explains.
    angles = np.convolve([float(row["steering"]) for row in rows], np.ones(SMOOTHED) / SMOOTHED, mode="same")
    return images, torch.tensor(angles, dtype=torch.float32)


def split(images: Tensor, angles: Tensor) -> tuple[Frames, Frames]:
    """Every fourth stretch is unseen. Neighbouring frames look alike, so training keeps a gap from those."""
    place = torch.arange(len(angles)) % (4 * STRETCH)
    unseen = (place >= STRETCH) & (place < 2 * STRETCH)
    seen = (place < STRETCH - GAP) | (place >= 2 * STRETCH + GAP)
    return (images[seen], angles[seen]), (images[unseen], angles[unseen])


def steering_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 12), (12, 24), (24, 32), (32, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.5), nn.Linear(32 * 3 * 5, 1), nn.Flatten(0))


def trained(start: nn.Module, steps: int, *sets: Frames) -> nn.Module:
    """A copy of `start`, trained on batches that take equally from each set."""
    model = copy.deepcopy(start).train()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps)
    for _ in range(steps):
        picks = [torch.randint(len(angles), (BATCH // len(sets),)) for _, angles in sets]
        images, angles = (torch.cat([each[i][rows] for each, rows in zip(sets, picks, strict=True)]) for i in (0, 1))
        mirror = torch.rand(len(angles)) < 0.5
        images[mirror] = images[mirror].flip(3)
        angles[mirror] = -angles[mirror]
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(model(images), angles))
        optimizer.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def mse_of(model: nn.Module, frames: Frames) -> float:
    return float(nn.functional.mse_loss(model(frames[0]), frames[1]))


def over_bound(model: nn.Module, frames: Frames, mse: float) -> Tensor:
    """Some frames break the bound as they are, and no transformation is to blame for those."""
    return torch.tensor(Relation(lambda images: images, within_mse(FACTOR, mse)).check(model, *frames).violated)


def generated(model: nn.Module, frames: Frames) -> Frames:
    """The violations, with their sources' angles."""
    mse = mse_of(model, frames)
    images = []
    angles = []
    sound = ~over_bound(model, frames, mse)
    for seed, (name, severity) in enumerate(product(CHANGES, SEVERITIES), start=1):
        relation = Relation(transformation(name, severity), within_mse(FACTOR, mse))
        result = relation.check(model, frames[0][sound], frames[1][sound], seed=seed)
        violated = torch.tensor(result.violated)
        images.append(result.images[violated])
        angles.append(frames[1][sound][violated])
    return torch.cat(images), torch.cat(angles)


def checked(model: nn.Module, frames: Frames, mse: float) -> dict[str, float]:
    already = over_bound(model, frames, mse).numpy()
    violated = {}
    for name in CHANGES:
        relations = [Relation(transformation(name, severity), within_mse(FACTOR, mse)) for severity in SEVERITIES]
        violated[name] = np.array([relation.check(model, *frames).violated for relation in relations])
    caused = {name: int(each[:, ~already].sum()) for name, each in violated.items()}
    return {
        "MSE": round(mse_of(model, frames), 4),
        "Over the bound untransformed": int(already.sum()),
        "Violations": sum(int(each.sum()) for each in violated.values()),
        CAUSED: sum(caused.values()),
        **caused,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    seen, unseen = split(*read_drive(options.data))
    baseline = float((unseen[1] - seen[1].mean()).square().mean())
    print(f"{len(seen[1]):,} training frames, {len(unseen[1]):,} unseen. MSE of predicting the mean: {baseline:.4f}")
    runs: dict[str, list[dict[str, float]]] = {"Original": [], "Retrained": [], "Same steps, no generated images": []}
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        original = trained(steering_cnn(), STEPS, seen)
        if (mse := mse_of(original, unseen)) >= baseline:
            raise SystemExit(f"Missed: an MSE of {mse:.4f} is no better than predicting the mean")
        cases = generated(original, seen)
        print(f"Seed {seed}: {len(cases[1]):,} violations from the training frames", flush=True)
        if len(cases[1]) == 0:
            raise SystemExit("Missed: no violations to learn from")
        models = original, trained(original, MORE_STEPS, seen, cases), trained(original, MORE_STEPS, seen)
        for figures, model in zip(runs.values(), models, strict=True):
            figures.append(checked(model, unseen, mse))

    total = len(unseen[1]) * len(CHANGES) * len(SEVERITIES)
    print(f"\n| Unseen frames, {total:,} transformed (by seed) | {' | '.join(runs)} |\n|---|---|---|---|")
    for row in runs["Original"][0]:
        print(f"| {row} | {' | '.join(' / '.join(f'{run[row]:,}' for run in each) for each in runs.values())} |")
    for row in ("Violations", CAUSED):
        before, after = (sum(run[row] for run in runs[title]) for title in ("Original", "Retrained"))
        if after >= before:
            raise SystemExit(f"Missed: {row}: {before:,} before retraining, and {after:,} after")


if __name__ == "__main__":
    main()
