"""Small random networks of every supported kind, and an exact distance that shares no code with the verifier."""

from itertools import pairwise

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch import nn
from torch.nn import functional

SHAPE = (1, 2, 6, 6)


class Residual(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.second, self.activation = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 1), activation

    def forward(self, images):
        out = self.second(self.activation(self.first(images)))
        out += images
        return self.activation(out)


class Tangled(nn.Module):
    """Slices, writes in place, constants and reductions."""

    def forward(self, maps):
        maps = torch.cat([1 - maps[:, :1].flip(3), maps[:, 1:] / 3], dim=1)
        maps[:, 0, :2] = torch.maximum(2 * maps[:, 1, :2], 1 + maps[:, 2, 1:3])
        maps = functional.pad(maps.permute(0, 1, 3, 2), (1, 0, 0, 1), value=0.5)
        return maps - maps.mean(dim=(2, 3), keepdim=True) + maps.max(dim=1, keepdim=True)[0]


BLOCKS = {
    "conv": lambda act: [nn.Conv2d(3, 3, (2, 3), stride=2, padding=(2, 1), dilation=(2, 1), groups=3), act],
    "batch norm": lambda act: [nn.BatchNorm2d(3), act],
    "max pool": lambda act: [nn.MaxPool2d(3, 2, 1, ceil_mode=True), act],
    "average pool": lambda act: [act, nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(2)],
    "residual": lambda act: [Residual(act)],
    "tangled": lambda act: [Tangled(), act],
}
ACTIVATIONS = {
    "relu": lambda: nn.ReLU(inplace=True),
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "leaky": lambda: nn.LeakyReLU(0.2),
    "clipped": lambda: nn.Hardtanh(-0.3, 0.4),
}


def random_network(block, activation, seed):
    torch.manual_seed(seed)
    body = nn.Sequential(nn.Conv2d(2, 3, 2), *BLOCKS[block](ACTIVATIONS[activation]()), nn.Flatten())
    for _ in range(3):
        width = body(3 * torch.rand(4, *SHAPE[1:])).shape[1]
    model = nn.Sequential(body, nn.Linear(width, 8), ACTIVATIONS[activation](), nn.Linear(8, 3))
    for weight in model.parameters():
        weight.data *= 2
    return model.eval().requires_grad_(False)


def dense_network(widths, seed, activation=nn.ReLU):
    torch.manual_seed(seed)
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    for layer in layers[::2]:
        nn.init.normal_(layer.weight, std=2 / layer.in_features**0.5)
    return nn.Sequential(*layers[:-1]).requires_grad_(False)


def exact_distance(model, image):
    """The least L∞ change within [0, 1] at which another class draws level, by one big-M program for each."""
    *hidden, last = [(layer.weight.double().numpy(), layer.bias.double().numpy()) for layer in model[::2]]
    size, neurons, own = len(image), sum(len(bias) for _, bias in hidden), int(model(image).argmax())
    columns = np.eye(1 + size + 2 * neurons)
    distance, values, start, limit = columns[:1], columns[1 : 1 + size], 1 + size, np.ones(size)
    rows = [LinearConstraint(values - distance, ub=image), LinearConstraint(values + distance, lb=image)]
    rows.append(LinearConstraint(values, 0, 1))
    for weight, bias in hidden:
        after, on = (columns[first : first + len(bias)] for first in (start, start + neurons))
        limit = np.abs(weight) @ limit + np.abs(bias)
        rows.append(LinearConstraint(after - weight @ values, lb=bias))
        rows.append(LinearConstraint(after - weight @ values + limit[:, None] * on, ub=bias + limit))
        rows.append(LinearConstraint(after - limit[:, None] * on, ub=0))
        values, start = after, start + len(bias)
    whole, results = np.arange(len(columns)) > size + neurons, []
    for rival in set(range(len(last[1]))) - {own}:
        level = LinearConstraint((last[0][rival] - last[0][own]) @ values, lb=last[1][own] - last[1][rival])
        found = milp(
            distance[0],
            constraints=[*rows, level],
            integrality=whole,
            bounds=Bounds(0, np.where(whole, 1, np.inf)),
            options={"mip_rel_gap": 0},
        )
        results.append(found.fun if found.success else np.inf)
    return min(results)
