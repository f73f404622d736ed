"""The orders in which pipelines list files. An array without names may follow any of them."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

_NAMES_TRIED = 20_000
_ORDERS: dict[str, Callable[[str], Any]] = {
    "Folder by folder, as ImageFolder and Keras list them": lambda name: name.rpartition("/")[::2],
    "By number": lambda name: [part.zfill(20) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))],
    "Regardless of case, as on Windows": str.casefold,
}


def order_warnings(origin: str, names: Sequence[str]) -> list[str]:
    """For an array whose rows were taken to follow `names`, which are sorted."""
    tried = sorted({*names[:_NAMES_TRIED], *names[:: len(names) // _NAMES_TRIED + 1]})
    for order, key in _ORDERS.items():
        for first, second in pairwise(tried):
            if key(first) > key(second):
                return [
                    f"{Path(origin).name} has no names, so its rows were taken to follow the paths in sorted order, "
                    f"with {first!r} before {second!r}. {order}, the order differs. If the rows follow that, they are "
                    "on the wrong images: give a table with the file names, or an .npz with `names`."
                ]
    return []
