"""Joining audits and the labels known before each into one weighted sample of the pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from failrank.evaluation.audit_design import STRATA
from failrank.records import BAD_IMAGE, UNANSWERED, Answers, Audit, Floats, Ints, Mask, is_open, is_verdict

# About an interval's width after one label, to weigh more labels against the gaps between them.
_WIDTH_OF_ONE = 1.3
# Fewer skips than this never make an audit wait, or those with the hardest images would be the ones left out.
_MAX_SKIPS = 0.5
_ANSWERS_TO_START = 3
# With fewer answers than there are strata, the interval says next to nothing.
ANSWERS_FOR_A_FIGURE = STRATA


@dataclass(frozen=True)
class Sample:
    """One entry for each drawn item, then one for each item that some audit could not draw. A row may repeat."""

    rows: Ints
    weights: Floats  # how many pool items each stands for; they sum to the pool's size
    leverage: Floats  # what each adds to a total's variance, for a unit variance of its own; 0 if it was not drawn
    strata: Ints  # the same for like strata of different audits; -1 if it was not drawn
    chances: Floats  # of failure, as the ranker saw its stratum
    exact: Floats  # (N,), the share of the audits that could not draw each item
    first_newer: int  # the rows from here on joined the pool after the oldest audit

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


def counted_parts(audits: Sequence[Audit], answers: Answers, hunted: Mask, learned: Mask) -> list[Part]:
    """The audits that give the narrowest interval together, judged by their counts and gaps and never by outcomes.

    `hunted` marks the answers that a selector asked for, and `learned` the items that the model was trained on.
    """
    started = [(audit, n) for audit in audits if (n := reach(audit, answers, hunted))]
    if not started:
        return []
    covered = _covered_size(started, answers, hunted)
    older = [(audit, n) for audit, n in started if audit.pool_size <= covered]
    # An audit of a grown pool waits until it can speak for the added items, unless there is no figure without it.
    if sum(_answered(audit, n, answers, hunted) for audit, n in older) >= ANSWERS_FOR_A_FIGURE:
        started = older
    gaps = np.array([_unknown_share(audit, n, answers, learned, covered) for audit, n in started])
    counts = np.array([n for _, n in started])
    frames = np.array([float(audit.sizes.sum()) for audit, _ in started])
    precisions = counts / (frames * (frames - counts + 1e-6))
    order = np.argsort(gaps, kind="stable")
    joint_gaps = np.cumsum((precisions * gaps)[order]) / np.cumsum(precisions[order])
    widths = joint_gaps + _WIDTH_OF_ONE / np.sqrt(np.cumsum(counts[order]))
    chosen = np.sort(order[: np.argmin(widths) + 1])
    shares = precisions / precisions[chosen].sum()
    return [Part(started[place][0], started[place][1], float(shares[place])) for place in chosen]


def reach(audit: Audit, answers: Answers, hunted: Mask) -> int:
    """How many of the draws count: none, or at least one sweep.

    They count in the order drawn, since answers out of turn may have been picked for what they show.
    """
    owed = audit.owed(answers)
    sweep = min(len(audit.sizes), len(audit.rows))
    unbroken = int(np.argmax(np.append(owed, True)))
    asked = np.flatnonzero(~owed & ~hunted[audit.rows])
    if len(asked) == 0 and unbroken < min(_ANSWERS_TO_START, len(owed)):
        return 0
    least = max(sweep, int(asked[0]) + 1 if len(asked) else 0)
    counts = np.arange(least, max(least, unbroken, int(asked.max(initial=0)) + 1) + 1)
    return int(counts[np.argmin(_WIDTH_OF_ONE / np.sqrt(counts) + np.cumsum(owed)[counts - 1] / counts)])


def weighted_sample(parts: Sequence[Part], pool_size: int) -> Sample:
    """Labels hunted after an audit are not known to it: its own answers may have led the ranker to them."""
    exact = np.zeros(pool_size)
    entries: list[tuple[Ints, Floats, Floats, Ints, Floats]] = []
    for part in parts:
        audit = part.audit
        weights = part.share * part.stands_for
        exact[audit.outside] += part.share
        exact[audit.pool_size :] += part.share
        leverage = weights**2 * (1 - 1 / part.stands_for)
        like = len(audit.sizes) * STRATA + part.strata
        entries.append((part.rows, weights, leverage, like, audit.chances[part.strata]))
    entries.append(_not_drawn(np.flatnonzero(exact), exact[exact > 0]))
    rows, weights, leverage, strata, chances = (np.concatenate(column) for column in zip(*entries, strict=True))
    return Sample(rows, weights, leverage, strata, chances, exact, min(part.audit.pool_size for part in parts))


def census(pool_size: int) -> Sample:
    return Sample(*_not_drawn(np.arange(pool_size), np.ones(pool_size)), np.ones(pool_size), pool_size)


def not_audited(parts: Sequence[Part], sample: Sample, answers: Answers, hunted: Mask) -> Mask:
    """The items that a figure must leave out: open ones that no audit could draw, and those newer than the audits.

    The newer ones stay out together until all have labels, since the first to be labeled are the hardest.
    """
    is_unlabeled = is_open(answers.codes)
    left_out = is_unlabeled & (sample.exact > 1 - 1e-9)
    covered = _covered_size([(part.audit, part.reached) for part in parts], answers, hunted)
    left_out[covered:] = is_unlabeled[covered:].any()
    return np.asarray(left_out & (answers.codes != BAD_IMAGE))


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


def _answered(audit: Audit, reached: int, answers: Answers, hunted: Mask) -> int:
    rows = audit.rows[:reached]
    return int(np.sum(is_verdict(answers.codes[rows]) & ~hunted[rows]))


def _covered_size(started: Sequence[tuple[Audit, int]], answers: Answers, hunted: Mask) -> int:
    """The latest size of the pool since which audits have enough answers for a figure, or else the last audit's."""
    newest_first = sorted(started, key=lambda entry: -entry[0].pool_size)
    answered = 0
    for audit, reached in newest_first:
        answered += _answered(audit, reached, answers, hunted)
        if answered >= ANSWERS_FOR_A_FIGURE:
            return audit.pool_size
    return newest_first[0][0].pool_size


def _unknown_share(audit: Audit, reached: int, answers: Answers, learned: Mask, covered: int) -> float:
    """The share of the first `covered` rows that the audit has no outcome for."""
    gaps = audit.owed(answers)[:reached].mean()
    unanswered = is_open(answers.codes[audit.rows[:reached]]).mean()
    lost = np.sum(answers.codes[audit.outside] == UNANSWERED) + is_open(answers.codes[audit.pool_size : covered]).sum()
    since = learned[: audit.pool_size].sum() - learned[audit.outside].sum()
    return float((unanswered if unanswered > _MAX_SKIPS else gaps) + (lost + since) / covered)
