"""A value for each class, or a single score, as probabilities in the order of the project's classes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix
from failrank.formats.limits import check_classes
from failrank.formats.names import ClassMatcher
from failrank.records import Floats, Mask

_SUM_TOLERANCE = 0.02
_MAX_ROUNDING = 0.2
_KIND = (
    r"(?:pred(?:icted|ictions?)?[\W_]*)?"
    r"(?:prob(?:a|s|abilit(?:y|ies))?|scores?|conf(?:idences?)?|logits?|preds?|predictions?|outputs?|class|p|y)"
)
# As in prob_cat, P(cat), p0 and cat_score.
_AFFIXED = (
    re.compile(rf"(?P<kind>{_KIND})(?:[\W_]+|(?=\d+$))(?P<name>.+?)", re.IGNORECASE),
    re.compile(rf"(?P<name>.+?)[\W_]+(?P<kind>{_KIND})\)?", re.IGNORECASE),
)


@dataclass(frozen=True)
class Predictions:
    matrix: Matrix  # Its `columns` are the classes, unless neither the source nor the user names them.
    # Whether the source gives only the likeliest classes. The lowest values of a row then share what those leave.
    is_partial: bool = False
    notes: tuple[str, ...] = ()


def split_header(header: str) -> tuple[str, str]:
    """The kind of value that the header names, such as `prob` or `logit` or none, and the class."""
    if not (found := next(filter(None, (pattern.fullmatch(header) for pattern in _AFFIXED)), None)):
        return "", header
    name = found["name"]
    is_closed = name[-1] in ")]" and header[found.start("name") - 1] in "(["
    return found["kind"].lower(), name[:-1] if is_closed else name


def sums_to_one(values: Floats) -> Mask:
    """By row. Values that were rounded to hundredths or thousandths may each be off by half of one."""
    steps = [step for step in (100, 1000) if np.allclose(values[:100], (values[:100] * step).round() / step, 0, 1e-6)]
    rounding = min(values.shape[1] / 2 / steps[0], _MAX_ROUNDING) if steps else 0
    return np.asarray((values.min(axis=1) >= 0) & (abs(values.sum(axis=1) - 1) <= max(_SUM_TOLERANCE, rounding)))


def from_class_columns(
    matrix: Matrix, are_logits: bool, classes: list[str] | None, place: Callable[[int], str], advice: str
) -> Predictions:
    """The matrix's values are changed in place, since they are a copy already, and may fill most of the memory."""
    values = matrix.values
    check_classes(matrix.origin, values.shape[1])
    if are_logits:
        values -= values.max(axis=1, keepdims=True)
        np.exp(values, out=values)
    elif len(wrong := np.flatnonzero(~sums_to_one(values))) and not sums_to_one(values / 100).all():
        row = values[wrong[0]]
        fault = "has a negative value" if row.min() < 0 else f"sums to {row.sum():.3g}"
        remedy = f"apply a softmax, or {advice}"
        if len(wrong) > len(values) / 2 and values.min() >= 0 and values.max() <= 1:
            remedy += "; an image has one class here, so divide a multi-label model's scores by their row's sum"
        raise FailrankError(f"{place(wrong[0])} {fault}, so these are not probabilities; {remedy}", path=matrix.origin)
    values /= values.sum(axis=1, keepdims=True)
    return _in_class_order(matrix, classes)


def _in_class_order(matrix: Matrix, classes: list[str] | None) -> Predictions:
    headers = matrix.columns
    count = matrix.values.shape[1]
    if headers is None or (classes and len(classes) != count):  # The caller refuses a wrong count.
        return Predictions(replace(matrix, columns=None))
    matcher = ClassMatcher(classes or [])
    found = [matcher.find(header) for header in headers]
    if None in found and None not in (bared := [matcher.find(name) for name in _without_shared_ends(headers)]):
        found = bared
    if set(found) == set(range(count)):
        return Predictions(replace(matrix, values=matrix.values[:, np.argsort(np.array(found))], columns=classes))
    # With all the columns there, it does not matter whether their numbers count from zero or from one.
    numbers = [int(header) for header in headers if re.fullmatch(r"[0-9]{1,9}", header)]
    if sorted(numbers) in (list(range(count)), list(range(1, count + 1))):
        named = classes or [str(number) for number in sorted(numbers) if min(numbers)] or None
        return Predictions(replace(matrix, values=matrix.values[:, np.argsort(numbers)], columns=named))
    if classes is None:
        return Predictions(matrix)
    unknown = headers[found.index(None) if None in found else 0]
    if any(position not in (None, column) for column, position in enumerate(found)):
        raise FailrankError(
            f"the column {unknown!r:.60} is none of the classes, and the others are in another order than theirs; "
            "spell them alike",
            path=matrix.origin,
        )
    note = (
        f"The columns of {matrix.origin} were taken to be in the classes' order, so {unknown!r:.60} is "
        f"{classes[headers.index(unknown)]!r:.60}."
    )
    return Predictions(replace(matrix, columns=classes), notes=(note,))


def _without_shared_ends(headers: list[str]) -> list[str]:
    """As in softmax_cat, probCat and `cat (%)`."""
    words = [words_of(header) for header in headers]
    while all(len(each) > 1 for each in words) and (ends := [at for at in (0, -1) if len({w[at] for w in words}) == 1]):
        words = [each[:-1] if ends[0] else each[1:] for each in words]
    return [" ".join(each) for each in words]


def words_of(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))


def from_single_score(
    matrix: Matrix, is_logit: bool, of_class: str | None, classes: list[str] | None, place: Callable[[int], str]
) -> Predictions:
    """The score is the chance of the class `of_class`, or else of the second of two."""
    scores = matrix.values[:, 0]
    if is_logit:
        scores = (1 + np.tanh(scores / 2)) / 2
    elif len(wrong := np.flatnonzero((scores < 0) | (scores > 1))):
        raise FailrankError(
            f"{place(wrong[0])} holds {scores[wrong[0]]:.3g}, but a single score is the chance of one of two classes, "
            "from 0 to 1; name logits 'logits', or give a confidence beside each predicted class",
            path=matrix.origin,
        )
    if classes and len(classes) != 2:
        raise FailrankError(f"has a single score, which fits two classes and not {len(classes)}", path=matrix.origin)
    if classes is None and of_class and not of_class.isdecimal():
        classes = [f"not {of_class}", of_class]
    positive = ClassMatcher(classes or ["0", "1"]).find_name_or_index(of_class or "")
    values = np.column_stack([scores, 1 - scores] if positive == 0 else [1 - scores, scores])
    second = repr(classes[1]) if classes else "class 1"
    note = f"{matrix.origin} has a single score, which was taken as the chance of {second}, the second of two classes."
    return Predictions(replace(matrix, values=values, columns=classes), notes=(note,) if positive is None else ())
