"""Indexing from JPEG files, against the bare forward passes on ready tensors.

Exits with an error if a case with the encoder, which is the default, misses the target.
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from image_files import cifar_names, unpacked
from PIL import Image

from failrank.devices import mixed_precision, torch_device
from failrank.images.decode import read_image
from failrank.inference.indexing import Index, index_images, tensor_batches
from failrank.inference.input_needs import batch_size
from failrank.models.classifier import Classifier
from failrank.models.encoder import Encoder, suitable_side
from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded
from failrank.models.loading import load_hub
from failrank.records import DEFAULT_ENCODER, no_progress

TARGET = 0.85
_CAMERA_PIXELS = 12e6
_GRAIN = 4
_CAMERA_PHOTOS = 16


@dataclass(frozen=True)
class Case:
    title: str
    root: Path
    names: list[str]
    classifier: Classifier
    encoder: Encoder | None
    batches: tuple[int, ...]  # Those that the baseline chooses from.

    @property
    def networks(self) -> list[Any]:
        return [self.classifier, *([self.encoder] if self.encoder else [])]


def camera_jpeg(photo: Path, seed: int) -> bytes:
    """The photo at 12 megapixels, with grain, which gives it a camera file's size and decoding time."""
    image = read_image(photo)
    zoom = (_CAMERA_PIXELS / (image.width * image.height)) ** 0.5
    pixels = np.asarray(image.resize((round(zoom * image.width), round(zoom * image.height)), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(seed).integers(-_GRAIN, _GRAIN + 1, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(stream := io.BytesIO(), "JPEG", quality=92)
    return stream.getvalue()


def distinct_copies(contents: list[bytes], count: int, folder: Path) -> list[str]:
    """Decoders ignore what follows a JPEG's end, but it changes the hash."""
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.jpg").write_bytes(contents[number % len(contents)] + str(number).encode())
    return [f"{number}.jpg" for number in range(count)]


def timed(work: Callable[..., object], *arguments: Any) -> Any:
    """Seconds on the clock, and of CPU time."""
    start = np.array([time.perf_counter(), time.process_time()])
    work(*arguments)
    return np.array([time.perf_counter(), time.process_time()]) - start


def forward(network: Classifier | Encoder, inputs: torch.Tensor, batch: int) -> None:
    """The module alone, in the precision that indexing gives it."""
    precision = network.precision if isinstance(network, Encoder) else mixed_precision
    with torch.no_grad(), precision(inputs.device):
        for part in torch.split(inputs, batch):
            network.module(part)
    if inputs.device.type != "cpu":
        torch.accelerator.synchronize()


def best_batch(network: Classifier | Encoder, inputs: torch.Tensor, batches: tuple[int, ...]) -> int:
    def seconds(batch: int) -> float:
        # A quick network gets more turns, or chance would choose.
        turns: list[float] = []
        while sum(turns) < 0.3:
            turns.append(timed(forward, network, inputs[:batch], batch)[0])
        return min(turns) / len(inputs[:batch])

    forward(network, inputs[:2], 2)
    return min(batches, key=seconds)


def measure(case: Case, rounds: int, channels_last: bool) -> float:
    """Prints the case's row, and returns its ratio. The two sides take turns, and each counts its best."""
    parts = [inputs for _, inputs in tensor_batches(case.root, case.names, case.networks, Index(), "", no_progress)]
    ready = [torch.cat(column).to(torch_device()) for column in zip(*parts, strict=True)]
    if channels_last:
        ready[0] = ready[0].contiguous(memory_format=torch.channels_last)
    for network in case.networks:
        network.module.to(torch_device())
    chosen = [best_batch(*pair, case.batches) for pair in zip(case.networks, ready, strict=True)]
    bare = []
    ours = []
    for _ in range(rounds):
        bare.append(sum(timed(forward, *work) for work in zip(case.networks, ready, chosen, strict=True)))
        with tempfile.TemporaryDirectory() as journal:
            networks = (case.classifier, case.encoder, case.encoder is None)
            ours.append(timed(index_images, case.root, case.names, *networks, Path(journal), no_progress))
    bare_rate, rate = (len(case.names) / np.min(times, axis=0) for times in (bare, ours))
    ratio, cpu_ratio = rate / bare_rate
    sides = f"{bare_rate[0]:,.1f} ({', '.join(map(str, chosen))}) | {rate[0]:,.1f} ({batch_size(case.networks)})"
    print(
        f"| {case.title} | {len(case.names):,} | {sides} | {ratio:.0%} | {cpu_ratio:.0%} | {rate[1]:,.1f} |", flush=True
    )
    return float(ratio)


def compare_decodes(case: Case) -> None:
    """The reduced decode against the whole one, on the distinct pictures."""
    assert case.encoder is not None
    names = case.names[:_CAMERA_PHOTOS]
    networks = case.networks
    whole = [[network.prepare(image) for network in networks] for image in (read_image(case.root / n) for n in names)]
    inputs = [torch.stack(column) for column in zip(*whole, strict=True)]
    probs = case.classifier.predict(inputs[0])[0]
    vectors = case.encoder.embed(inputs[1])
    with tempfile.TemporaryDirectory() as journal:
        index: Any = index_images(case.root, names, case.classifier, case.encoder, False, Path(journal), no_progress)
    gaps = np.abs(index.probs - probs).max(axis=1)
    same = np.sum(index.probs.argmax(axis=1) == probs.argmax(axis=1))
    cosine = torch.cosine_similarity(torch.tensor(vectors), torch.tensor(index.embeddings)).min()
    titles = "Same class | Difference in probability, median | Largest | Embeddings' least cosine"
    print(f"\n| Reduced decode against whole | {titles} |\n|{'---|' * 5}")
    print(f"| {case.title} | {same} of {len(names)} | {np.median(gaps):.4f} | {gaps.max():.4f} | {cosine:.4f} |")


def cases(data: Path, work: Path, scratch: Path, times: int) -> list[Case]:
    cifar = unpacked(data, "cifar10", work)
    photos = sorted(unpacked(data, "photos", work).glob("*.jpg"))
    small = Loaded("small", call_factory(data / "models" / "small_cnn.py", "cifar_a")).classifier((32, 32), None, None)
    resnet = load_hub("microsoft/resnet-50", None).classifier(None, None, None)
    few: tuple[int, ...]
    tiny = cifar_names(data, 5000 * times)
    few = (4, 8)
    many = (16, 32, 64, 128)
    if torch_device().type != "cpu":
        few = (32, 64, 128, 256)
        many = (128, 256, 512, 1024)
    ordinary = distinct_copies([photo.read_bytes() for photo in photos], 48 * times, scratch / "photos")
    large = [camera_jpeg(photo, seed) for seed, photo in enumerate(photos[::6][:_CAMERA_PHOTOS])]
    camera = distinct_copies(large, 32 * times, scratch / "camera")
    small_encoder, encoder = (
        Encoder(DEFAULT_ENCODER, suitable_side([read_image(file)])) for file in (cifar / tiny[0], photos[0])
    )
    camera_title = f"12-megapixel JPEGs of {np.mean([len(content) for content in large]) / 1e6:.1f} MB, ResNet-50"
    return [
        Case("CIFAR-10, small CNN and encoder", cifar, tiny[: 256 * times], small, small_encoder, many[:2]),
        Case("Photos, ResNet-50 and encoder", scratch / "photos", ordinary, resnet, encoder, few),
        Case(f"{camera_title} and encoder", scratch / "camera", camera, resnet, encoder, few),
        Case("CIFAR-10, small CNN alone", cifar, tiny, small, None, many),
        Case("Photos, ResNet-50 alone", scratch / "photos", ordinary, resnet, None, few),
        Case(f"{camera_title} alone", scratch / "camera", camera, resnet, None, few),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--work", type=Path, help="a folder that keeps the unpacked images between runs")
    parser.add_argument("--times", type=int, default=1, help="multiplies the number of images, for a faster machine")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--channels-last", action="store_true", help="give the bare model indexing's memory layout")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = cases(arguments.data, arguments.work or Path(scratch, "data"), Path(scratch), arguments.times)
        print(f"Images a second (batch size) on {torch_device()}, with {torch.get_num_threads()} threads:\n")
        titles = "Case | Images | Bare forward passes | Indexing | Ratio"
        print(f"| {titles} | By CPU time | Indexed in a CPU second |\n|{'---|' * 7}")
        ratios = [measure(case, arguments.rounds, arguments.channels_last) for case in chosen]
        compare_decodes(chosen[2])
    missed = [case for case, ratio in zip(chosen, ratios, strict=True) if ratio < TARGET]
    print(f"\nUnder {TARGET:.0%}: {'; '.join(case.title for case in missed) or 'none'}")
    sys.exit(any(case.encoder for case in missed))


if __name__ == "__main__":
    main()
