"""Finding the columns of a table that hold the predicted classes, and telling them from the truth."""

import re

import numpy as np

from failrank.formats.frames import Column, Frame
from failrank.formats.names import ClassMatcher, bare
from failrank.formats.predictions.class_columns import (
    sample_of,
)
from failrank.formats.predictions.headers import (
    CLASS,
    CONFIDENCE,
    OF_A_SUBJECT,
    OTHER,
    PREDICTED,
    first_fitting,
    fits,
)
from failrank.formats.predictions.top_classes import is_threshold_of


def holds_classes(column: Column, classes: list[str] | None) -> bool:
    if not any(fits(pattern, column) for pattern in PREDICTED) or (column.is_numeric and not column.is_whole):
        return False
    if bare(column.header) != "index":
        return not column.is_numeric or any(fits(each, column) for each in PREDICTED if each != OF_A_SUBJECT)
    numbers = sample_of([column])[:, 0]
    if classes:
        return column.is_numeric and bool(np.all(numbers < len(classes)))
    return len(set(numbers)) < len(numbers) and np.mean(np.diff(Column("", column.cells[:1000]).sample) == 1) < 0.9


def ranked_pairs(of_classes: list[Column], values: list[Column]) -> list[tuple[Column, Column]]:
    """As in label_1, prob_1, label_2, prob_2, where the numbers are ranks and not classes."""
    for has_number in (r"\d", ""):  # The first pair may have none.
        ranked = first_fitting(PREDICTED, [c for c in of_classes if re.search(has_number, c.header)])
        ranked = [column for column in ranked if not column.is_numeric] or ranked
        confidences = first_fitting(CONFIDENCE, [c for c in values if re.search(has_number, c.header)])
        if not len(ranked) == len(confidences) > 1 or not all(re.search(r"\d", c.header) for c in ranked[1:]):
            continue
        # Whole numbers may as well be the truth, one-hot, beside a value for each class.
        if not ranked[0].is_numeric or np.all(np.diff(sample_of(confidences)) <= 0):
            return list(zip(ranked, confidences, strict=True))
    return []


def by_content(frame: Frame, confidence: Column, classes: list[str] | None) -> list[Column]:
    """Under a header that is not known, such as `breed`, the columns of names that the confidence may be about."""
    texts = [c for c in frame.columns if not (c.is_numeric or fits(OTHER, c) or c.are_empty.all())]
    if classes:
        matcher = ClassMatcher(classes)
        known = {c: [matcher.find(text) is not None for text in set(c.texts) - {""}] for c in texts}
        # A stray name in the column is an error, and no reason to pass the column over.
        return [c for c in texts if all(known[c])] or [c for c in texts if any(known[c])]
    # The likeliest of k classes has at least 1/k.
    lowest = sample_of([confidence]).min(initial=1)
    return [c for c in texts if 1 < len(set(c.texts)) < len(c.texts) and lowest * len(set(c.texts)) >= 1]


def is_the_truth(frame: Frame, labels: Column, score: Column, classes: list[str] | None) -> bool:
    """Of two classes, a `label` beside scores below a half is the true one, unless it only follows the score."""
    if any(fits(pattern, labels) for pattern in PREDICTED if pattern != CLASS):
        return False
    if len(classes or set(labels.texts) - {""}) != 2:
        return False
    scores = frame.numbers([score])[:, 0]
    half = 50 if np.nanmax(scores) > 50 else 0.5
    return bool(np.nanmin(scores) < half) and not is_threshold_of(labels, scores)
