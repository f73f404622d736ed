"""The time limit that reading a property and deciding it share. A deadline is a time of `time.monotonic`."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

_Item = TypeVar("_Item")


class OutOfTime(Exception):
    pass


def check_time(deadline: float) -> None:
    if monotonic() >= deadline:
        raise OutOfTime


def in_time(items: Iterable[_Item], deadline: float) -> Iterator[_Item]:
    """The items, until the deadline passes and `OutOfTime` is raised."""
    for item in items:
        check_time(deadline)
        yield item
