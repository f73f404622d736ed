"""Reading predictions, whatever their form. In a table, the headers and the values tell which columns hold them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from failrank.errors import FailrankError
from failrank.formats.arrays import read_matrix
from failrank.formats.frames import Column, Frame, frame_of
from failrank.formats.limits import fitting_in_memory
from failrank.formats.names import ClassMatcher, ItemMatcher, bare
from failrank.formats.predictions.shares import (
    Predictions,
    from_class_columns,
    from_single_score,
    split_header,
    sums_to_one,
)
from failrank.formats.predictions.top_classes import from_top_classes, is_threshold_of
from failrank.records import Floats

# Headers without their digits, most telling first.
_CLASS = r"(class|label|category)(name|id|idx|index)?"
_PREDICTED = (
    rf"(y|model|top)?pred(s|icted|ictions?)?({_CLASS}|name|id|idx|index)?",
    rf"(model|top|best|output)({_CLASS})?|argmax",
    _CLASS,
)
_CONFIDENCE = (r".*conf(idence)?(score|percent|pct)?", r".*(prob(a|s|ability)?|certainty)|p", r".*score")
_SCORE = (r".*logits?", r"y?pred(s|ictions?)?|output|yhat|sigmoid")
_OTHER = r".*(true|truth|actual|time).*|y|gt|target|fold|split|id|index|row|correct|loss|entropy|margin|width|height"
_ROWS_TRIED = 1000


def read_predictions(
    source: object, items: ItemMatcher, classes: list[str] | None = None, otherwise: list[str] | None = None
) -> Predictions:
    """The columns follow `classes`. `otherwise` are the likely classes, for a table that shows only some of its own."""
    if (frame := frame_of(source, "probs", items)) is not None:
        with fitting_in_memory(frame.origin):
            return _read_table(frame, classes, otherwise)
    matrix = read_matrix(source, "probs", ("probs", "probabilities", "logits", "scores"), may_be_flat=True)
    are_logits = matrix.key == "logits"
    if matrix.values.shape[1] == 1:
        return from_single_score(matrix, are_logits, None, classes, "row {}".format)
    advice = "save logits in an .npz under the key 'logits'"
    return from_class_columns(matrix, are_logits, classes, "row {}".format, advice)


def _read_table(frame: Frame, classes: list[str] | None, otherwise: list[str] | None) -> Predictions:
    of_classes = [column for column in frame.columns if _holds_classes(column)]
    predicted = _best(_PREDICTED, of_classes)
    numeric = [column for column in frame.columns if column.is_numeric]
    confidences = _best(_CONFIDENCE, [c for c in numeric if c not in of_classes and not c.in_vector])
    # As in label_1, prob_1, label_2, prob_2, where the numbers are ranks and not classes.
    ranked = [column for column in predicted if re.search(r"\d", column.header)]
    if len(ranked) == len(confidences) > 1:
        return from_top_classes(frame, list(zip(ranked, confidences, strict=True)), classes, otherwise)
    choices = list(_possible_class_columns([c for c in numeric if not (confidences and c in of_classes)], classes))
    for columns, names in choices:
        if _are_logits(columns) or _add_up(_sample(columns)):
            return _read_class_columns(frame, columns, names, classes)
    if predicted and len(confidences) > 1:
        headers = " and ".join(repr(column.header[:40]) for column in confidences[:2])
        raise FailrankError(f"{headers} could each be the confidence; name one 'confidence'", path=frame.origin)
    # Names say more than numbers, which may count from zero or from one.
    predicted.sort(key=lambda column: column.is_numeric)
    if predicted and confidences and not _is_the_truth(frame, predicted[0], confidences[0], classes):
        return from_top_classes(frame, [(predicted[0], confidences[0])], classes, otherwise)
    rest = [column for column in numeric if column not in of_classes and not _fits(_OTHER, column)]
    scores = confidences or _best(_SCORE, rest) or ([] if predicted else rest)
    # Several columns of fractions are more likely values for the classes, such as a multi-label head's.
    fractions = [column for column in rest if np.any(_sample([column]) % 1) and np.all(abs(_sample([column])) <= 1)]
    if len(scores) == 1 and len(set(fractions) - set(scores)) < 2:
        return _read_single_score(frame, scores[0], classes)
    if choices and len(rest) > 1:
        return _read_class_columns(frame, *choices[0], classes)
    lack = f"has no confidence beside {predicted[0].header!r:.60}" if predicted else "holds no predictions"
    raise FailrankError(
        f"{lack}; it needs a column for each class, or 'prediction' and 'confidence', or a single 'score'",
        path=frame.origin,
    )


def _fits(pattern: str, column: Column) -> bool:
    return re.fullmatch(pattern, re.sub(r"\d", "", bare(column.header))) is not None


def _best(patterns: tuple[str, ...], columns: list[Column]) -> list[Column]:
    """The columns that fit the first pattern that any does. A header with no more than that word goes first."""
    found = next(filter(None, ([c for c in columns if _fits(pattern, c)] for pattern in patterns)), [])
    return [column for column in found if bare(column.header) in ("confidence", "probability", "score")] or found


def _holds_classes(column: Column) -> bool:
    if column.in_vector or not any(_fits(pattern, column) for pattern in _PREDICTED):
        return False
    return not (column.is_numeric and any(re.search(r"[.,]\d*[1-9]|e-", text) for text in column.texts[:_ROWS_TRIED]))


def _possible_class_columns(
    numeric: list[Column], classes: list[str] | None
) -> Iterator[tuple[list[Column], list[str]]]:
    """Sets of columns that may hold a value for each class, the likeliest first, each with its classes."""
    matcher = ClassMatcher(classes or [])
    named = [column for column in numeric if matcher.find(column.header) is not None]
    if classes and len(named) == len(classes):
        yield named, [column.header for column in named]
    by_kind: dict[str, dict[Column, str]] = defaultdict(dict)
    for column in numeric:
        kind, name = split_header(column.header)
        if kind or column.in_vector:
            by_kind[kind][column] = column.header.rpartition("_")[2] if column.in_vector else name
    plain = [c for c in numeric if not any(_fits(pattern, c) for pattern in (_OTHER, *_PREDICTED, *_CONFIDENCE))]
    groups = sorted(by_kind.values(), key=len, reverse=True)
    groups += [{column: column.header for column in columns} for columns in (plain, numeric)]
    yield from ((list(group), list(group.values())) for group in groups if len(group) > 1)


def _are_logits(columns: list[Column]) -> bool:
    return all("logit" in split_header(column.header)[0] for column in columns)


def _sample(columns: list[Column]) -> Floats:
    """Of the rows that have a number in each column."""
    values = np.column_stack([column.sampled_numbers(len(column.cells) // _ROWS_TRIED + 1) for column in columns])
    return np.asarray(values[np.isfinite(values).all(axis=1)])


def _add_up(values: Floats) -> bool:
    """Whether most rows sum to one, or to 100. The others are then errors in the file."""
    return len(values) > 0 and max(sums_to_one(values).mean(), sums_to_one(values / 100).mean()) > 0.5


def _read_class_columns(
    frame: Frame, columns: list[Column], names: list[str], classes: list[str] | None
) -> Predictions:
    values = frame.numbers(columns)
    rows = frame.filled(values)
    matrix = replace(frame.matrix(values), columns=names if all(names) else None)
    advice = "begin the headers of logits with logit_"
    return from_class_columns(matrix, _are_logits(columns), classes, lambda row: frame.place(rows[row]), advice)


def _is_the_truth(frame: Frame, labels: Column, score: Column, classes: list[str] | None) -> bool:
    """Of two classes, a `label` beside scores below a half is the true one, unless it only follows the score."""
    if not _fits(_CLASS, labels) or len(classes or set(labels.texts) - {""}) != 2:
        return False
    scores = frame.numbers([score])[:, 0]
    return bool(np.nanmin(scores) < 0.5) and not is_threshold_of(labels, scores)


def _read_single_score(frame: Frame, column: Column, classes: list[str] | None) -> Predictions:
    kind, name = split_header(column.header)
    if classes and ClassMatcher(classes).find(column.header) is not None:
        of_class = column.header
    elif kind and not re.fullmatch(r"y|model|max|top|pred.*|pos.*|raw|class|conf.*", bare(name)):
        of_class = name
    else:
        of_class = None
    values = frame.numbers([column])
    rows = frame.filled(values)
    is_logit = "logit" in column.header.lower()
    return from_single_score(frame.matrix(values), is_logit, of_class, classes, lambda row: frame.place(rows[row]))
