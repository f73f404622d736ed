"""A project's audits: drawing one, and what their answers say so far."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_design import draw_audit
from failrank.evaluation.audit_sample import Sample, census, counted_parts, drawn_mask, owed_rows, weighted_sample
from failrank.records import BAD_IMAGE, NONE_OF_THESE, Answers, Audit, Estimate, Floats, Ints, Mask, is_open
from failrank.store.folder import ProjectFolder

HOW_TO_AUDIT = (
    "Labels from the queue are the hardest images, so they give no accuracy figure. That takes an audit, a random "
    "sample: label the audit images that the Label page mixes in, or those that `failrank audit` draws."
)


def start_audit(folder: ProjectFolder, answers: Answers, chances: Floats, predicted: Ints, n: int, seed: int) -> Ints:
    """Draw and store up to `n` rows."""
    frame = is_open(answers.codes) & folder.usable()
    if n == 0 or not frame.any():
        return np.empty(0, dtype=np.int64)

    def draw(number: int) -> Audit:
        audit = draw_audit(chances, predicted, frame, n, np.random.default_rng([seed, number]))
        return replace(audit, last_action=int(answers.actions.max()))

    return folder.audits.add(draw, seed, folder.versions.current()).rows


class Survey:
    """The audits under one set of answers. An image that can no longer be read counts as a bad one."""

    def __init__(self, folder: ProjectFolder, answers: Answers, usable: Mask) -> None:
        self._folder, self.audits = folder, folder.audits.all()
        self.codes = np.where(~usable & is_open(answers.codes), BAD_IMAGE, answers.codes)
        self._answers = replace(answers, codes=self.codes)
        self.parts = counted_parts(self.audits, self._answers)
        self.owed = owed_rows(self.audits, self._answers)

    @cached_property
    def drawn(self) -> Mask:
        return drawn_mask(self.audits, len(self.codes))

    @cached_property
    def sample(self) -> Sample | None:
        """None until some answer tells of the unlabeled pool. A pool that is labeled throughout needs no audit."""
        if not is_open(self.codes).any():
            return census(len(self.codes)) if (self.codes != BAD_IMAGE).any() else None
        codes = self.codes[self.counted_rows]
        tells = (~is_open(codes) & (codes != BAD_IMAGE)).any()
        return weighted_sample(self.parts, len(self.codes)) if tells else None

    @cached_property
    def counted_rows(self) -> Ints:
        return np.unique(np.concatenate([self.owed[:0], *(part.rows for part in self.parts)]))

    @cached_property
    def waiting(self) -> int:
        """How many answers to drawn items do not count yet."""
        return len(np.setdiff1d(np.flatnonzero(self.drawn & ~is_open(self.codes)), self.counted_rows))

    def accuracy(self, predicted: Ints) -> PoolAccuracy | None:
        return None if self.sample is None else PoolAccuracy(self.sample, self.codes, predicted)

    def estimate(self, predicted: Ints, version: int) -> Estimate:
        if (pool := self.accuracy(predicted)) is None:
            raise FailrankError(f"{self._folder.path}: has no accuracy figure yet. {self.next_step()}")
        codes = self.codes[self.counted_rows]
        return Estimate(
            accuracy=pool.accuracy_at(pool.failures),
            low=pool.accuracy_at(pool.most),
            high=pool.accuracy_at(pool.fewest),
            unfound=pool.failures - pool.found,
            unfound_low=pool.fewest - pool.found,
            unfound_high=pool.most - pool.found,
            audit_labels=int(np.sum(~is_open(codes))),
            none_of_these=int(np.sum(codes == NONE_OF_THESE)),
            bad_images=int(np.sum(codes == BAD_IMAGE)),
            unanswered=int(np.sum(is_open(codes))),
            notes=tuple(self._notes(pool, codes, version)),
        )

    def next_step(self) -> str:
        if len(self.owed):
            return f"Label the audit's images in the order drawn; the next is {self._folder.names[self.owed[0]]}."
        return HOW_TO_AUDIT

    def _notes(self, pool: PoolAccuracy, codes: Ints, version: int) -> list[str]:
        size, gaps = len(self.codes), int(is_open(codes).sum())
        outside, bad, notes = np.sum(codes == NONE_OF_THESE), size - pool.size, []
        either_way = "The interval holds whether the model is right or wrong on them"
        if gaps:
            notes.append(
                f"Audit images that were skipped or passed over: {gaps:,}. {either_way}, which widens it by "
                f"{100 * pool.unknown / size:.1f} points. Answer them to narrow it."
            )
        elif pool.unknown >= 0.5:
            notes.append(
                f"Images that an audit could not draw, and that have no label now: about {pool.unknown:,.0f}. "
                f"{either_way}. A new audit takes them in."
            )
        if outside:
            notes.append(f"Audit images in none of the classes: {outside:,}. They count as failures.")
        if bad >= 0.5:
            notes.append(
                f"Bad or unreadable images are left out: {np.sum(self.codes == BAD_IMAGE):,} known, and about "
                f"{bad:,.0f} in the whole pool ({bad / size:.1%})."
            )
        if self.waiting and pool.open:
            notes.append(
                f"Audit answers that do not count yet: {self.waiting:,}. An audit counts from its first dozen "
                "answers on, in the order drawn."
            )
        if version:
            notes.append(
                f"Images that version {version} was trained on count with the prediction that they had before, since "
                "a learned answer says nothing of the model."
            )
        return notes
