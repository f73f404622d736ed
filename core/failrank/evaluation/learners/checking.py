"""Running the relations on a learner, and sorting each changed prediction into chance, tie or bug."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from failrank.errors import FailrankError, cause_of
from failrank.evaluation.learners.learner import FitPredict, Learner, Split
from failrank.evaluation.learners.outcomes import Example, LearnerCheck, Outcome
from failrank.evaluation.learners.relations import ANY, INVARIANCES, RELATIONS, SETS, Change, FollowUp, Source
from failrank.evaluation.learners.ties import tied_rows
from failrank.records import Ints, Mask

# By whether the learner has seemed deterministic so far: how often both calls must repeat a change for it to count.
_CALLS = {True: 5, False: 12}


def check_learner(
    fit_predict: FitPredict, X: Any, y: Any, *, relations: str | Iterable[str] | None = None, seed: int = 0
) -> LearnerCheck:
    """Test a classifier's implementation by metamorphic relations, which need no known right answer.

    Args:
        fit_predict: A function of `X_train`, `y_train` and `X_test` that trains anew and returns the predicted labels.
        X: A row of features for each sample, as an array, a list or a DataFrame. Each row is held out once.
        y: Their labels, as numbers or strings.
        relations: The names of those to run and require, or "knn", "naive_bayes" or "all". By default all are run,
            and only those that leave the data's meaning unchanged are required.
        seed: It decides the held-out rows and the changes.

    Returns:
        A result that prints as a report, and is true if no required relation is broken. `relations[name]` has `held`,
        `changed`, `checked` and an `example`. Ties and chance break no relation.
    """
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise FailrankError(f"seed must be a whole number from 0, not {seed!r}")
    names = _names_of(relations)
    outcomes = {name: Outcome(required=relations is not None or name in INVARIANCES) for name in names}
    learner = Learner(fit_predict, X, y)
    judge = _Judge(learner)
    for fold, (split, rows) in enumerate(learner.splits(np.random.default_rng(seed))):
        source = Source(split, judge.begin(split), learner, fold, seed)
        if fold == 0 and source.predicted.min() >= learner.classes:
            raise FailrankError(f"fit_predict must return labels of y, not {learner.label(source.predicted[0])!r:.60}")
        for name, outcome in outcomes.items():
            judge.add(outcome, source, RELATIONS[name].change, rows)
    return LearnerCheck(outcomes, judge.deterministic)


def _names_of(relations: str | Iterable[str] | None) -> list[str]:
    if relations is None:
        return list(RELATIONS)
    given = list(relations) if isinstance(relations, Iterable) and not isinstance(relations, str) else [relations]
    unknown = [name for name in given if not isinstance(name, str) or name not in (*RELATIONS, *SETS)]
    if unknown or not given:
        fault = f"there is no relation {unknown[0]!r:.60}" if unknown else "relations is empty"
        raise FailrankError(f"{fault}; choose from {', '.join([*RELATIONS, *SETS])}")
    return [name for each in given for name in SETS.get(each, [each])]


class _Judge:
    """It calls the learner again only where a prediction has changed, or once it has seen it vary."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._calls: list[Ints] = []  # the predictions of each call with the present split
        self.deterministic = True

    def begin(self, split: Split) -> Ints:
        self._calls = [self._learner.predict(split) for _ in range(2)]
        return self._calls[0]

    def add(self, outcome: Outcome, source: Source, change: Change, rows: Ints) -> None:
        if outcome.error or (follow_up := change(source)) is None or not (judged := follow_up.expected != ANY).any():
            return
        try:
            after = follow_up.predict(self._learner)
            moved = judged & (after != follow_up.expected)
            stable = self._stable(source.split, closely=bool(moved.any()))
            stable &= ~moved | self._repeated(follow_up, after, moved & stable)
            stable &= self._stable(source.split, closely=False)  # The follow-up may have been the first to vary.
        except Exception as error:  # The user's code is running, and can raise anything.
            outcome.error = f"{type(error).__name__}: {cause_of(error)}"
            return
        tied = tied_rows(source, change, moved & stable, after)
        changed = np.flatnonzero(moved & stable & ~tied)
        outcome.checked += int((judged & stable).sum())
        outcome.changed += len(changed)
        outcome.ties += int(tied.sum())
        outcome.unstable += int((judged & ~stable).sum())
        if len(changed) and outcome.example is None:
            labels = (self._learner.label(codes[changed[0]]) for codes in (source.predicted, follow_up.expected, after))
            outcome.example = Example(int(rows[changed[0]]), *labels)

    def _stable(self, split: Split, closely: bool) -> Mask:
        """The test rows on which all calls with the unchanged data agree."""
        while True:
            stable = np.asarray((np.array(self._calls) == self._calls[0]).all(axis=0))
            self.deterministic &= bool(stable.all())
            if (self.deterministic and not closely) or len(self._calls) >= _CALLS[self.deterministic]:
                return stable
            self._calls.append(self._learner.predict(split))

    def _repeated(self, follow_up: FollowUp, after: Ints, suspects: Mask) -> Mask:
        """The suspects that break the relation in every call."""
        calls = 1
        while suspects.any() and calls < _CALLS[self.deterministic]:
            again = follow_up.predict(self._learner)
            self.deterministic &= bool((again == after).all())
            suspects = suspects & (again != follow_up.expected)
            calls += 1
        return suspects
