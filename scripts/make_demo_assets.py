"""Make the data in assets/demo from Fashion-MNIST: the image sample, the model's weights and the embeddings.

Needs the data set's four IDX files (Debian's dataset-fashion-mnist) and the default context encoder.
"""

import argparse
import gzip
import runpy
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import save_file
from tqdm import trange

from failrank.models.encoder import Encoder, suitable_side
from failrank.records import DEFAULT_ENCODER

DEMO = Path(__file__).resolve().parents[1] / "assets" / "demo"
POOL = 5000
HOLDOUT = 2000
# Training images per class. Starving three classes gives the model its blind spot.
TRAINING_COUNTS = {
    "T-shirt/top": 700,
    "Trouser": 700,
    "Pullover": 700,
    "Dress": 700,
    "Coat": 40,
    "Sandal": 20,
    "Shirt": 700,
    "Sneaker": 700,
    "Bag": 20,
    "Ankle boot": 700,
}
EPOCHS = 15

Bytes = NDArray[np.uint8]


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    def values(kind: str, header: int) -> Bytes:
        return np.frombuffer(gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes()), np.uint8)[header:]

    return values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8)


def train(images: Bytes, labels: Bytes) -> torch.nn.Module:
    torch.manual_seed(0)
    model: torch.nn.Module = runpy.run_path(str(DEMO / "model.py"))["FashionNet"]()
    inputs = as_batch(images)
    targets = torch.tensor(labels).long()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in trange(EPOCHS, desc="Training"):
        for batch in torch.split(torch.randperm(len(inputs)), 64):
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(model(inputs[batch]), targets[batch]))
            optimizer.step()
    return model.eval()


def as_batch(images: Bytes) -> torch.Tensor:
    return torch.tensor(images)[:, None].expand(-1, 3, -1, -1) / 255


def embed(images: Bytes) -> NDArray[np.int8]:
    pictures = [Image.fromarray(image).convert("RGB") for image in images]
    encoder = Encoder(DEFAULT_ENCODER, suitable_side(pictures))
    vectors = np.concatenate(
        [
            encoder.embed(torch.stack([encoder.prepare(picture) for picture in pictures[start : start + 50]]))
            for start in trange(0, len(pictures), 50, desc="Embedding")
        ]
    )
    # Only a row's direction matters, so each can use the whole range of a byte.
    scaled: NDArray[np.int8] = np.round(vectors / np.abs(vectors).max(axis=1, keepdims=True) * 127).astype(np.int8)
    return scaled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    source = parser.parse_args().source
    random = np.random.default_rng(0)

    images, labels = read_split(source, "train")
    counts = enumerate(TRAINING_COUNTS.values())
    rows = np.concatenate([random.choice(np.flatnonzero(labels == c), n, replace=False) for c, n in counts])
    test_images, test_labels = read_split(source, "t10k")
    pool, holdout, _ = np.split(random.permutation(len(test_images)), [POOL, POOL + HOLDOUT])

    model = train(images[rows], labels[rows])
    save_file(model.state_dict(), DEMO / "model.safetensors")
    (DEMO / "classes.txt").write_text("".join(f"{name}\n" for name in TRAINING_COUNTS))
    np.savez_compressed(
        DEMO / "images.npz",
        pool=test_images[pool],
        pool_labels=test_labels[pool],
        train=images[rows],
        train_labels=labels[rows],
        holdout=test_images[holdout],
        holdout_labels=test_labels[holdout],
    )
    np.savez_compressed(DEMO / "embeddings.npz", embeddings=embed(test_images[pool]))

    right = model(as_batch(test_images[holdout])).argmax(dim=1).numpy() == test_labels[holdout]
    print(f"Holdout accuracy {right.mean():.1%}")
    for index, name in enumerate(TRAINING_COUNTS):
        print(f"  {name}: {right[test_labels[holdout] == index].mean():.0%}")


if __name__ == "__main__":
    main()
