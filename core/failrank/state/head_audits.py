"""The audits of a project without a model, which measure the head that its labels have taught."""

import numpy as np

from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.head_accuracy import UntaughtAccuracy
from failrank.ranking.true_class import Suggestions
from failrank.records import NO_PREDICTION, Answers, Floats, Ints, Mask, counted, is_open, is_verdict
from failrank.state.auditing import AuditState
from failrank.store.folder import ProjectFolder

_NOT_TAUGHT = (
    "The classifier has learned no class yet, and it never learns from audit images. Label some from the queue."
)
_ALL_TAUGHT = "The classifier has learned from every image, so none is left to measure it on."
# A head that has few labels is sure of much that it gets wrong, so no stratum is taken to be safer than this.
_LEAST_CHANCE = 0.05


def audit_state_of(folder: ProjectFolder, answers: Answers, version: int) -> AuditState:
    """Return the audits as they judge this version."""
    return (HeadAuditState if folder.versions.is_from_labels(version) else AuditState)(folder, answers, version)


def strata_of_head(best: Suggestions) -> tuple[Floats, Ints]:
    """Return each row's chance of failure and a kind to spread the draws over, from the head's likeliest class."""
    doubt = 1 - np.nan_to_num(best.chances).max(axis=1, initial=0).astype(np.float64)
    return np.clip(doubt, _LEAST_CHANCE, 1 - _LEAST_CHANCE), best.codes.max(axis=1, initial=0)


class HeadAuditState(AuditState):
    """The figures are for the images that the head has not learned: it has no earlier prediction for the others.

    Version 0 is the head that learns from every label. A later version is one that a round has fixed.
    """

    def _trained_on(self, answers: Answers) -> Mask:
        return super()._trained_on(answers) if self._version else is_verdict(answers.codes) & ~self.reserved

    @property
    def _blurring(self) -> Mask:
        return self.unjudged

    def accuracy(self, predicted: Ints) -> PoolAccuracy | None:
        if self.sample is None or (predicted == NO_PREDICTION).all():
            return None
        return UntaughtAccuracy(self.sample, self.covered_codes, predicted, self.unjudged & ~self.not_audited)

    def next_step(self) -> str:
        if not self._folder.waiting:
            if not self._version and not np.any(self.unjudged & (self._given >= 0)):
                return _NOT_TAUGHT
            if not (is_open(self.codes) | is_verdict(self.codes)).any():
                return _ALL_TAUGHT
        return super().next_step()

    def _notes(self, pool: PoolAccuracy, codes: Ints, from_queue: int) -> list[str]:
        assert isinstance(pool, UntaughtAccuracy)
        notes = super()._notes(pool, codes, from_queue)
        if not self._version:
            notes.insert(
                0,
                f"This is the accuracy of the classifier that {counted(int(self.unjudged.sum()), 'label')} taught, on "
                f"the {counted(round(pool.size), 'image')} that it has not learned from. "
                "It never learns audit answers.",
            )
        if pool.taught_since >= 0.5 and pool.open:
            notes.append(
                f"Images that it learned after the audit was drawn: about {pool.taught_since:,.0f}. The audit's draws "
                "stand for those too, which widens the interval. New audit images narrow it again."
            )
        return notes
