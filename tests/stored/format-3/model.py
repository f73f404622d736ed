"""Two classifiers by mean colour. The first is slow to say "cat"."""

import torch
from torch import nn


def by_colour(bias):
    head = nn.Linear(3, 3)
    head.load_state_dict({"weight": 10 * torch.eye(3), "bias": torch.tensor(bias)})
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def load():
    return by_colour([0.0, 0.0, -2.0])


def other():
    return by_colour([0.0, -1.0, 0.0])
