"""A real round: train from the version in use, measure it on the holdout, and store it as a new version."""

import time
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
from torch import nn

from failrank.case_words import Bar, left_out_lines, tally
from failrank.errors import FailrankError
from failrank.evaluation.gain import accuracy, class_changes, mean_loss, paired_gain
from failrank.models.classifier import Classifier
from failrank.models.weights import weights_as_bytes
from failrank.ranking.selector import Signals
from failrank.records import SKIPPED, UNANSWERED, UNUSED, Answers, Floats, Ints, Progress, is_verdict, timestamp
from failrank.results import HoldoutFigures, HoldoutScores, RoundRecord, Watch
from failrank.state.auditing import AuditState
from failrank.state.cases import trainable_cases
from failrank.state.head_signals import head_signals, withheld_from
from failrank.state.in_sync import check_in_sync, pool_lock
from failrank.state.model_files import keep_original
from failrank.state.predictor import Predictor
from failrank.state.signals import load_signals
from failrank.state.version_classes import known_labels
from failrank.state.version_list import list_versions
from failrank.store.folder import ProjectFolder
from failrank.store.versions import HoldoutPredictions
from failrank.training.plan import Training
from failrank.workflows.retrain.audit_holdout import set_audit_aside
from failrank.workflows.retrain.data_mix import DataMix, plan_data_mix
from failrank.workflows.retrain.new_classes import check_can_widen
from failrank.workflows.retrain.request import Round
from failrank.workflows.retrain.robustness import measure_robustness
from failrank.workflows.retrain.rounds import train_round
from failrank.workflows.retrain.training_data import Holdout, TrainingData

# A model's classes for the holdout, and its figures.
Scores = tuple[Ints, HoldoutScores]

_NO_ORIGINAL = (
    "This project began without a model. In these figures, version 0 is the classifier that learns as you label. It "
    "had the same labels as this round, so expect no gain over it."
)
_NO_CONTROL = "a control round goes without the new labels, which leaves nothing to learn from where there is no model"


def retrain(predictor: Predictor, request: Round, progress: Progress, watch: Watch) -> int:
    """Returns the new version's number."""
    started = time.perf_counter()
    folder = predictor.folder
    training = request.training
    control = request.control
    parent = request.parent
    if predictor.has_model:
        check_in_sync(folder, progress)
    versions = folder.versions
    answers = folder.label_log().answers()
    audit_state = AuditState(folder, answers)
    codes = np.where((answers.codes == SKIPPED) | audit_state.reserved, UNANSWERED, answers.codes)
    training = training if predictor.has_model else replace(training, mode="last_layer")
    if parent is None:
        parent, training = _as_control(folder, codes, training) if control else (versions.current(), training)
    known = known_labels(folder, parent, codes)
    known = np.where(audit_state.reserved, UNANSWERED, known)
    ready, bars = trainable_cases(folder, codes)
    codes = known if control else codes
    known_cases = versions.cases(parent)
    cases = [case for case in ready if training.cases and (case.id in known_cases or not control)]
    bars += [Bar.CONTROL if training.cases else Bar.TURNED_OFF] * (len(ready) - len(cases))
    signals = load_signals(folder, progress, parent)
    if control and not signals.has_predictions:
        raise FailrankError(_NO_CONTROL, path=folder.path)
    before = predictor.of_version(parent).load(progress) if predictor.has_model else None
    check_can_widen(folder, before, codes, training.mode == "scratch")

    with TrainingData(folder, before, progress) as data:
        guarded = data.holdout_key()
        spent = _forget_what_ancestors_saw(folder, data, parent)
        audit_notes = set_audit_aside(data, audit_state, signals, predictor.of_version(parent).learned(), progress)
        if versions.is_from_labels(parent):
            head = _with_head(folder, data, signals, replace(answers, codes=codes), progress)
            signals = signals if parent else head
            original = _scores(data, data.holdout, head.probs, "original", progress) if data.holdout else None
            audit_notes += [_NO_ORIGINAL] * bool(original)
        else:
            original = _original_scores(predictor.of_version(parent).root, data, parent, progress)
        mix = plan_data_mix(data, signals, codes, training, progress, cases)
        trained = train_round(data, before, mix, training, len(folder.classes), progress, watch)
        measured, predictions = _measure(
            folder, data, original, signals.probs if before is None else before, trained.network, progress
        )
        robustness, robustness_note = measure_robustness(data, before, trained.network, progress)
        seen = data.signatures_of(np.flatnonzero(mix.use != UNUSED), mix.replayed)
        left_out = tally([*bars, *[Bar.KEPT_OUT] * mix.counts["kept_out_cases"]])
        notes = [*left_out_lines(left_out), *_notes(mix, spent), *audit_notes, *data.unreadable_notes()]
    new_cases = len(set(mix.cases) - known_cases)
    record: RoundRecord = {
        "parent": parent,
        "created": timestamp(),
        "kind": "model" if before else "head",
        "control": bool(np.array_equal(codes, known)) and not new_cases,
        "settings": trained.settings,
        "augmentations": trained.augmentations,
        "labels": int((codes >= 0).sum()),
        "new_labels": int(((codes >= 0) & (codes != known)).sum()),
        "cases": len(mix.cases),
        "new_cases": new_cases,
        "cases_left_out": left_out,
        "images": mix.counts,
        "guarded": guarded,
        "holdout": measured,
        "robustness": robustness,
        "robustness_note": robustness_note,
        "curve": trained.curve,
        "seconds": round(time.perf_counter() - started, 1),
        "notes": notes,
    }
    progress("Saving the version", 0, 0)
    weights = weights_as_bytes(trained.network.module if isinstance(trained.network, Classifier) else trained.network)
    arrays = {"labels": codes, "use": mix.use}
    outputs = folder.class_list.ids
    if before and training.mode != "scratch":
        outputs = [*versions.outputs(parent), *(outputs[code] for code in trained.added)]
    number = versions.add(record, weights, arrays, seen, predictions, outputs, mix.cases)
    with suppress(FailrankError), pool_lock(folder, "busy"):  # Otherwise scoring the version does it.
        keep_original(ProjectFolder(folder.path))
    return number


def _with_head(
    folder: ProjectFolder, data: TrainingData, signals: Signals, answers: Answers, progress: Progress
) -> Signals:
    """The head's guesses are trained on, so it learns only the labels that the round may."""
    labeled = np.flatnonzero(is_verdict(answers.codes) & data.usable)
    admitted = data.admit(data.pool, labeled, "Reading the labeled images", progress)[0]
    withheld = ~np.isin(np.arange(len(answers.codes)), admitted)
    return head_signals(folder, signals, withheld_from(answers, withheld), "retraining")


def _as_control(folder: ProjectFolder, codes: Ints, training: Training) -> tuple[int, Training]:
    """The parent and settings that make it the newest round's control, unless the project has moved on since."""
    current = folder.versions.current()
    if newest := next((record for record in reversed(list_versions(folder)) if not record["control"]), None):
        theirs = Training(**newest["settings"])
        fresh = newest["parent"] == current or np.array_equal(codes, known_labels(folder, newest["version"], codes))
        if fresh and (theirs.mode, theirs.soft_labels) == (training.mode, training.soft_labels):
            given = {name: value for name, value in asdict(training).items() if value is not None}
            given |= {"augment": theirs.augment and training.augment, "cases": theirs.cases and training.cases}
            return newest["parent"], replace(theirs, **given)
    return current, training


def _forget_what_ancestors_saw(folder: ProjectFolder, data: TrainingData, parent: int) -> int:
    """A version that was trained before this holdout was given may have seen some of it."""
    seen = []
    key = data.holdout_key()
    for version in folder.versions.lineage(parent)[:-1] if key else []:
        if folder.versions.record(version)["guarded"] != key:
            seen.append(folder.versions.seen(version))
    return data.forget_seen(seen)


def _original_scores(original: Predictor, data: TrainingData, parent: int, progress: Progress) -> Scores | None:
    """None if the parent is the original. Stored scores come first: the user may have replaced its weights since."""
    if data.holdout is None or parent == original.version:
        return None
    measured = original.folder.versions.record(parent)["holdout"]
    predictions = original.folder.versions.holdout(parent)
    if data.holdout.weights is not None:
        return _scores(data, data.holdout, original.probabilities(progress), "original", progress)
    same_classes = original.folder.versions.class_list(parent).key == original.folder.class_list.key
    if measured and predictions and measured["key"] == data.holdout_key() and same_classes:
        return predictions.original, measured["original"]
    return _scores(data, data.holdout, original.load(progress), "original", progress)


def _scores(data: TrainingData, holdout: Holdout, model: nn.Module | Floats, which: str, progress: Progress) -> Scores:
    """Where the holdout is part of the pool, the model's probabilities for the pool can stand in for it."""
    if isinstance(model, nn.Module):
        log_probs = data.log_probs(model, holdout.inputs, holdout.rows, f"Measuring the {which} model", progress)
    else:
        log_probs = np.log(model[holdout.rows] + 1e-30)
    predicted = log_probs.argmax(axis=1)
    truth = holdout.truth
    weights = holdout.weights
    return predicted, {**accuracy(predicted == truth, weights), "loss": mean_loss(log_probs, truth, weights)}


def _measure(
    folder: ProjectFolder,
    data: TrainingData,
    original: Scores | None,
    before: nn.Module | Floats,
    after: nn.Module,
    progress: Progress,
) -> tuple[HoldoutFigures | None, HoldoutPredictions | None]:
    if (holdout := data.holdout) is None:
        return None, None
    old = _scores(data, holdout, before, "current", progress)
    new = _scores(data, holdout, after, "new", progress)
    scores = {"original": original or old, "before": old, "after": new}
    weights = holdout.weights
    right = {name: predicted == holdout.truth for name, (predicted, _) in scores.items()}
    measured: HoldoutFigures = {
        "key": data.holdout_key(),
        "audit": weights is not None,
        "images": len(holdout.rows),
        "original": scores["original"][1],
        "before": old[1],
        "after": new[1],
        "gain": paired_gain(right["before"], right["after"], weights),
        "gain_over_original": paired_gain(right["original"], right["after"], weights),
        "classes": class_changes(holdout.truth, right["before"], right["after"], folder.classes, weights),
    }
    names, digests = map(np.array, data.holdout_files())
    return measured, HoldoutPredictions(names, digests, holdout.truth, scores["original"][0], old[0], new[0], weights)


def _notes(mix: DataMix, spent: int) -> list[str]:
    notes = []
    if shared := mix.counts["kept_out_training"]:
        notes.append(
            f"Training images that look like copies of holdout images: {shared:,}. This round left them out, but the "
            "original model learned from them, so accuracy may be a little high before and after."
        )
    if spent:
        notes.append(
            f"Holdout images left out of the figures, because an earlier version trained on near-duplicates: {spent:,}."
        )
    return notes
