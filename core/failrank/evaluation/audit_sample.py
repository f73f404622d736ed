"""Joining audits and the labels known before each into one weighted sample of the pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from failrank.evaluation.audit_design import STRATA
from failrank.records import UNANSWERED, Answers, Audit, Floats, Ints, Mask, is_open

# About an interval's width after one label, to weigh more labels against the gaps between them.
_WIDTH_OF_ONE = 1.3
# An audit with more gaps than this would widen the interval, and waits if another can do without it.
_MOST_GAPS = 0.05


@dataclass(frozen=True)
class Sample:
    """One entry for each drawn item, then one for each item that some audit could not draw. A row may repeat."""

    rows: Ints
    weights: Floats  # how many pool items each stands for; they sum to the pool's size
    leverage: Floats  # what each adds to a total's variance, for a unit variance of its own; 0 if it was not drawn
    strata: Ints  # the same for like strata of different audits; -1 if it was not drawn
    chances: Floats  # of failure, as the ranker saw its stratum

    @property
    def drawn(self) -> Mask:
        return np.asarray(self.strata >= 0)


@dataclass(frozen=True)
class Part:
    """The first draws of one audit, and its share in the whole."""

    audit: Audit
    reached: int
    share: float

    @property
    def rows(self) -> Ints:
        return self.audit.rows[: self.reached]

    @property
    def strata(self) -> Ints:
        return self.audit.strata[: self.reached]

    @property
    def stands_for(self) -> Floats:
        """For each draw, how many items of its audit's frame."""
        return np.asarray((self.audit.sizes / np.bincount(self.strata))[self.strata])


def counted_parts(audits: Sequence[Audit], answers: Answers) -> list[Part]:
    """Answers count in the order drawn, since those given out of turn may have been picked for what they show.

    Shares follow from the counts alone and never from the outcomes, which keeps every total unbiased.
    """
    started = [(audit, *_reach(audit, answers)) for audit in audits if not audit.owed(answers).all()]
    whole = [entry for entry in started if entry[2] <= _MOST_GAPS] or sorted(started, key=lambda entry: entry[2])[:1]
    frames = [float(audit.sizes.sum()) for audit, _, _ in whole]
    precisions = [n / (size * (size - n + 1e-6)) for (_, n, _), size in zip(whole, frames, strict=True)]
    return [Part(audit, n, own / sum(precisions)) for (audit, n, _), own in zip(whole, precisions, strict=True)]


def weighted_sample(parts: Sequence[Part], pool_size: int) -> Sample:
    """Labels hunted after an audit are not known to it: its own answers may have led the ranker to them."""
    exact = np.zeros(pool_size)
    entries: list[tuple[Ints, Floats, Floats, Ints, Floats]] = []
    for part in parts:
        audit, weights = part.audit, part.share * part.stands_for
        exact[audit.outside] += part.share
        exact[audit.pool_size :] += part.share
        leverage = weights**2 * (1 - 1 / part.stands_for)
        like = len(audit.sizes) * STRATA + part.strata
        entries.append((part.rows, weights, leverage, like, audit.chances[part.strata]))
    entries.append(_not_drawn(np.flatnonzero(exact), exact[exact > 0]))
    return Sample(*(np.concatenate(column) for column in zip(*entries, strict=True)))


def census(pool_size: int) -> Sample:
    return Sample(*_not_drawn(np.arange(pool_size), np.ones(pool_size)))


def owed_rows(audits: Sequence[Audit], answers: Answers) -> Ints:
    """The items that audits still wait for, in the order to answer them."""
    rows = [row for audit in audits for row in audit.rows[audit.owed(answers)].tolist()]
    return np.array(list(dict.fromkeys(rows)), dtype=np.int64)


def drawn_mask(audits: Sequence[Audit], pool_size: int) -> Mask:
    drawn = np.zeros(pool_size, dtype=bool)
    for audit in audits:
        drawn[audit.rows] = True
    return drawn


def known_before(audit: Audit, answers: Answers) -> Answers:
    """The standing answers of the items that the audit could not draw, and no others."""
    return Answers.none(len(answers.codes)).changed(
        audit.outside, answers.codes[audit.outside], answers.actions[audit.outside]
    )


def _not_drawn(rows: Ints, weights: Floats) -> tuple[Ints, Floats, Floats, Ints, Floats]:
    return rows, weights, np.zeros(len(rows)), np.full(len(rows), -1), np.zeros(len(rows))


def _reach(audit: Audit, answers: Answers) -> tuple[int, float]:
    """How many draws count, at least one sweep, and the share of the pool that the audit then has no answer for."""
    owed = audit.owed(answers)
    counts, gaps = np.arange(1, len(owed) + 1), np.cumsum(owed)
    widths = np.where(counts >= max(len(audit.sizes), int(owed.argmin()) + 1), _WIDTH_OF_ONE / np.sqrt(counts), np.inf)
    best = int(np.argmin(widths + gaps / counts))
    lost = np.sum(answers.codes[audit.outside] == UNANSWERED) + is_open(answers.codes[audit.pool_size :]).sum()
    return best + 1, float(gaps[best] / counts[best] + lost / len(answers.codes))
