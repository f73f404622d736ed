"""A project's model versions as plain values, each beside its control round if it has one."""

import math
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.gain import paired_gain, same_holdout
from failrank.records import log_note
from failrank.results import ControlGain, ImageCounts, StoredVersion, TrainingSettings, Version, VersionEntry
from failrank.state.in_sync import gaps_text
from failrank.state.predictor import Predictor, predictor_of
from failrank.state.version_classes import as_named_now
from failrank.state.version_edits import further_models
from failrank.store.folder import ProjectFolder

# A rate that was chosen from the data differs a little between a round and its control.
_RATE_TOLERANCE = 0.25
# A version that was not trained here has a round's keys too, and no round's work to count.
_NO_ROUND: dict[str, Any] = {
    **dict.fromkeys(Version.__annotations__),
    **dict.fromkeys(("labels", "new_labels", "cases", "new_cases", "seconds"), 0),
    **dict.fromkeys(("augmentations", "curve", "cases_left_out"), ()),
    "control": False,
    "settings": dict.fromkeys(TrainingSettings.__annotations__),
    "images": dict.fromkeys(ImageCounts.__annotations__, 0),
}


def list_versions(folder: ProjectFolder) -> list[Version]:
    """The rounds, oldest first. One that cannot be read is left out, with a warning."""
    records = []
    current = folder.versions.current()
    for number in folder.versions.rounds():
        try:
            records.append(as_named_now(folder, folder.versions.record(number)))
        except FailrankError as error:
            log_note(str(error))
    return [
        {
            **record,
            "root": folder.versions.root(record["version"]),
            "in_use": record["version"] == current,
            "against_control": _against_control(folder, record, records),
        }
        for record in records
    ]


def version_entries(folder: ProjectFolder) -> list[VersionEntry]:
    """Every version, oldest first: version 0, the rounds and the added ones, hidden or not."""
    versions = folder.versions
    register = versions.register()
    current = versions.current()
    entries: list[VersionEntry] = []
    for number in [0, *versions.numbers()]:
        added = register.added.get(number)
        predictor = predictor_of(folder, number)
        parent = None
        created = added.created if added else None
        if number and not added:
            with suppress(FailrankError):  # A damaged round is listed, so that it can be deleted.
                parent = (record := versions.record(number))["parent"]
                created = record["created"]
        entries.append(
            {
                "version": number,
                "name": register.names.get(number),
                "origin": predictor.origin,
                "source": added.source if added else predictor.model_name,
                "kind": _kind_of(predictor),
                "parent": parent,
                "created": created,
                "in_use": number == current,
                "hidden": number in register.hidden,
                "trained_on": int(versions.trained_elsewhere(number).sum()),
                "gaps": int(np.sum(versions.gaps(number) & ~folder.removed)),
                "lacks": gaps_text(folder, number),
                "notes": added.notes if added else [],
            }
        )
    return entries


def _kind_of(predictor: Predictor) -> Literal["model", "head", "predictions", "none"]:
    if not predictor.has_predictions:
        return "none"
    return "model" if predictor.has_model else "predictions" if predictor.is_root else "head"


def listed_versions(folder: ProjectFolder, every: bool) -> list[dict[str, Any]]:
    """Each has an entry's keys and a round's. Unless `every` one is wanted, they are those that `add_version` and
    rounds made, and that are not hidden.
    """
    rounds = {record["version"]: record for record in list_versions(folder)}
    further = further_models(folder).values()
    return [
        {**_NO_ROUND, **entry, "root": entry["version"], **rounds.get(entry["version"], {})}
        for entry in version_entries(folder)
        if entry["origin"] != "retrained" or entry["version"] in rounds
        if every or not (entry["hidden"] or entry["origin"] == "original" or entry["version"] in further)
    ]


def latest_version(folder: ProjectFolder, rounds_only: bool = False) -> int:
    """The newest that is no control round, or else the newest."""
    records = [record for record in listed_versions(folder, False) if record["origin"] != "added" or not rounds_only]
    if not records:
        if rounds_only:
            cause = "has no retrained version yet; run `failrank retrain`"
        elif others := ", ".join(map(str, folder.versions.numbers())):
            cause = f"has only hidden versions and further models; name one of {others}"
        else:
            cause = "has no retrained version yet; run `failrank retrain` or `failrank add-version`"
        raise FailrankError(cause, path=folder.path)
    return int(max(records, key=lambda record: (not record["control"], record["version"]))["version"])


def _against_control(folder: ProjectFolder, record: StoredVersion, records: list[StoredVersion]) -> ControlGain | None:
    controls = [other for other in records if _is_control_of(other, record)]
    if record["kind"] == "head":  # Or the gain would be that of other embeddings too.
        context_key = folder.versions.context_key
        controls = [other for other in controls if context_key(other["version"]) == context_key(record["version"])]
    classes = folder.versions.class_list
    controls = [other for other in controls if classes(other["version"]).key == classes(record["version"]).key]
    if not controls:
        return None
    control = max(controls, key=lambda other: other["settings"]["seed"] == record["settings"]["seed"])["version"]
    ours = folder.versions.holdout(record["version"])
    theirs = folder.versions.holdout(control)
    if ours is None or theirs is None:
        return None
    # An audit may have grown between the two rounds.
    _, own, other = np.intersect1d(ours.names, theirs.names, return_indices=True)
    truth = ours.truth[own]
    weights = None if ours.weights is None else ours.weights[own]
    if len(truth) == 0:
        return None
    return {"version": control, **paired_gain(theirs.after[other] == truth, ours.after[own] == truth, weights)}


def _is_control_of(other: StoredVersion, record: StoredVersion) -> bool:
    if record["control"] or not (other["control"] and same_holdout(other, record)):
        return False
    ours = record["settings"]
    theirs = other["settings"]
    return (
        other["parent"] == record["parent"]
        and all(ours[name] == theirs[name] for name in ("mode", "soft_labels", "augment", "steps", "batch"))
        and other["cases"] <= record["cases"]
        and bool(other["images"]["replayed"]) == bool(record["images"]["replayed"])
        and math.isclose(ours["learning_rate"], theirs["learning_rate"], rel_tol=_RATE_TOLERANCE)
    )
