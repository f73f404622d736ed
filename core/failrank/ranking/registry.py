"""Every selector, by name."""

from typing import Any

from failrank.errors import FailrankError
from failrank.ranking.selector import Selector
from failrank.ranking.testrank import TestRank
from failrank.ranking.true_class import FailRank
from failrank.ranking.uncertainty import DeepGini, Entropy, Margin, MaxP, Random

SELECTORS: dict[str, type[Selector[Any]]] = {
    selector.name: selector for selector in (FailRank, TestRank, DeepGini, MaxP, Margin, Entropy, Random)
}


def selector_named(name: str) -> type[Selector[Any]]:
    if name not in SELECTORS:
        raise FailrankError(f"unknown selector {name!r}: choose from {', '.join(SELECTORS)}")
    return SELECTORS[name]
