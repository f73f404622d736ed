"""Where versions' names go in a chart, so that none prints over another at any width."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The plot's size in pixels, on a phone. Names run to the right of their points, so a wider plot only parts them.
_WIDTH = 230
HEIGHT = 200
_LETTER = 7.5
_LINE = 15
_MARKER = 6  # its radius
# By plotly's position: how far the middle of the name lies above its point.
_RISES = {"top right": 13, "bottom right": -13, "middle right": 0}

Range = tuple[float, float]


class Name(NamedTuple):
    version: int  # at whose point it stands
    text: str
    position: str


class _Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def meets(self, other: "_Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.bottom < other.top and other.bottom < self.top
        )


def place_names(points: Mapping[int, tuple[float, float]], x_range: Range, y_range: Range, first: int) -> list[Name]:
    """Versions on one spot share a name. Where room is short it goes to `first`, then the oldest, then the newest."""
    pixels = {number: (_WIDTH * _share(x, x_range), HEIGHT * _share(y, y_range)) for number, (x, y) in points.items()}
    spots: dict[int, list[int]] = {}
    for number in sorted(points, key=lambda number: (number != first, number != min(points), -number)):
        same_x = (other for other in spots if points[other][0] == points[number][0])
        spot = next((other for other in same_x if abs(pixels[other][1] - pixels[number][1]) < _MARKER), number)
        spots.setdefault(spot, []).append(number)
    markers = {n: _Box(x - _MARKER, x + _MARKER, y - _MARKER, y + _MARKER) for n, (x, y) in pixels.items()}
    taken: list[_Box] = []
    names = []
    for spot, numbers in spots.items():
        x, y = pixels[spot]
        text = _text(numbers)
        right = x + _MARKER + _LETTER * len(text)
        boxes = {at: _Box(x + _MARKER, right, y + up - _LINE / 2, y + up + _LINE / 2) for at, up in _RISES.items()}
        covered = {
            at: sum(box.meets(markers[other]) for other in spots if other != spot)
            for at, box in boxes.items()
            if not any(map(box.meets, taken))
        }
        if covered:
            position = min(covered, key=covered.__getitem__)
            taken.append(boxes[position])
            names.append(Name(spot, text, position))
    return sorted(names)


def _share(value: float, ends: Range) -> float:
    return (value - ends[0]) / (ends[1] - ends[0])


def _text(numbers: Sequence[int]) -> str:
    if len(numbers) <= 2:
        return ", ".join(f"v{number}" for number in sorted(numbers))
    if max(numbers) - min(numbers) == len(numbers) - 1:
        return f"v{min(numbers)}–v{max(numbers)}"
    return f"v{numbers[0]} +{len(numbers) - 1}"
