"""A project's audits: drawing one, and what their answers say so far."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_design import draw_audit
from failrank.evaluation.audit_sample import (
    ANSWERS_FOR_A_FIGURE,
    Sample,
    census,
    counted_parts,
    drawn_mask,
    not_audited,
    owed_rows,
    reach,
    weighted_sample,
)
from failrank.records import (
    BAD_IMAGE,
    NONE_OF_THESE,
    SKIPPED,
    UNANSWERED,
    WITH_LABEL,
    Answers,
    Audit,
    Estimate,
    Floats,
    Ints,
    Mask,
    counted,
    is_open,
    is_verdict,
)
from failrank.state.context_notes import gap_notes, trained_on_notes
from failrank.state.in_sync import unpredicted
from failrank.state.partial import check_complete, needs_whole_pool
from failrank.store.folder import ProjectFolder

_MAX_PASSED_OVER = 0.1
_MAX_UNANSWERED = 0.25
HOW_TO_AUDIT = (
    "Labels from the queue are the hardest images, so they give no accuracy figure. That takes an audit, a random "
    "sample: label the audit images that the Label page mixes in, or those that `failrank audit` draws."
)
_MORE_AUDIT = "The Label page mixes in more audit images, and `failrank audit` draws them too."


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
    # A sample between two versions picks its images for what they show, as a selector does.
    hunted |= folder.pair_samples.drawn() & (answers.codes != UNANSWERED)
    return hunted


def reserved_rows(folder: ProjectFolder) -> Mask:
    """These were drawn by an audit, or by a sample between two versions, and are never trained on."""
    return drawn_mask(folder.audits.all(), len(folder.names)) | folder.pair_samples.drawn()


class AuditState:
    """The audits under one set of answers. An image that can no longer be read counts as a bad one.

    `version` is the model to be judged. It matters only for the labels that it was trained on.
    """

    def __init__(self, folder: ProjectFolder, answers: Answers, version: int = 0) -> None:
        self._folder = folder
        self._version = version
        self._given = answers.codes
        self.audits = folder.audits.all()
        left_out = (~folder.usable() & is_open(answers.codes)) | unpredicted(folder, version)
        # These are no bad images, but say nothing of the version: it has learned them elsewhere, or never scored them.
        self.unjudged = (self._trained_on(answers) | folder.versions.gaps(version)) & ~folder.removed
        self.codes = np.where(left_out | self.unjudged, BAD_IMAGE, answers.codes)
        self.answers = replace(answers, codes=self.codes)
        self._learned = np.zeros(len(self.codes), dtype=bool)
        if version:
            self._learned = (folder.versions.array(version, "use") == WITH_LABEL) & is_verdict(self.codes) & ~self.drawn
        self._hunted = _hunted(folder, answers)
        self.parts = counted_parts(self.audits, self.answers, self._hunted, self._blurring)
        self.owed = owed_rows(self.audits, self.answers)

    def _trained_on(self, answers: Answers) -> Mask:
        """Mark the images that the version has learned, and has no earlier prediction for."""
        return self._folder.versions.trained_elsewhere(self._version)

    @property
    def _blurring(self) -> Mask:
        """Each of these widens the interval of an audit that was drawn before it was labeled."""
        return self._learned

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
        return drawn_mask(self.audits, len(self._folder.names))

    @cached_property
    def reserved(self) -> Mask:
        """These are the `drawn` rows and those of every sample between two versions. None may be trained on."""
        return self.drawn | self._folder.pair_samples.drawn()

    @cached_property
    def sample(self) -> Sample | None:
        """None until some answer tells of the unlabeled pool. A pool that is labeled throughout needs no audit."""
        if self._folder.waiting:
            return None
        codes = self.covered_codes
        if not is_open(codes).any():
            return census(len(codes)) if (codes != BAD_IMAGE).any() else None
        return self._weighted if is_verdict(codes[self.counted_rows]).any() else None

    @cached_property
    def _weighted(self) -> Sample:
        return weighted_sample(self.parts, len(self.codes))

    @cached_property
    def not_audited(self) -> Mask:
        """The images that the figures leave out, because no audit speaks for them."""
        if not self.parts:
            return np.zeros(len(self.codes), dtype=bool)
        return not_audited(self.parts, self._weighted, self.answers, self._hunted)

    @cached_property
    def covered_codes(self) -> Ints:
        """The codes that figures are made from. An image that is left out counts as a bad one."""
        return np.where(self.not_audited, BAD_IMAGE, self.codes)

    @cached_property
    def counted_rows(self) -> Ints:
        return np.unique(np.concatenate([self.owed[:0], *(part.rows for part in self.parts)]))

    @cached_property
    def waiting(self) -> int:
        """How many answers to drawn items do not count yet, and wait for more answers to their audit."""
        unfinished = [audit for audit in self.audits if is_open(self.codes[audit.rows]).any()]
        answered = drawn_mask(unfinished, len(self.codes)) & ~is_open(self.covered_codes) & ~self.not_audited
        return len(np.setdiff1d(np.flatnonzero(answered), self.counted_rows))

    @cached_property
    def skipped(self) -> Ints:
        """The counted draws that were skipped. One that a later audit asks for again is still a gap in its own."""
        asked = [part.rows[~part.audit.owed(self.answers)[: part.reached]] for part in self.parts]
        rows = np.unique(np.concatenate([self.owed[:0], *asked]))
        return np.asarray(rows[self.codes[rows] == SKIPPED])

    @cached_property
    def answers_needed(self) -> int:
        """How many more images must be answered as audit images before a figure is shown anywhere."""
        rows = self.counted_rows
        answered = int(np.sum(is_verdict(self.covered_codes[rows]) & ~self._hunted[rows]))
        return min(max(ANSWERS_FOR_A_FIGURE - answered, 0), int(is_open(self.covered_codes).sum()))

    def accuracy(self, predicted: Ints) -> PoolAccuracy | None:
        if self.sample is None:
            return None
        return PoolAccuracy(self.sample, self.covered_codes, predicted, self._learned & ~self.not_audited)

    def shown_accuracy(self, predicted: Ints) -> PoolAccuracy | None:
        """The accuracy for the Label page and the report, which is None while it rests on too few answers."""
        return None if self.answers_needed else self.accuracy(predicted)

    def estimate(self, predicted: Ints) -> Estimate:
        if (pool := self.accuracy(predicted)) is None:
            raise FailrankError(f"has no accuracy figure yet. {self.next_step()}", path=self._folder.path)
        return self.estimate_from(pool)

    def estimate_from(self, pool: PoolAccuracy) -> Estimate:
        rows = self.counted_rows[~self.not_audited[self.counted_rows]]
        rows = rows[~self.unjudged[rows]]
        codes = self.codes[rows]
        from_queue = int(np.sum(~is_open(codes) & self._hunted[rows]))
        return Estimate(
            accuracy=pool.accuracy_at(pool.failures),
            low=pool.accuracy_at(pool.most),
            high=pool.accuracy_at(pool.fewest),
            unfound=pool.failures - pool.found,
            unfound_low=pool.fewest - pool.found,
            unfound_high=pool.most - pool.found,
            audit_labels=int(np.sum(~is_open(codes))),
            none_of_these=int(np.sum(codes == NONE_OF_THESE)),
            bad_images=int(np.sum((codes == BAD_IMAGE) & ~self._folder.removed[rows])),
            unanswered=int(np.sum(is_open(codes))),
            notes=tuple(self._notes(pool, codes, from_queue)),
            not_audited=int(self.not_audited.sum()),
            from_queue=from_queue,
            answers_needed=self.answers_needed,
        )

    def next_step(self) -> str:
        if self._folder.waiting:
            return f"{needs_whole_pool(self._folder, 'An audit')}."
        if len(self.owed):
            step = f"Label the audit's images in the order drawn; the next is {self._folder.names[self.owed[0]]}."
        elif len(self.skipped):
            step = "Answer the skipped audit images, on the Label page, or draw more."
        else:
            step = _MORE_AUDIT if self.parts else HOW_TO_AUDIT
        if self.audits and self.answers_needed:
            return f"The accuracy figure comes after {counted(self.answers_needed, 'more audit label')}. {step}"
        return step

    def _notes(self, pool: PoolAccuracy, codes: Ints, from_queue: int) -> list[str]:
        left_out = int(self.not_audited.sum())
        size = len(self._folder.row_of) - left_out
        gaps = int(is_open(codes).sum())
        outside = np.sum(codes == NONE_OF_THESE)
        bad = np.sum((self.codes == BAD_IMAGE) & ~self._folder.removed & ~self.unjudged)
        bad_in_all = max(size - pool.size - np.sum(self.unjudged & ~self.not_audited), bad)
        notes = [*trained_on_notes(self._folder, self._version), *gap_notes(self._folder, self._version)]
        either_way = "The interval holds whether the model is right or wrong on them"
        if left_out:
            notes.append(
                f"The figures are for the {counted(size, 'image')} that the audit covers. They leave out {left_out:,} "
                f"that it could not draw, such as images added since. A new audit takes those in once it has "
                f"{ANSWERS_FOR_A_FIGURE} answers."
            )
        if self.answers_needed:
            notes.append(self.next_step())
        elif gaps:
            notes.append(
                f"Audit images that were skipped or passed over: {gaps:,}. {either_way}, which widens it by "
                f"{100 * pool.unknown / size:.1f} points."
            )
        elif pool.unknown >= 0.5:
            notes.append(
                f"Images that are newer than an audit, or have lost their label since: about {pool.unknown:,.0f}. "
                f"{either_way}. More audit answers narrow it."
            )
        if from_queue and pool.open:
            notes.append(
                f"Audit images that were answered in the queue: {from_queue:,}. They count because the audit had drawn "
                "them at random too. Leaving them out would drop its hardest images, and overstate accuracy."
            )
        if outside:
            notes.append(f"Audit images in none of the classes: {outside:,}. They count as failures.")
        if bad:
            notes.append(
                f"Bad or unreadable images are left out: {bad:,} known, and about "
                f"{bad_in_all:,.0f} in the whole pool ({bad_in_all / size:.1%})."
            )
        if self.waiting and pool.open:
            notes.append(
                f"Audit answers that do not count yet: {self.waiting:,}. They will once the images drawn "
                "with them have answers too."
            )
        versions = self._folder.versions
        if (version := self._version) and not (versions.added(version) or versions.is_from_labels(version)):
            notes.append(
                f"Images that version {version} was trained on count with the prediction that they had before, since "
                "a model is nearly always right on what it has learned."
            )
        if pool.learned_since >= 0.5:
            notes.append(
                f"Of those, labeled after the audit was drawn: about {pool.learned_since:,.0f}. That widens the "
                f"interval by {100 * pool.learned_since / size:.1f} points. New audit images narrow it again."
            )
        return notes
