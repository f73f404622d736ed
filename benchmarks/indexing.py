"""Indexing from JPEG files, against the bare forward passes on ready tensors.

The bare passes get indexing's precision and memory layout, their best batch size, and their best number of passes at
once. They are timed before and after the one run of indexing, which includes its checks and its journal.

"Decoding" is plain file reads and Pillow in a process for each core, with no hashing, resizing or network. Decoding
and the passes each fill every core, so on a CPU their times add up: limit = 1 / (1 / bare + 1 / decoding). On a GPU
they overlap, and the limit is the slower of the two. The limit leaves the disk out, so the files must stay in memory:
on a machine that drops its file cache early, give `--work` a folder on a RAM disk.

Exits with an error if a case is under its share of the bare passes, and under 90% of the limit too.
"""

import argparse
import io
import math
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bare_rates import Setting, best_setting, decoding_rate, forward_rate
from image_files import cifar_names, unpacked
from PIL import Image

from failrank.devices import torch_device
from failrank.images.decode import read_image
from failrank.inference.indexing import Index, index_images, tensor_batches
from failrank.inference.input_needs import least_side
from failrank.models.classifier import Classifier
from failrank.models.encoder import Encoder, suitable_side
from failrank.models.factory import call_factory
from failrank.models.loaded import Loaded
from failrank.models.loading import load_hub
from failrank.records import DEFAULT_ENCODER, no_progress

CASES = ("small-encoder", "photos-encoder", "camera-encoder", "small", "photos", "camera")
TARGET = 0.9
SMALL_ALONE_TARGET = 0.5
_CAMERA_PIXELS = 12e6
_GRAIN = 4
_CAMERA_PHOTOS = 16
_SMALL_IMAGES = 5000
# Of indexing's time, for each of the two timings of the bare passes, and of decoding.
_BARE_SHARE = 1 / 8
_DECODING_SHARE = 1 / 40
# Indexing gets this many more images than the limit would do in its time, so that it does not end early.
_SPARE = 1.05


@dataclass(frozen=True)
class Case:
    title: str
    root: Path
    contents: list[bytes]  # of the distinct pictures
    classifier: Classifier
    encoder: Encoder | None
    batches: tuple[int, ...]  # Those that the baseline chooses from.
    target: float

    @property
    def networks(self) -> list[Any]:
        return [self.classifier, *([self.encoder] if self.encoder else [])]

    def files(self, count: int) -> list[str]:
        """Decoders ignore what follows a JPEG's end, but it changes the hash. Files of an earlier run are used."""
        self.root.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            if not (file := self.root / f"{number}.jpg").exists():
                file.write_bytes(self.contents[number % len(self.contents)] + str(number).encode())
        return [f"{number}.jpg" for number in range(count)]


def camera_jpeg(photo: Path, seed: int) -> bytes:
    """The photo at 12 megapixels, with grain, which gives it a camera file's size and decoding time."""
    image = read_image(photo)
    zoom = (_CAMERA_PIXELS / (image.width * image.height)) ** 0.5
    pixels = np.asarray(image.resize((round(zoom * image.width), round(zoom * image.height)), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(seed).integers(-_GRAIN, _GRAIN + 1, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(stream := io.BytesIO(), "JPEG", quality=92)
    return stream.getvalue()


def ready_inputs(case: Case) -> list[torch.Tensor]:
    """A tensor for each network, on its device."""
    names = case.files(2 * max(case.batches))
    parts = [inputs for _, inputs in tensor_batches(case.root, names, case.networks, Index(), "", no_progress)]
    ready = [torch.cat(column).to(torch_device()) for column in zip(*parts, strict=True)]
    if torch_device().type == "cpu":
        ready[0] = ready[0].contiguous(memory_format=torch.channels_last)
    return ready


def measure(case: Case, seconds: float, settings: dict[Any, Setting]) -> bool:
    """Prints the case's row, and returns whether it meets its target. `settings` keeps each network's best."""
    ready = dict(zip(case.networks, ready_inputs(case), strict=True))
    for network, inputs in ready.items():
        network.module.to(torch_device())
        if network not in settings:
            settings[network] = best_setting(network, inputs, case.batches)
    distinct = [case.root / name for name in case.files(len(case.contents))]
    side = least_side(case.networks, min(read_image(distinct[0]).size))

    def seconds_an_image() -> Any:
        """Of the bare passes, and of decoding."""
        each = seconds * _BARE_SHARE / len(ready)
        passes = sum(1 / forward_rate(network, inputs, settings[network], each) for network, inputs in ready.items())
        return np.array([passes, 1 / decoding_rate(distinct, side, seconds * _DECODING_SHARE)])

    together: Callable[[Any], float] = sum if torch_device().type == "cpu" else max
    before = seconds_an_image()
    names = case.files(math.ceil(_SPARE * seconds / together(before)))
    with tempfile.TemporaryDirectory() as journal:
        start = time.perf_counter()
        index_images(case.root, names, case.classifier, case.encoder, not case.encoder, Path(journal), no_progress)
        elapsed = time.perf_counter() - start
    costs = (before + seconds_an_image()) / 2
    bare, decoding = 1 / costs
    limit = 1 / together(costs)
    rate = len(names) / elapsed
    chosen = ", ".join(str(settings[network]) for network in ready)
    run = f"{case.title} | {len(names):,} | {elapsed:.0f} | {rate:,.1f}"
    print(
        f"| {run} | {bare:,.1f} ({chosen}) | {rate / bare:.0%} | {decoding:,.1f} | {limit:,.1f} | {rate / limit:.0%} |",
        flush=True,
    )
    return bool(rate >= case.target * bare or rate >= TARGET * limit)


def compare_decodes(case: Case) -> None:
    """The reduced decode against the whole one, on the distinct pictures."""
    assert case.encoder is not None
    names = case.files(_CAMERA_PHOTOS)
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


@cache
def classifier_of(data: Path, is_small: bool) -> Classifier:
    if not is_small:
        return load_hub("microsoft/resnet-50", None).classifier(None, None, None)
    return Loaded("small", call_factory(data / "models" / "small_cnn.py", "cifar_a")).classifier((32, 32), None, None)


@cache
def encoder_at(side: int) -> Encoder:
    return Encoder(DEFAULT_ENCODER, side)


@cache
def pictures(kind: str, data: Path, work: Path) -> list[bytes]:
    if kind == "small":
        return [(unpacked(data, "cifar10", work) / name).read_bytes() for name in cifar_names(data, _SMALL_IMAGES)]
    photos = sorted(unpacked(data, "photos", work).glob("*.jpg"))
    if kind == "photos":
        return [photo.read_bytes() for photo in photos]
    return [camera_jpeg(photo, seed) for seed, photo in enumerate(photos[::6][:_CAMERA_PHOTOS])]


def case_named(name: str, data: Path, work: Path) -> Case:
    kind, _, with_encoder = name.partition("-")
    contents = pictures(kind, data, work)
    title = {
        "small": "CIFAR-10, small CNN",
        "photos": "Photos, ResNet-50",
        "camera": f"12-megapixel JPEGs of {np.mean([len(content) for content in contents]) / 1e6:.1f} MB, ResNet-50",
    }[kind]
    batches: tuple[int, ...]
    if torch_device().type == "cpu":
        batches = (16, 32, 64, 128, 256) if kind == "small" else (2, 4, 8)
    else:
        batches = (128, 256, 512, 1024) if kind == "small" else (32, 64, 128, 256)
    return Case(
        f"{title} {'and encoder' if with_encoder else 'alone'}",
        work / f"indexing-{kind}",
        contents,
        classifier_of(data, kind == "small"),
        encoder_at(suitable_side([Image.open(io.BytesIO(contents[0]))])) if with_encoder else None,
        batches,
        SMALL_ALONE_TARGET if name == "small" else TARGET,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("--work", type=Path, help="a folder that keeps the image files, about 3 GB, between runs")
    parser.add_argument("--seconds", type=float, default=60, help="how long each case's indexing runs")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="camera: photos of 12 megapixels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = {name: case_named(name, arguments.data, arguments.work or Path(scratch)) for name in arguments.cases}
        print(f"Images a second on {torch_device()}, with {torch.get_num_threads()} threads:\n")
        titles = "Case | Images | Seconds | Indexing | Bare forward passes (at once x batch) | Share of bare"
        print(f"| {titles} | Decoding | Limit | Share of limit |\n|{'---|' * 9}")
        settings: dict[Any, Setting] = {}
        missed = [case.title for case in cases.values() if not measure(case, arguments.seconds, settings)]
        if "camera-encoder" in cases:
            compare_decodes(cases["camera-encoder"])
    print(f"\nUnder both targets: {'; '.join(missed) or 'none'}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
