"""Gathering a project's report as plain values."""

import hashlib

import numpy as np

from failrank.evaluation import slices
from failrank.evaluation.breakdown import Breakdown
from failrank.evaluation.label_review import doubted_labels
from failrank.ranking.selector import Options
from failrank.ranking.true_class import FailRank
from failrank.records import BAD_IMAGE, SKIPPED, Answers, Ints, Mask, Progress, is_failure, is_verdict, timestamp
from failrank.results import DoubtedLabel, Report, Slice, SlicesBy, estimate_figures
from failrank.state.context_notes import gap_notes, trained_on_notes
from failrank.state.head_audits import audit_state_of
from failrank.state.head_signals import head_signals, withheld_from
from failrank.state.model_files import changed_files, changed_model_warnings
from failrank.state.partial import partial_notes
from failrank.state.predictor import predictor_of
from failrank.state.sheets import sampled_rows
from failrank.state.signals import load_signals
from failrank.store.folder import ProjectFolder
from failrank.store.metadata import stored_metadata
from failrank.workflows.report.groups import Suspicion, describe_groups
from failrank.workflows.report.overlap import shared_images
from failrank.workflows.report.reach import describe_unreached, reach_notes

_OF_THE_HEAD = (
    "No model is in use, so this report is on the classifier that your labels have taught. It has learned every label "
    "but the audit's, so only audit answers are counted here."
)


def build_report(folder: ProjectFolder, progress: Progress) -> Report:
    log = folder.label_log()
    version = folder.versions.current()
    signals = load_signals(folder, progress, version, but_for_gaps=True)
    answers = log.answers()
    audit_state = audit_state_of(folder, answers, version)
    if of_head := not signals.has_predictions:
        signals = head_signals(folder, signals, withheld_from(answers, audit_state.reserved), "the report")
    predicted = signals.predicted
    codes = audit_state.codes
    pool = audit_state.accuracy(predicted)
    estimate = audit_state.estimate_from(pool) if pool else None
    breakdown = (
        Breakdown(audit_state.sample, audit_state.covered_codes, predicted, pool)
        if pool and audit_state.sample and audit_state.is_representative
        else None
    )
    progress("Grouping the failures", 0, 0)
    ranker = FailRank(signals, Options())
    too_early = audit_state.answers_needed > 0
    unfound = estimate.unfound if estimate and not too_early else None
    suspicion = Suspicion(ranker, codes, unfound, audit_state.not_audited)
    groups = describe_groups(folder, signals, suspicion, audit_state.drawn, sampled_rows(folder, answers))
    sliced, notes = _slices(folder, codes, predicted, suspicion, breakdown)
    review = _review(folder, ranker, codes, set(log.reviewed()), progress)
    # An estimate has these among its own notes, but a reader is not shown one that is too early.
    notes += [] if estimate and not too_early else [*trained_on_notes(folder, version), *gap_notes(folder, version)]
    notes += [_OF_THE_HEAD] * of_head
    # A head's own labels have come near their neighbours, though they judge nothing.
    reached = answers.codes if folder.versions.is_from_labels(version) else codes
    shared = shared_images(folder, notes, progress)
    return {
        "project": folder.path.name,
        "model": predictor_of(folder, version).model_name,
        "has_predictions": not of_head,
        "version": version,
        "created": timestamp(),
        "items": len(folder.row_of),
        "labels": int(is_verdict(codes).sum()),
        "failures": int(is_failure(codes, predicted).sum()),
        "bad_images": int(np.sum((codes == BAD_IMAGE) & ~folder.removed & ~audit_state.unjudged)),
        "skipped": int(np.sum(codes == SKIPPED)),
        "estimate": estimate_figures(estimate) if estimate else None,
        "next_step": None if breakdown and not too_early else audit_state.next_step(),
        "classes": breakdown.by_class(folder.classes) if breakdown else [],
        "confusion": breakdown.confusion(folder.classes) if breakdown else [],
        "groups": groups,
        "unreached": describe_unreached(folder, signals, reached, progress),
        "slices": sliced,
        "review": review,
        "shared": shared,
        "notes": [*changed_model_warnings(folder), *partial_notes(folder), *reach_notes(folder), *notes],
    }


def report_state(folder: ProjectFolder, answers: Answers) -> str:
    """It changes when the report would."""
    places = (folder.training_root(), folder.holdout_root())
    pool = (len(folder.row_of), folder.naming, folder.waiting)
    inputs = (
        answers.digest(),
        folder.versions.current(),
        pool,
        places,
        stored_metadata(folder.database),
        changed_files(folder) or [],
    )
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]


def _slices(
    folder: ProjectFolder, codes: Ints, predicted: Ints, suspicion: Suspicion, breakdown: Breakdown | None
) -> tuple[list[SlicesBy], list[str]]:
    """For each way to slice the pool, its slices; and notes on the columns that give none."""
    rows = np.flatnonzero(~folder.removed).tolist()
    notes = []
    slicings = [("Sub-folder", slices.by_folder(list(folder.row_of)))]
    for field, values in stored_metadata(folder.database).items():
        doubts: list[str] = []
        slicings.append((field, slices.by_value([values.get(row, "") for row in rows], doubts.append)))
        notes += [f"The column {field!r} {doubt}." for doubt in doubts]
        if slicings[-1][1] is None and not doubts:
            notes.append(f"The column {field!r} gives no slices: its values are all alike, or nearly all differ.")
    images = codes != BAD_IMAGE
    labels = is_verdict(codes)
    failures = is_failure(codes, predicted)
    tried = sum(len(slicing[0]) for _, slicing in slicings if slicing)

    def slice_of(name: str, members: Mask) -> Slice:
        accuracy = breakdown.accuracy(members) if breakdown else None
        return {
            "name": name,
            "images": int(np.sum(images[members])),
            "labels": int(np.sum(labels[members])),
            "failures": int(np.sum(failures[members])),
            "suspected": int(np.sum(suspicion.suspected[members])),
            "accuracy": accuracy,
            "weak": breakdown is not None and breakdown.is_weak(accuracy, members, tried),
        }

    def described(names: list[str], present: Ints) -> list[Slice]:
        places = np.full(len(codes), -1)
        places[rows] = present
        return [slice_of(name, places == place) for place, name in enumerate(names)]

    return [{"by": field, "slices": described(*slicing)} for field, slicing in slicings if slicing], notes


def _review(
    folder: ProjectFolder, ranker: FailRank, codes: Ints, reviewed: set[int], progress: Progress
) -> list[DoubtedLabel]:
    classes = folder.classes
    predicted = ranker.signals.predicted
    return [
        {
            "item": folder.names[doubt.row],
            "label": classes[codes[doubt.row]],
            "predicted": classes[predicted[doubt.row]],
            "neighbors": classes[doubt.neighbors],
            "suggested": classes[doubt.suggested],
            "belief": doubt.belief,
        }
        for doubt in doubted_labels(ranker, codes, progress)
        if doubt.row not in reviewed
    ]
