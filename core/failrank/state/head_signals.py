"""The head of a project without a model, held still so that a report or a round can take it for a model."""

from dataclasses import replace

import numpy as np

from failrank.errors import FailrankError
from failrank.ranking.ranker import Ranker
from failrank.ranking.selector import Options, Signals, compute_always
from failrank.ranking.teach import Teach
from failrank.records import WITHHELD, Answers, Mask, is_open
from failrank.store.class_changes import MIN_CLASSES
from failrank.store.folder import ProjectFolder

# The head's chances of less likely classes than these are taken to be equal.
_LIKELIEST = 20


def withheld_from(answers: Answers, rows: Mask) -> Answers:
    """Return the answers with those of `rows` withheld, so that a ranker neither learns from them nor offers them."""
    if not rows.any():
        return answers
    return replace(answers, codes=np.where(rows & ~is_open(answers.codes), WITHHELD, answers.codes))


def check_taught(folder: ProjectFolder, answers: Answers, task: str) -> None:
    """`answers` are those that the head may learn."""
    if len(np.unique(answers.codes[answers.codes >= 0])) < MIN_CLASSES:
        raise FailrankError(
            f"{task} needs a model, or labels in two classes for a classifier to learn from; label some images from "
            "the queue, as it never learns audit answers",
            path=folder.path,
        )


def head_signals(folder: ProjectFolder, signals: Signals, answers: Answers, task: str) -> Signals:
    """Return the signals with the probabilities of the head that `answers` teach."""
    check_taught(folder, answers, task)
    count, classes = signals.probs.shape
    best = Ranker(Teach(signals, Options())).suggest(answers, np.arange(count), _LIKELIEST)
    named = best.codes >= 0
    chances = np.where(named, best.chances, 0)
    taught = np.isin(np.arange(classes), [*np.unique(answers.codes), *np.unique(best.codes)])
    left = (1 - chances.sum(axis=1)) / np.maximum(taught.sum() - named.sum(axis=1), 1)
    probs = np.outer(np.clip(left, 0, chances.min(axis=1) / 2), taught).astype(np.float32)
    probs[np.nonzero(named)[0], best.codes[named]] = np.maximum(chances[named], np.finfo(np.float32).tiny)
    probs /= probs.sum(axis=1, keepdims=True)
    return replace(signals, probs=probs, lacking=tuple(np.flatnonzero(~taught).tolist()), cached=compute_always)
