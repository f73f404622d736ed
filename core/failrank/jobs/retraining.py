"""A real round: train from the version in use, measure it on the holdout, and store it as a new version."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from torch import nn

from failrank.evaluation.gain import accuracy, class_changes, losses, paired_gain
from failrank.jobs.derived import load_signals
from failrank.jobs.lessons import Syllabus, plan_lessons
from failrank.jobs.material import Material
from failrank.jobs.model_access import check_can_retrain, load_version
from failrank.jobs.rounds import train_round
from failrank.models.classifier import Classifier
from failrank.models.weights import weights_as_bytes
from failrank.records import SKIPPED, UNANSWERED, UNUSED, Curve, Floats, Progress
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog
from failrank.store.versions import HoldoutPredictions
from failrank.training.plan import Training

Json = dict[str, Any]


def retrain(
    folder: ProjectFolder,
    training: Training,
    control: bool,
    progress: Progress,
    watch: Callable[[Curve], None] = lambda _: None,
    module: object = None,
    parent: int | None = None,
) -> int:
    """Returns the new version's number. A `control` has only the labels that its parent had."""
    started = time.perf_counter()
    check_can_retrain(folder, training.mode, module)
    versions = folder.versions
    parent = versions.current() if parent is None else parent
    known = versions.array(parent, "labels") if parent else np.full(len(folder.names), UNANSWERED, dtype=np.int32)
    codes = known if control else LabelLog(folder.database, len(folder.names)).answers().codes
    codes = np.where(codes == SKIPPED, UNANSWERED, codes)
    signals = load_signals(folder, progress, parent)
    before = load_version(folder, parent, module, progress) if folder.settings.model else None
    training = training if before else replace(training, mode="last_layer")

    with Material(folder, before, progress) as material:
        guarded = material.holdout_key()
        spent = _forget_what_ancestors_saw(folder, material, parent, progress)
        syllabus = plan_lessons(material, signals, codes, training, progress)
        trained = train_round(material, before, syllabus, training, len(folder.classes), progress, watch)
        original = load_version(folder, 0, module, progress) if material.holdout and parent else None
        measured, predictions = _measure(folder, material, original, before, trained.network, progress)
        notes = [*_notes(syllabus, spent), *material.unreadable_notes()]
    record = {
        "parent": parent,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "kind": "model" if before else "head",
        "control": bool(np.array_equal(codes, known)),
        "settings": asdict(trained.training),
        "augmentations": trained.augmentations,
        "labels": int((codes >= 0).sum()),
        "new_labels": int(((codes >= 0) & (codes != known)).sum()),
        "images": syllabus.counts,
        "guarded": guarded,
        "holdout": measured,
        "curve": trained.curve,
        "seconds": round(time.perf_counter() - started, 1),
        "notes": notes,
    }
    progress("Saving the version", 0, 0)
    weights = weights_as_bytes(trained.network.module if isinstance(trained.network, Classifier) else trained.network)
    return versions.add(record, weights, {"labels": codes, "use": syllabus.use}, predictions)


def _forget_what_ancestors_saw(folder: ProjectFolder, material: Material, parent: int, progress: Progress) -> int:
    """A version that was trained before this holdout was given may have seen some of it."""
    seen, key = np.zeros(len(folder.names), dtype=bool), material.holdout_key()
    while parent and key:
        record = folder.versions.record(parent)
        if record["guarded"] != key:
            seen |= folder.versions.array(parent, "use") != UNUSED
        parent = record["parent"]
    return material.forget_seen(np.flatnonzero(seen), progress)


def _measure(
    folder: ProjectFolder,
    material: Material,
    original: nn.Module | None,
    before: nn.Module | None,
    after: nn.Module,
    progress: Progress,
) -> tuple[Json | None, HoldoutPredictions | None]:
    """`original` is None where it is the model before."""
    if (holdout := material.holdout) is None or before is None or material.holdout_images is None:
        return None, None
    truth = holdout.truth

    def run(network: nn.Module, which: str) -> Floats:
        return material.log_probs(network, holdout.inputs, holdout.rows, f"Measuring the {which} model", progress)

    outputs = {"before": run(before, "current"), "after": run(after, "new")}
    outputs["original"] = run(original, "original") if original else outputs["before"]
    predicted = {name: log_probs.argmax(axis=1) for name, log_probs in outputs.items()}
    right = {name: classes == truth for name, classes in predicted.items()}
    measured = {
        "key": material.holdout_key(),
        "images": len(truth),
        **{name: accuracy(right[name]) | {"loss": float(losses(outputs[name], truth).mean())} for name in outputs},
        "gain": paired_gain(right["before"], right["after"]),
        "gain_over_original": paired_gain(right["original"], right["after"]),
        "classes": class_changes(truth, right["before"], right["after"], folder.classes),
    }
    names = np.array(material.holdout_images.names)[holdout.rows]
    return measured, HoldoutPredictions(names, truth, predicted["before"], predicted["after"])


def _notes(syllabus: Syllabus, spent: int) -> list[str]:
    notes = []
    if shared := syllabus.counts["kept_out_training"]:
        notes.append(
            f"Training images that look like copies of holdout images: {shared:,}. They were not replayed, but the "
            "original model learned from them, so accuracy may be a little high before and after."
        )
    if spent:
        notes.append(
            f"Holdout images left out of the figures, because an earlier version trained on near-duplicates: {spent:,}."
        )
    return notes
