"""The demo's classifier: a small CNN for 28×28 images, with its weights beside this file."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn


class FashionNet(nn.Module):
    """Takes RGB floats in [0, 1], shaped (N, 3, 28, 28), and returns ten logits."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(8, 24, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(24 * 7 * 7, 48),
            nn.ReLU(),
        )
        self.head = nn.Sequential(nn.Dropout(0.25), nn.Linear(48, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images))


def load() -> FashionNet:
    model = FashionNet()
    model.load_state_dict(load_file(Path(__file__).with_name("model.safetensors")))
    return model.eval()
