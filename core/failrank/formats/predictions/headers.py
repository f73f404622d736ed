"""What the headers of a table of predictions say about their columns."""

import re

from failrank.formats.frames import Column
from failrank.formats.names import ClassMatcher, bare
from failrank.formats.predictions.shares import (
    words_of,
)

# Headers without their digits, most telling first.
CLASS = r"(class(es)?|labels?|category)(names?|ids?|idx|index)?"
_INDEX = r"index|indices"  # As timm calls the class. A row counter is called so too.
OF_A_SUBJECT = r"pred(icted|(?!ict))(?!(at|on|by|correct)$|.*(time|date)).+"  # As in predicted_breed.
PREDICTED = (
    rf"(?!predictionid)(y|model|top)?pred(s|icted|ictions?)?({CLASS}|name|id|idx|index)?|yhat",
    rf"(model|topk?|best|output)({CLASS}|{_INDEX})|topk?|best|output|argmax|(display|tag)names?",
    OF_A_SUBJECT,
    CLASS,
    _INDEX,
)
CONFIDENCE = (
    r".*conf(idence)?s?(score|percent|pct)?",
    r".*(prob(a|s|ability|abilities)?|certainty)(percent|pct)?|p",
    r".*scores?(percent|pct)?",
)
SCORE = (r".*logits?", r"y?pred(s|ictions?)?|output|yhat|sigmoid")
TRUTH = r".*(true|truth|actual).*|y|gt|target"
OTHER = rf"{TRUTH}|.*(time|latency|duration).*|fold|split|id|index|row|correct|loss|entropy|margin|width|height"


def fits(pattern: str, column: Column) -> bool:
    return re.fullmatch(pattern, re.sub(r"\d", "", bare(column.header))) is not None


def first_fitting(patterns: tuple[str, ...], columns: list[Column]) -> list[Column]:
    return next(filter(None, ([c for c in columns if fits(pattern, c)] for pattern in patterns)), [])


def best(patterns: tuple[str, ...], columns: list[Column]) -> list[Column]:
    """The columns that fit the first pattern that any does. A header with no more than that word goes first."""
    found = first_fitting(patterns, columns)
    return [column for column in found if bare(column.header) in ("confidence", "probability", "score")] or found


def class_in(header: str, classes: list[str]) -> str | None:
    """The class that a header such as `is_cat` or `catProb` names."""
    matcher = ClassMatcher(classes)
    words = words_of(header)
    tried = (
        [header]
        if {"not", "no", "non"} & set(map(str.lower, words))
        else [header, *(" ".join(part) for part in (words[1:], words[:-1]))]
    )
    # A number may be a rank, as in prob_1.
    return next((name for name in tried if not name.isdecimal() and matcher.find(name) is not None), None)
