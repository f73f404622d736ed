"""Where versions' names go in a chart, so that none prints over another at any width."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The plot's size in pixels. Its width runs from a phone's to a wide screen's.
_WIDTHS = (230, 1200)
HEIGHT = 200
_LETTER = 7
_LINE = 15
_MARKER = 6  # its radius
# By plotly's word: how far the middle of a name lies above its point.
_RISES = {"top": 13, "bottom": -13, "middle": 0}

Range = tuple[float, float]


class Name(NamedTuple):
    version: int  # at whose point it stands
    text: str
    position: str


class _Box(NamedTuple):
    anchor: float  # as a share of the plot's width
    left: float  # in pixels from the anchor
    right: float
    middle: float
    height: float

    def meets(self, other: "_Box", widths: Sequence[int] = _WIDTHS) -> bool:
        shifts = [(other.anchor - self.anchor) * width for width in widths]
        across = self.left < other.right + max(shifts) and other.left + min(shifts) < self.right
        return across and abs(self.middle - other.middle) < (self.height + other.height) / 2


def place_names(points: Mapping[int, tuple[float, float]], x_range: Range, y_range: Range, first: int) -> list[Name]:
    """Versions on one spot share a name. Where room is short it goes to `first`, then the oldest, then the newest."""
    markers = {
        number: _Box(_share(x, x_range), -_MARKER, _MARKER, HEIGHT * _share(y, y_range), 2 * _MARKER)
        for number, (x, y) in points.items()
    }
    spots: dict[int, list[int]] = {}
    for number in sorted(points, key=lambda number: (number != first, number != min(points), -number)):
        spot = next((other for other in spots if markers[other].meets(markers[number], _WIDTHS[1:])), number)
        spots.setdefault(spot, []).append(number)
    taken: list[_Box] = []
    names = []
    for spot, numbers in spots.items():
        text = _text(numbers)
        free = {at: box for at, box in _boxes(markers[spot], text).items() if not any(map(box.meets, taken))}
        covered = {at: sum(map(box.meets, markers.values())) for at, box in free.items()}
        if free:
            position = min(covered, key=covered.__getitem__)
            taken.append(free[position])
            names.append(Name(spot, text, position))
    return sorted(names)


def _boxes(marker: _Box, text: str) -> dict[str, _Box]:
    """The places that a name could take, the best first. None lies over the axis on the left."""
    reach = _MARKER + _LETTER * len(text)
    sides = {"right": (_MARKER, reach)}
    if marker.anchor * _WIDTHS[0] > reach:
        sides["left"] = (-reach, -_MARKER)
    return {
        f"{level} {side}": _Box(marker.anchor, *ends, marker.middle + rise, _LINE)
        for level, rise in _RISES.items()
        for side, ends in sides.items()
    }


def _share(value: float, ends: Range) -> float:
    return (value - ends[0]) / (ends[1] - ends[0])


def _text(numbers: Sequence[int]) -> str:
    if len(numbers) <= 2:
        return ", ".join(f"v{number}" for number in sorted(numbers))
    if max(numbers) - min(numbers) == len(numbers) - 1:
        return f"v{min(numbers)}–v{max(numbers)}"
    return f"v{numbers[0]} +{len(numbers) - 1}"
