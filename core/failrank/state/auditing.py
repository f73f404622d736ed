"""A project's audits: drawing one, and what their answers say so far."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_design import draw_audit
from failrank.evaluation.audit_sample import (
    Sample,
    census,
    counted_parts,
    drawn_mask,
    owed_rows,
    reach,
    weighted_sample,
)
from failrank.records import (
    BAD_IMAGE,
    NONE_OF_THESE,
    SKIPPED,
    WITH_LABEL,
    Answers,
    Audit,
    Estimate,
    Floats,
    Ints,
    Mask,
    is_open,
    is_verdict,
)
from failrank.state.in_sync import unpredicted
from failrank.state.partial import check_complete, needs_whole_pool
from failrank.store.folder import ProjectFolder

_MAX_PASSED_OVER = 0.1
_MAX_UNANSWERED = 0.25
HOW_TO_AUDIT = (
    "Labels from the queue are the hardest images, so they give no accuracy figure. That takes an audit, a random "
    "sample: label the audit images that the Label page mixes in, or those that `failrank audit` draws."
)


def start_audit(folder: ProjectFolder, answers: Answers, chances: Floats, predicted: Ints, n: int, seed: int) -> Ints:
    """Draw and store up to `n` rows."""
    check_complete(folder, "an audit")
    frame = is_open(answers.codes) & folder.usable()
    if n == 0 or not frame.any():
        return np.empty(0, dtype=np.int64)

    def draw(number: int) -> Audit:
        audit = draw_audit(chances, predicted, frame, n, np.random.default_rng([seed, number]))
        return replace(audit, last_action=int(answers.actions.max()))

    return folder.audits.add(draw, seed, folder.versions.current()).rows


def close_audits(folder: ProjectFolder, answers: Answers) -> int:
    """End every audit where its answers end. Returns how many items are no longer waited for."""
    hunted = _hunted(folder, answers)
    before = len(owed_rows(folder.audits.all(), answers))
    folder.audits.shorten(lambda audit: reach(audit, answers, hunted))
    return before - len(owed_rows(folder.audits.all(), answers))


def _hunted(folder: ProjectFolder, answers: Answers) -> Mask:
    hunted = np.zeros(len(answers.codes), dtype=bool)
    hunted[[row for row, action in folder.audits.hunted_draws() if answers.actions[row] == action]] = True
    return hunted


class AuditState:
    """The audits under one set of answers. An image that can no longer be read counts as a bad one.

    `version` is the model to be judged. It matters only for the labels that it was trained on.
    """

    def __init__(self, folder: ProjectFolder, answers: Answers, version: int = 0) -> None:
        self._folder = folder
        self._version = version
        self.audits = folder.audits.all()
        left_out = (~folder.usable() & is_open(answers.codes)) | unpredicted(folder, version)
        self.codes = np.where(left_out, BAD_IMAGE, answers.codes)
        self.answers = replace(answers, codes=self.codes)
        self._learned = np.zeros(len(self.codes), dtype=bool)
        if version:
            self._learned = (folder.versions.array(version, "use") == WITH_LABEL) & is_verdict(self.codes) & ~self.drawn
        self.parts = counted_parts(self.audits, self.answers, _hunted(folder, answers), self._learned)
        self.owed = owed_rows(self.audits, self.answers)

    @cached_property
    def is_representative(self) -> bool:
        """Whether the answers can stand for their gaps too, as every figure but the pool's accuracy needs."""
        if not (self.parts and is_open(self.codes).any()):
            return not (is_open(self.codes).any() or self._folder.waiting)
        passed_over = sum(part.share * part.audit.owed(self.answers)[: part.reached].mean() for part in self.parts)
        unanswered = sum(part.share * is_open(self.codes[part.rows]).mean() for part in self.parts)
        return bool(passed_over <= _MAX_PASSED_OVER and unanswered <= _MAX_UNANSWERED)

    @cached_property
    def drawn(self) -> Mask:
        return drawn_mask(self.audits, len(self.codes))

    @cached_property
    def sample(self) -> Sample | None:
        """None until some answer tells of the unlabeled pool. A pool that is labeled throughout needs no audit."""
        if self._folder.waiting:
            return None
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

    @cached_property
    def skipped(self) -> Ints:
        """The counted draws that were skipped. One that a later audit asks for again is still a gap in its own."""
        asked = [part.rows[~part.audit.owed(self.answers)[: part.reached]] for part in self.parts]
        rows = np.unique(np.concatenate([self.owed[:0], *asked]))
        return np.asarray(rows[self.codes[rows] == SKIPPED])

    @cached_property
    def to_first_sweep(self) -> int:
        """How many more answers until some audit has one from each stratum. Before that, the interval says little."""
        return min((int(audit.owed(self.answers)[: len(audit.sizes)].sum()) for audit in self.audits), default=0)

    def accuracy(self, predicted: Ints) -> PoolAccuracy | None:
        return None if self.sample is None else PoolAccuracy(self.sample, self.codes, predicted, self._learned)

    def estimate(self, predicted: Ints) -> Estimate:
        if (pool := self.accuracy(predicted)) is None:
            raise FailrankError(f"has no accuracy figure yet. {self.next_step()}", path=self._folder.path)
        return self.estimate_from(pool)

    def estimate_from(self, pool: PoolAccuracy) -> Estimate:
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
            bad_images=int(np.sum((codes == BAD_IMAGE) & ~self._folder.removed[self.counted_rows])),
            unanswered=int(np.sum(is_open(codes))),
            notes=tuple(self._notes(pool, codes)),
        )

    def next_step(self) -> str:
        if self._folder.waiting:
            return f"{needs_whole_pool(self._folder, 'An audit')}."
        if len(self.owed):
            return f"Label the audit's images in the order drawn; the next is {self._folder.names[self.owed[0]]}."
        return (
            "Answer the skipped audit images, on the Label page, or draw more." if len(self.skipped) else HOW_TO_AUDIT
        )

    def _notes(self, pool: PoolAccuracy, codes: Ints) -> list[str]:
        size = len(self._folder.row_of)
        gaps = int(is_open(codes).sum())
        outside = np.sum(codes == NONE_OF_THESE)
        bad = np.sum((self.codes == BAD_IMAGE) & ~self._folder.removed)
        notes = []
        either_way = "The interval holds whether the model is right or wrong on them"
        if self.to_first_sweep and pool.open:
            notes.append(f"The audit has only begun. Its interval narrows after {self.to_first_sweep} more answers.")
        elif gaps:
            notes.append(
                f"Audit images that were skipped or passed over: {gaps:,}. {either_way}, which widens it by "
                f"{100 * pool.unknown / size:.1f} points."
            )
        elif pool.unknown >= 0.5:
            notes.append(
                f"Images that are newer than an audit, or have lost their label since: about {pool.unknown:,.0f}. "
                f"{either_way}. A new audit takes them in."
            )
        if outside:
            notes.append(f"Audit images in none of the classes: {outside:,}. They count as failures.")
        if bad:
            notes.append(
                f"Bad or unreadable images are left out: {bad:,} known, and about "
                f"{max(size - pool.size, bad):,.0f} in the whole pool ({max(size - pool.size, bad) / size:.1%})."
            )
        if self.waiting and pool.open:
            notes.append(
                f"Audit answers that do not count yet: {self.waiting:,}. They will once the images drawn "
                "with them have answers too."
            )
        if version := self._version:
            notes.append(
                f"Images that version {version} was trained on count with the prediction that they had before, since "
                "a learned answer says nothing of the model."
            )
        if pool.learned_since >= 0.5:
            notes.append(
                f"About {pool.learned_since:,.0f} of those were labeled after the audit was drawn, which widens the "
                f"interval by {100 * pool.learned_since / size:.1f} points. New audit images narrow it again."
            )
        return notes
