"""Tiny files under the names that the manual's examples use."""

import runpy

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from failrank.models.text_image_files import DEFAULT_TEXT_MODEL
from failrank.records import DEFAULT_ENCODER
from tiny_towers import save_towers

CLASSES = ["cat", "dog", "bird", "fox"]
TRUTH = {f"{row:04}.jpg": CLASSES[row % len(CLASSES)] for row in range(200)}
_TINTS = np.array([[60, 0, 0], [0, 60, 0], [0, 0, 60], [45, 45, 0]])
_MODEL = """
from pathlib import Path
from safetensors.torch import load_file
from torch import nn

def build():
    model = nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1))
    model.add_module("head", nn.Linear(32, 4))
    return model

def load():
    model = build()
    model.load_state_dict(load_file(Path(__file__).with_suffix(".safetensors")))
    return model.eval()
"""


def write_inputs(root):
    """The images are tinted noise. The first model takes every fox for a cat, and the new one does not."""
    random = np.random.default_rng(0)
    pool = _write_images(random, [root / "photos" / item for item in TRUTH])
    train, _ = (
        _write_images(random, [root / split / CLASSES[row % 4] / f"{row:04}.jpg" for row in range(48)])
        for split in ("train", "holdout")
    )
    truth = torch.arange(len(train)) % 4
    old = _write_model(root / "model.py", train, truth % 3)
    new = _write_model(root / "new_model.py", train, truth)
    for name, model in (("predictions.csv", old), ("new_predictions.csv", new)):
        rows = zip(TRUTH, model(pool).softmax(dim=1).tolist(), strict=True)
        write_table(root / name, [("item", *CLASSES), *((item, *probs) for item, probs in rows)])
    (root / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    (root / "password.txt").write_text("correct horse battery staple\n")
    write_table(root / "labels.csv", [("item", "label"), *list(TRUTH.items())[:40]])
    write_table(root / "truth.csv", [("item", "label"), *TRUTH.items()])
    metadata = ((item, "AB"[row % 3 == 0], f"2024-{row % 12 + 1:02}-15") for row, item in enumerate(TRUTH))
    write_table(root / "metadata.csv", [("item", "camera", "taken"), *metadata])


def write_table(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def _write_images(random, paths):
    images = []
    for row, path in enumerate(paths):
        pixels = random.integers(30, 150, (16, 16, 3)) + _TINTS[row % 4] + random.integers(-6, 7, 3)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype("u1")).save(path, quality=95)
        images.append(pixels)
    return torch.tensor(np.array(images)).permute(0, 3, 1, 2) / 255


def _write_model(path, images, labels):
    path.write_text(_MODEL)
    torch.manual_seed(0)
    model = runpy.run_path(path)["build"]()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(80):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    save_file(model.state_dict(), path.with_suffix(".safetensors"))
    return model.eval()


def write_hub_cache(cache):
    """A Hugging Face cache holds tiny models with random weights, under the real ones' names."""
    torch.manual_seed(0)
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=14
    )
    encoder = transformers.Dinov2Model(config)
    for constant in (encoder.embeddings.cls_token, encoder.embeddings.position_embeddings):
        constant.data.zero_()  # Or they drown the tint.
    stages = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    config = transformers.ResNetConfig(**stages, id2label=dict(enumerate(CLASSES)))
    classifier = transformers.ResNetForImageClassification(config)
    models = {DEFAULT_ENCODER: encoder, "facebook/dinov2-base": encoder, "microsoft/resnet-50": classifier}
    for name, model in models.items():
        for part in (model, processor):
            part.save_pretrained(_snapshot(cache, name))
    save_towers(_snapshot(cache, DEFAULT_TEXT_MODEL))


def _snapshot(cache, name):
    revision = "0" * 40
    folder = cache / f"models--{name.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True, exist_ok=True)
    (folder / "refs" / "main").write_text(revision)
    return folder / "snapshots" / revision
