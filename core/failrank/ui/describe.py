"""Project facts in words, for the pages and the command line."""

from collections.abc import Sequence

from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, UNANSWERED

ANSWER_TITLES = {
    NONE_OF_THESE: "None of these classes",
    BAD_IMAGE: "Bad image",
    SKIPPED: "Skipped",
    UNANSWERED: "No label",
}
_CONTEXTS = {
    "given": "embeddings given with the project",
    "model": "the model's own features",
    "probabilities": "the model's own probabilities",
}


def answer_title(code: int, classes: Sequence[str]) -> str:
    return classes[code] if code >= 0 else ANSWER_TITLES[code]


def model_of(name: str | None) -> str:
    return name or "stored probabilities"


def context_of(kind: str, encoder: str | None) -> str:
    return encoder or _CONTEXTS[kind]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
