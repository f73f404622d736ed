"""Predictions as production logs have them: the likeliest class or classes, each with a confidence."""

import re
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix
from failrank.formats.frames import Column, Frame
from failrank.formats.limits import check_array, check_classes
from failrank.formats.names import ClassMatcher
from failrank.formats.predictions.shares import Predictions
from failrank.records import Floats, Ints

_TOLERANCE = 0.02
# No class that the table leaves out may reach one that it names.
_BELOW_THE_NAMED = 0.999
_INDEX = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")
_PARTIAL = (
    "{file} gives only the likeliest classes. For ranking, the others share the rest of each probability evenly. "
    "Those shares are never shown, and the uncertainty selectors rank much alike."
)


def from_top_classes(
    frame: Frame, pairs: list[tuple[Column, Column]], classes: list[str] | None, otherwise: list[str] | None
) -> Predictions:
    """`pairs` hold a class and its confidence. An item may also have a row for each of its likeliest classes."""
    notes: list[str] = []
    confidences = read_confidences(frame, [confidence for _, confidence in pairs], notes)
    texts = np.array([predicted.texts for predicted, _ in pairs], object).T
    if (lone := np.isnan(confidences) & (texts != "") & ~pairs[0][0].are_empty[:, None]).any():
        raise frame.error(int(lone.any(axis=1).argmax()), "has a class and no confidence")
    frame.filled(confidences[:, :1])
    rows, ranks = np.nonzero(~np.isnan(confidences))
    given = confidences[rows, ranks]
    cells = texts[rows, ranks].tolist()
    classes = classes or _classes_of(frame, set(cells), otherwise, notes)
    codes = _codes(frame, cells, rows, classes, notes)
    if len(classes) == 2 and len(pairs) == 1:
        given = _of_the_predicted(codes, given, classes, frame, notes)
    names = None if frame.names is None else list(dict.fromkeys(frame.names[row] for row in rows))
    item_of = {name: item for item, name in enumerate(names or [])}
    items = rows if frame.names is None else np.array([item_of[frame.names[row]] for row in rows])
    check_array(frame.origin, (int(items.max()) + 1) * len(classes) * np.dtype(np.float32).itemsize)
    values = np.full((items.max() + 1, len(classes)), np.nan, np.float32)
    values[items, codes] = given
    clash = (abs(values[items, codes] - given) > _TOLERANCE) | (np.nansum(values, axis=1) > 1 + _TOLERANCE)[items]
    if clash.any():
        twins = rows[items == items[clash.argmax()]]
        other = f", with {frame.place(twins[0])}" if twins[0] != twins[-1] else ""
        raise frame.error(twins[-1], f"the item's confidences do not fit one prediction{other}; keep one for each item")
    is_partial = _share_out_the_rest(values)
    notes += [_PARTIAL.format(file=Path(frame.origin).name)] if is_partial else []
    return Predictions(Matrix(frame.origin, values, names, columns=classes), is_partial, tuple(notes))


def is_threshold_of(predicted: Column, scores: Floats) -> bool:
    """Whether the column has two values, one for all the high scores and one for all the low."""
    texts = np.array(predicted.texts, object)[~np.isnan(scores)]
    return len(set(texts)) == 2 and _higher(texts == texts[0], scores[~np.isnan(scores)]) is not None


def _higher(side: Ints, scores: Floats) -> int | None:
    """Which of two sides has only higher scores than the other, if one has."""
    low, high = scores[side == 0], scores[side == 1]
    if not (len(low) and len(high)):
        return None
    return 1 if high.min() >= low.max() else 0 if low.min() >= high.max() else None


def _of_the_predicted(codes: Ints, given: Floats, classes: list[str], frame: Frame, notes: list[str]) -> Floats:
    """Of two classes, the likelier has at least half. A lower score is the chance of one class throughout."""
    # A small batch may have no image of the class that the score is about.
    positive = 1 - codes[0] if given.max() < 0.5 and len(set(codes)) == 1 else _higher(codes, given)
    if given.min() >= 0.5 or positive is None:
        return given
    notes.append(f"The scores in {Path(frame.origin).name} were taken as the chance of {classes[positive]!r}.")
    return np.where(codes == positive, given, 1 - given)


def read_confidences(frame: Frame, columns: list[Column], notes: list[str]) -> Floats:
    values = frame.numbers(columns)
    highest = np.nanmax(values)
    if 1 + _TOLERANCE < highest <= 100:
        if re.search("%|perc|pct", columns[0].header, re.IGNORECASE):
            return values / 100
        if highest > 50:  # Logits hardly get there.
            notes.append(
                f"The confidences in {Path(frame.origin).name} reach {highest:.3g}, and were taken as percent."
            )
            values /= 100
    if (wrong := (values < 0) | (values > 1 + _TOLERANCE)).any():
        cause = f"the confidence {values[wrong][0]:.3g} is not from 0 to 1; for percent, put % in the header"
        raise frame.error(int(wrong.any(axis=1).argmax()), cause)
    return np.minimum(values, 1)


def _classes_of(frame: Frame, texts: set[str], otherwise: list[str] | None, notes: list[str]) -> list[str]:
    matcher = ClassMatcher(otherwise or [])
    if otherwise and all(matcher.find_name_or_index(text) is not None for text in texts):
        notes.append("No class names were given, so they are those of the training set or of the images' own labels.")
        return otherwise
    numbers = [int(number[1]) for text in texts if (number := _INDEX.fullmatch(text))]
    count = max(numbers) + 1 if len(numbers) == len(texts) else len(texts)
    check_classes(frame.origin, count)
    if count < 2:
        raise FailrankError("predicts one class only; give the names of all the classes", path=frame.origin)
    notes.append(
        f"No class names were given, so the classes are the {count:,} that {Path(frame.origin).name} shows. "
        "If the model has others, make the project again with their names."
    )
    return [str(index) for index in range(count)] if len(numbers) == len(texts) else sorted(texts - {""})


def _codes(frame: Frame, cells: list[str], rows: Ints, classes: list[str], notes: list[str]) -> Ints:
    matcher = ClassMatcher(classes)
    code_of = {text: matcher.find_name_or_index(text) for text in dict.fromkeys(cells)}
    if all(code is None for code in code_of.values()):  # A Hugging Face model without names says LABEL_0.
        code_of = {text: matcher.find_name_or_index(text.removeprefix("LABEL_")) for text in code_of}
    for text in (text for text, code in code_of.items() if code is None):
        hint = "; numbers count from zero, so give names" if text == str(len(classes)) else ""
        raise frame.error(rows[cells.index(text)], f"unknown class {text!r:.60}{hint}")
    if 0 not in code_of.values() and all(matcher.find(text) is None for text in code_of):
        notes.append(
            f"The class numbers in {Path(frame.origin).name} were taken to count from zero, so 1 is {classes[1]!r}. "
            "None is 0; if they count from one, put names in their place and make the project again."
        )
    return np.array([code_of[text] for text in cells])


def _share_out_the_rest(values: Floats) -> bool:
    """Fill the gaps in place, and return whether any of them does not follow from the values that are there."""
    gaps = np.isnan(values)
    counts = gaps.sum(axis=1)
    even = np.maximum(1 - np.nansum(values, axis=1), 0) / np.maximum(counts, 1)
    np.maximum(values, np.finfo(np.float32).eps, out=values, where=~gaps)  # Even a confidence of 0 names its class.
    rest = np.minimum(even, _BELOW_THE_NAMED * np.nanmin(values, axis=1))
    np.copyto(values, rest[:, None], where=gaps, casting="same_kind")
    return bool(np.any((counts > 1) | ((counts == 1) & (even - rest > _TOLERANCE))))
