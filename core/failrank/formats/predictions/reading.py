"""Reading predictions, whatever their form. In a table, the headers and the values tell which columns hold them."""

import re
from dataclasses import replace

import numpy as np

from failrank.errors import FailrankError
from failrank.formats.arrays import read_matrix
from failrank.formats.frames import Column, Frame, frame_of
from failrank.formats.limits import fitting_in_memory
from failrank.formats.names import ClassMatcher, ItemMatcher, bare
from failrank.formats.predictions.class_columns import (
    add_up,
    are_logits,
    are_one_hot,
    possible_class_columns,
    sample_of,
)
from failrank.formats.predictions.headers import (
    CLASS,
    CONFIDENCE,
    OTHER,
    PREDICTED,
    SCORE,
    TRUTH,
    best,
    class_in,
    fits,
)
from failrank.formats.predictions.predicted_columns import by_content, holds_classes, is_the_truth, ranked_pairs
from failrank.formats.predictions.shares import (
    Predictions,
    from_class_columns,
    from_single_score,
    split_header,
)
from failrank.formats.predictions.top_classes import from_top_classes, read_confidences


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
    of_classes = [column for column in frame.columns if holds_classes(column, classes)]
    numeric = [column for column in frame.columns if column.is_numeric]
    values = [column for column in numeric if column not in of_classes]
    if pairs := ranked_pairs(of_classes, values):
        return from_top_classes(frame, pairs, classes, otherwise)
    of_classes = [column for column in of_classes if not column.in_vector]
    predicted = best(PREDICTED, of_classes)
    confidences = best(CONFIDENCE, [column for column in values if not column.in_vector])
    confidences = [column for column in confidences if not fits(TRUTH, column)] or confidences
    choices = list(possible_class_columns([c for c in numeric if not (confidences and c in of_classes)], classes))
    # Beside any confidence, columns of 0 and 1 are the truth.
    for columns, names in sorted(choices, key=lambda choice: are_one_hot(choice[0])):
        is_truth = are_one_hot(columns) and not set(confidences) <= set(columns)
        if are_logits(columns) or (not is_truth and add_up(sample_of(columns))):
            return _read_class_columns(frame, columns, names, classes)
    if predicted and len(confidences) > 1:
        headers = " and ".join(repr(column.header[:40]) for column in confidences[:2])
        raise FailrankError(f"{headers} could each be the confidence; name one 'confidence'", path=frame.origin)
    # Names say more than numbers, which may count from zero or from one.
    predicted.sort(key=lambda column: column.is_numeric)
    rest = [column for column in numeric if column not in of_classes and not fits(OTHER, column)]
    shown = classes or (sorted(set(predicted[0].texts)) if predicted else [])
    of_one_class = [c for c in rest if len(shown) == 2 and not c.is_whole and class_in(c.header, shown) is not None]
    if len(of_one_class) == 1 and set(confidences) <= set(of_one_class) and classes:
        return _read_single_score(frame, of_one_class[0], classes)
    guessed = [] if predicted or len(confidences) != 1 else by_content(frame, confidences[0], classes or otherwise)
    if len(guessed) > 1:
        headers = " and ".join(repr(column.header[:40]) for column in guessed[:2])
        raise FailrankError(f"{headers} could each be the predicted class; name one 'prediction'", path=frame.origin)
    beside = (predicted or guessed)[:1]
    if beside and confidences and not is_the_truth(frame, beside[0], confidences[0], classes):
        read = from_top_classes(frame, [(beside[0], confidences[0])], classes, otherwise)
        note = f"The column {beside[0].header!r:.60} of {frame.origin} was taken as the predicted class."
        # Of two classes, a `label` may still be the truth, as in a small batch whose scores are all high.
        is_unsure = guessed or (len(shown) == 2 and fits(CLASS, beside[0]) and not fits(CONFIDENCE[0], confidences[0]))
        advice = " If it is the true one, call it 'true_label'."
        return replace(read, notes=(*read.notes, note + advice)) if is_unsure else read
    # A competition's submission has its scores under the truth's header.
    submitted = [column for column in numeric if fits("y|target", column) and not column.is_whole]
    scores = confidences or best(SCORE, rest) or of_one_class or ([] if predicted else rest or submitted)
    # Several columns of fractions are more likely values for the classes, such as a multi-label head's.
    fractions = [column for column in rest if not column.is_whole and np.all(abs(sample_of([column])) <= 1)]
    if len(scores) == 1 and len(set(fractions) - set(scores)) < 2:
        return _read_single_score(frame, scores[0], classes)
    if choices and len(rest) > 1:
        return _read_class_columns(frame, *choices[0], classes)
    lack = f"has no confidence beside {predicted[0].header!r:.60}" if predicted else "holds no predictions"
    raise FailrankError(
        f"{lack}; it needs a column for each class, or 'prediction' and 'confidence', or a single 'score'",
        path=frame.origin,
    )


def _read_class_columns(
    frame: Frame, columns: list[Column], names: list[str], classes: list[str] | None
) -> Predictions:
    values = frame.numbers(columns)
    rows = frame.filled(values)
    matrix = replace(frame.matrix(values), columns=names if all(names) else None)
    advice = "begin the headers of logits with logit_"
    return from_class_columns(matrix, are_logits(columns), classes, lambda row: frame.place(rows[row]), advice)


def _read_single_score(frame: Frame, column: Column, classes: list[str] | None) -> Predictions:
    kind, name = split_header(column.header)
    of_class = column.header if ClassMatcher(classes or []).find(column.header) is not None else None
    of_class = of_class or class_in(column.header, classes or [])
    if (
        not of_class
        and kind
        and not re.fullmatch(r"y|model|max|top|pred.*|pos.*|raw|class|conf.*|pct|percent", bare(name))
    ):
        of_class = name
    values = frame.numbers([column])
    rows = frame.filled(values)
    is_logit = are_logits([column])
    notes: list[str] = []
    in_percent = np.nanmax(values) > 50 or re.search("%|perc|pct", column.header, re.IGNORECASE)
    if in_percent and best(CONFIDENCE, [column]):
        values = read_confidences(frame, [column], notes)
    read = from_single_score(frame.matrix(values), is_logit, of_class, classes, lambda row: frame.place(rows[row]))
    return replace(read, notes=(*notes, *read.notes))
