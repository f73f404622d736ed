"""The encoder's input size, precision and runtime: CPU time against ranking quality, by simulated labeling."""

import argparse
import copy
import csv
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from image_files import cifar_names, unpacked
from PIL import Image
from torch import nn

from failrank.devices import use_device
from failrank.evaluation.metrics import atrc
from failrank.images.decode import read_image
from failrank.models.encoder import Encoder, has_bfloat16
from failrank.ranking.selector import Signals
from failrank.records import DEFAULT_ENCODER, Floats
from pools import Pool, load_pools
from ranking import PAPER_SHARE, run

_SIDE = 98
_PHOTO_SIDE = 224
_FRAMES = 200
_TIMED = 16
_ROUNDS = 3
_NEIGHBORS = 5
# ImageNet's classes in order: other animals, dogs, other animals, things, then food and nature.
_GROUP_STARTS = (151, 269, 398, 924)
_GROUPS = np.array([0, 1, 0, 2, 3])


@dataclass(frozen=True)
class Variant:
    title: str
    side: int
    encoder: Encoder
    batch: int = 16

    def inputs(self, images: list[Image.Image]) -> torch.Tensor:
        return torch.stack([self.encoder.prepare(image) for image in images])

    def embed(self, inputs: torch.Tensor) -> Floats:
        return np.concatenate([self.encoder.embed(batch) for batch in torch.split(inputs, self.batch)])


class Pooled(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.module(pixel_values=pixels).pooler_output


class Session(nn.Module):
    def __init__(self, file: Path) -> None:
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file, options)
        self.place = nn.Parameter(torch.empty(0))  # The encoder asks its module's weights for their device.

    def forward(self, pixel_values: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"pooler_output": torch.from_numpy(self.session.run(None, {"x": pixel_values.numpy()})[0])}


def sized(sides: tuple[int, ...]) -> list[Variant]:
    """In the precision that this CPU gets by default."""
    title = "torch, bfloat16" if has_bfloat16() else "torch, float32"
    return [Variant(title, side, Encoder(DEFAULT_ENCODER, side), 16 if side < 160 else 8) for side in sides]


def runtimes(scratch: Path) -> list[Variant]:
    from onnxruntime.quantization import quantize_dynamic

    plain = Encoder(DEFAULT_ENCODER, _SIDE)
    plain.suits_bfloat16 = False

    def around(module: nn.Module) -> Encoder:
        encoder = copy.copy(plain)
        encoder.module = module
        return encoder

    quantization: Any = torch.ao.quantization
    small = quantization.quantize_dynamic(plain.module, {nn.Linear: quantization.per_channel_dynamic_qconfig})
    full = scratch / "full.onnx"
    eight = scratch / "int8.onnx"
    example = torch.rand(2, 3, _SIDE, _SIDE)
    pooled = Pooled(plain.module).eval()
    torch.onnx.export(pooled, (example,), full, input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False)
    # Seven-bit weights: eight overflow on processors without VNNI.
    quantize_dynamic(full, eight, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    return [
        Variant("torch, float32", _SIDE, plain),
        Variant("torch, int8", _SIDE, around(small)),
        Variant("ONNX Runtime, float32", _SIDE, around(Session(full))),
        # Its activations are scaled by the batch's range, so only batches of one are independent.
        Variant("ONNX Runtime, int8, one at a time", _SIDE, around(Session(eight)), 1),
    ]


def milliseconds(variants: list[Variant], images: list[Image.Image]) -> Floats:
    """Of CPU time for each image. The variants take turns, so that a busy spell falls on all alike."""
    times = np.empty((_ROUNDS, len(variants)))
    for turn, column in np.ndindex(times.shape):
        inputs = variants[column].inputs(images[:_TIMED])
        start = time.process_time()
        variants[column].embed(inputs)
        times[turn, column] = (time.process_time() - start) * 1000 / _TIMED
    return np.asarray(np.median(times, axis=0))


def embeddings(variant: Variant, images: list[Image.Image], name: str, cache: Path) -> Floats:
    file = cache / f"{name}, {len(images)}, {variant.side}, {variant.title}.npy"
    if not file.exists():
        np.save(file, variant.embed(variant.inputs(images)))
    return unit(np.load(file))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def nearest(vectors: Floats) -> Any:
    return np.argsort(-vectors @ vectors.T, axis=1)[:, 1 : _NEIGHBORS + 1]


def shared(near: Any, others: Any) -> float:
    return float((near[:, :, None] == others[:, None]).any(axis=2).mean())


def batch_dependence(variant: Variant, images: list[Image.Image]) -> float:
    """The furthest that a unit embedding moves when other images share its batch."""
    first, second = (variant.embed(variant.inputs(images[:4] + others))[:4] for others in (images[4:8], images[8:12]))
    return float(np.linalg.norm(unit(first) - unit(second), axis=1).max())


def quality(pools: list[Pool], vectors: Floats) -> str:
    """The default selector's mean ATRC with no labels, and with the paper's share of them."""
    figures = []
    for pool in pools:
        signals = Signals.from_arrays(pool.probs[-len(vectors) :], vectors)
        truth = pool.truth[-len(vectors) :]
        shares = (0, int(len(vectors) * PAPER_SHARE))
        figures.append([atrc(run("failrank", signals, truth, given=given)[0]) for given in shares])
    return " | ".join(f"{mean:.1f}" for mean in np.mean(figures, axis=0))


def cifar_table(data: Path, images: list[Image.Image], variants: list[Variant], cache: Path) -> None:
    pools = [pool for pool in load_pools(data) if pool.data_set == "cifar10"]
    print(f"CIFAR-10, {len(images):,} images, mean of three models:\n")
    titles = "CPU ms an image | ATRC, cold | ATRC, paper protocol | Least cosine to the first"
    print(f"| Runtime | Side | {titles} | Moved by its batch |\n|{'---|' * 7}")
    first = embeddings(variants[0], images, "cifar10", cache)
    for variant, cost in zip(variants, milliseconds(variants, images), strict=True):
        vectors = embeddings(variant, images, "cifar10", cache)
        likeness = f"{(vectors * first).sum(axis=1).min():.4f} | {batch_dependence(variant, images):.3f}"
        print(f"| {variant.title} | {variant.side} | {cost:.1f} | {quality(pools, vectors)} | {likeness} |", flush=True)
        if variant.encoder.suits_bfloat16 and variant.side == _SIDE:
            # As after a sync on another kind of machine.
            vectors[::2] = first[::2]
            print(f"| Half of these, half of the first | {_SIDE} | | {quality(pools, vectors)} | | |", flush=True)


def frame_table(folder: Path, variants: list[Variant], cache: Path) -> None:
    """Where all images look alike, a small error can reorder the neighbours."""
    images = [read_image(file) for file in sorted(folder.iterdir())[:_FRAMES]]
    print(f"\n{len(images)} frames of one drive, and the {_NEIGHBORS} nearest of each:\n")
    print(f"| Runtime | Also nearest in float32 |\n|{'---|' * 2}")
    first = nearest(embeddings(variants[0], images, "driving", cache))
    for variant in variants[1:]:
        print(f"| {variant.title} | {shared(nearest(embeddings(variant, images, 'driving', cache)), first):.0%} |")


def photo_table(folder: Path, cache: Path) -> None:
    with (folder / "labels.csv").open() as stream:
        names, indices = zip(*list(csv.reader(stream))[1:], strict=True)
    images = [read_image(folder / name) for name in names]
    groups = _GROUPS[np.digitize(np.array(indices, int), _GROUP_STARTS)]
    variants = sized((_PHOTO_SIDE, 168, 140, 112, _SIDE))
    print(f"\n{len(images)} photos, and the {_NEIGHBORS} nearest of each:\n")
    print(f"| Side | CPU ms an image | Also nearest at {_PHOTO_SIDE} px | Of the same broad kind |\n|{'---|' * 4}")
    first = nearest(embeddings(variants[0], images, "photos", cache))
    for variant, cost in zip(variants, milliseconds(variants, images), strict=True):
        near = nearest(embeddings(variant, images, "photos", cache))
        alike = groups[near] == groups[:, None]
        print(f"| {variant.side} | {cost:.0f} | {shared(near, first):.0%} | {alike.mean():.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--images", type=int, default=2000, help="how many CIFAR-10 images")
    parser.add_argument("--work", type=Path, help="a folder that keeps the unpacked images between runs")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the embeddings between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    use_device("cpu")
    torch.set_num_threads(1)  # Idle threads spin, which would count as CPU time.
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        cache = arguments.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        cifar = unpacked(arguments.data, "cifar10", work)
        images = [read_image(cifar / name) for name in cifar_names(arguments.data, arguments.images)]
        variants = runtimes(Path(scratch)) + sized((_SIDE,) * has_bfloat16())
        cifar_table(arguments.data, images, variants + sized((56, 70, 84, 112, 126)), cache)
        frame_table(unpacked(arguments.data, "driving", work) / "frames", variants, cache)
        photo_table(unpacked(arguments.data, "photos", work), cache)


if __name__ == "__main__":
    main()
