"""Which of two model versions is better on the pool, as plain values with notes."""

import numpy as np

from failrank.evaluation import slices
from failrank.records import Ints, counted, is_failure, is_verdict
from failrank.state.model_files import FOLLOWED_CHANGE, changed_model_warnings
from failrank.state.version_pair import VersionPair
from failrank.store.metadata import stored_metadata
from failrank.version_records import KnownFailures, PartGain, SlicedGain, VersionComparison, VersionGain


def version_gain(pair: VersionPair) -> VersionGain:
    gain = pair.gain
    result: VersionGain = {
        "version": pair.version,
        "against": pair.against,
        **gain.overall,
        "basis": gain.evidence.basis,
        "labels": int(np.sum(gain.evidence.counted & gain.covered)),
        "labels_needed": gain.labels_needed(),
        "owed": len(pair.owed),
        "skipped": len(pair.skipped),
        "trained_on": int(pair.learned.sum()),
        "not_covered": int(np.sum(pair.compared & ~gain.evidence.covered)),
        "notes": [],
    }
    result["notes"] = [*changed_model_warnings(pair.folder), *_notes(pair, result)]
    return result


def compare_versions(pair: VersionPair) -> VersionComparison:
    return {
        **version_gain(pair),
        "classes": _shown(pair, pair.gain.by_class(pair.folder.classes)),
        "slices": _slices(pair),
        "known_failures": _known_failures(pair),
    }


def changed_rows(pair: VersionPair) -> tuple[Ints, Ints]:
    """Return the labeled rows that were fixed, and those that were broken. The randomly drawn ones come first."""
    rows = np.flatnonzero(pair.differing)
    rows = rows[np.argsort(~pair.gain.evidence.counted[rows], kind="stable")]
    return rows[(pair.codes == pair.after)[rows]], rows[(pair.codes == pair.before)[rows]]


def _shown(pair: VersionPair, gains: list[PartGain]) -> list[PartGain]:
    """Without random labels, only a drop that is certain is shown. The gains would be those that a hunt picked."""
    return [gain for gain in gains if pair.gain.evidence.basis != "none" or gain["verdict"] == "worse"]


def _known_failures(pair: VersionPair) -> KnownFailures:
    judged = pair.compared & is_verdict(pair.codes) & ~pair.audits.reserved
    failed = judged & is_failure(pair.codes, pair.before)
    right = pair.codes == pair.after
    return {
        "failures": int(failed.sum()),
        "fixed": int(np.sum(failed & right)),
        "right": int(np.sum(judged & ~failed)),
        "broken": int(np.sum(judged & ~failed & ~right)),
    }


def _slices(pair: VersionPair) -> list[SlicedGain]:
    folder = pair.folder
    rows = list(folder.row_of.values())
    slicings = [("Sub-folder", slices.by_folder(list(folder.row_of)))]
    for field, values in stored_metadata(folder.database).items():
        slicings.append((field, slices.by_value([values.get(row, "") for row in rows])))
    tried = sum(len(slicing[0]) for _, slicing in slicings if slicing)
    results: list[SlicedGain] = []
    for field, slicing in slicings:
        if slicing:
            places = np.full(len(folder.names), -1)
            places[rows] = slicing[1]
            results.append({"field": field, "slices": _shown(pair, pair.gain.by_slice(slicing[0], places, tried))})
    return results


def _notes(pair: VersionPair, result: VersionGain) -> list[str]:
    notes = []
    if 0 in (pair.version, pair.against) and FOLLOWED_CHANGE in pair.folder.settings.notes:
        notes.append("Version 0 is not the model that the project began with: its files changed and were scored again.")
    if not result["differing"]:
        notes.append("The two versions give the same class to every image that is compared, so neither can be better.")
    elif result["basis"] == "none":
        notes.append(
            "Too few randomly drawn images have an answer, so the interval runs from the worst case to the best. "
            "Labels from the queue are one version's hardest images, so they cannot be used for this."
        )
    elif result["basis"] == "audit":
        notes.append(
            "The figure rests on the accuracy audit, so its interval does not allow for labeling until a verdict "
            "shows. For that, draw a sample between the two versions, which also takes fewer labels."
        )
    if result["trained_on"]:
        notes.append(
            f"Images that either version was trained on are left out: {result['trained_on']:,}. The figures are for "
            f"the other {counted(result['images'], 'image')}."
        )
    if allowance := pair.gain.allowance:
        favoured = pair.against if allowance > 0 else pair.version
        notes.append(
            f"Those include failures of version {favoured} that the queue found, so it looks up to "
            f"{100 * abs(allowance):.1f} points better on the rest. It must lead by more than that to count as better."
        )
    if result["not_covered"]:
        notes.append(
            f"Images that could not be drawn, such as those added since, are left out: {result['not_covered']:,}. "
            "A new sample between the two versions takes them in."
        )
    if away := int(np.sum(pair.unpredicted & ~pair.folder.removed)):
        notes.append(f"Images that are set aside and lack a prediction are left out: {away:,}.")
    if result["basis"] != "exact":
        either_way = "The interval holds whichever version is right on them, so answering them narrows it."
        if result["skipped"]:
            notes.append(f"Drawn images that were skipped: {result['skipped']:,}. {either_way}")
        if passed_over := pair.passed_over:
            notes.append(f"Drawn images that were passed over for later ones: {passed_over:,}. {either_way}")
    return notes
