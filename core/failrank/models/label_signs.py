"""What known labels say about a model's set-up: its class order and its normalisation.

A model that is merely weak, or never learned one class, must show none of these signs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from failrank.records import Ints

MIN_LABELS = 10
_MIN_IN_CLASS = 3
_MIN_FOR_GUESSING = 20
_MIN_CURED = 3
_CLEAR_MAJORITY = 0.6
_MOSTLY_MISSED = 0.2
_CHANCE_OF_FLUKE = 1e-3
_MIN_GAIN = 0.03
# As shares of the way from guessing to perfection.
_POOR = 0.2
_WORKING = 0.4
_MOVES_NAMED = 6


def class_order_warning(
    truth: Ints, predicted: Ints, classes: Sequence[str], evidence: str, maybe_hunted: bool = True
) -> str | None:
    """`evidence` says in words what the labels are."""
    if len(truth) < MIN_LABELS:
        return None
    start = f"The class order looks wrong. Of {len(truth):,} {evidence}, the model gets {_share(truth, predicted)}"
    moves = _moves(truth, predicted)
    moved = np.arange(len(classes))
    moved[list(moves.values())] = list(moves)
    orders = _usual_orders(classes)
    words, order = max(orders.items(), key=lambda each: np.sum(each[1][predicted] == truth))
    renamed = order[predicted]
    # A class or two that were never learned are put right by any order that happens to move them.
    cured = np.bincount(truth, (renamed == truth) & (predicted != truth)) > _CLEAR_MAJORITY * np.bincount(truth)
    several = bool(moves) or cured.sum() >= _MIN_CURED
    explains_most = np.sum(renamed == truth) >= np.sum(moved[predicted] == truth)
    if several and explains_most and is_clearly_better(truth, predicted, renamed):
        return f"{start} right, but {_share(truth, renamed)} if its classes are {words}. Check --classes."
    # In a list of failures, two look-alikes seem swapped too, but to swap them back leaves the rest wrong.
    if moves and (not maybe_hunted or np.mean(moved[predicted] == truth) >= _CLEAR_MAJORITY):
        return f"{start} right, and it {_moves_in_words(moves, classes)}. Check the order in --classes."
    return None


def _usual_orders(classes: Sequence[str]) -> dict[str, Ints]:
    """For each output, the class that it would stand for."""
    indices = np.arange(len(classes))
    return {
        "in sorted order": np.argsort(np.array(classes)),
        "in sorted order, whatever their letter case": np.argsort([name.lower() for name in classes]),
        "in the order of folders named 0, 1, 10, 11 and so on": np.argsort(indices.astype(str)),
        "in reverse order": indices[::-1],
        "shifted, with the first name last": np.roll(indices, -1),
        "shifted, with the last name first": np.roll(indices, 1),
    }


def _moves(truth: Ints, predicted: Ints) -> dict[int, int]:
    """Classes that the model calls by the name of another, which in turn it calls something else.

    A class that was never learned is called by another's name too, but that one keeps its own.
    """
    called: dict[int, int] = {}
    for code in np.flatnonzero(np.bincount(truth) >= _MIN_IN_CLASS).tolist():
        calls = predicted[truth == code]
        usual = int(np.bincount(calls).argmax())
        if np.mean(calls == usual) >= _CLEAR_MAJORITY and np.mean(calls == code) <= _MOSTLY_MISSED:
            called[code] = usual
    moves = {code: name for code, name in called.items() if name in called}
    return moves if np.isin(truth, list(moves)).sum() >= MIN_LABELS else {}


def _moves_in_words(moves: dict[int, int], classes: Sequence[str]) -> str:
    phrases = [
        f"swaps {classes[code]} and {classes[name]}" if swapped else f"takes {classes[code]} for {classes[name]}"
        for code, name in moves.items()
        if not (swapped := moves.get(name) == code) or code < name
    ]
    return ", ".join(phrases[:_MOVES_NAMED]) + (", and more" if len(phrases) > _MOVES_NAMED else "")


def is_guessing(truth: Ints, predicted: Ints) -> bool:
    """With two classes that cannot be told from one that was never learned."""
    return len(truth) >= _MIN_FOR_GUESSING and len(np.unique(truth)) >= 3 and _skill(truth, predicted) < _POOR


def least_to_put_right(count: int) -> float:
    """How many of `count` images another set-up must put right, at the least, to be clearly better."""
    return max(float(-np.log2(_CHANCE_OF_FLUKE)), _MIN_GAIN * count)


def is_clearly_better(truth: Ints, before: Ints, after: Ints) -> bool:
    """By a sign test, and over the classes: to call everything by one name is no cure."""
    gained = int(np.sum((after == truth) & (before != truth)))
    lost = int(np.sum((before == truth) & (after != truth)))
    if gained - lost < least_to_put_right(len(truth)) or bdtrc(gained - 1, gained + lost, 0.5) > _CHANCE_OF_FLUKE:
        return False
    return _skill(truth, after) >= max(_WORKING, _skill(truth, before))


def _skill(truth: Ints, predicted: Ints) -> float:
    """The mean recall of the classes that occur, from 0 for guessing to 1."""
    sizes = np.bincount(truth)
    recalls = np.bincount(truth, truth == predicted)[sizes > 0] / sizes[sizes > 0]
    return float((recalls.sum() - 1) / (len(recalls) - 1)) if len(recalls) > 1 else 0.0


def _share(truth: Ints, predicted: Ints) -> str:
    return f"{np.mean(truth == predicted):.0%}"
