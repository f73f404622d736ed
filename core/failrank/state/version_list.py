"""A project's model versions as plain values, each beside its control round if it has one."""

import math

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.gain import paired_gain, same_holdout
from failrank.records import log_note
from failrank.results import ControlGain, StoredVersion, Version
from failrank.store.folder import ProjectFolder

# A rate that was chosen from the data differs a little between a round and its control.
_RATE_TOLERANCE = 0.25


def list_versions(folder: ProjectFolder) -> list[Version]:
    """Oldest first, without version 0. One that cannot be read is left out, with a warning."""
    records = []
    current = folder.versions.current()
    for number in folder.versions.numbers():
        try:
            records.append(folder.versions.record(number))
        except FailrankError as error:
            log_note(str(error))
    return [
        {**record, "in_use": record["version"] == current, "against_control": _against_control(folder, record, records)}
        for record in records
    ]


def latest_version(folder: ProjectFolder) -> int:
    """The newest round that had new labels, or else the newest."""
    if not (records := list_versions(folder)):
        raise FailrankError("has no retrained version yet; run `failrank retrain`", path=folder.path)
    return int(max(records, key=lambda record: (not record["control"], record["version"]))["version"])


def _against_control(folder: ProjectFolder, record: StoredVersion, records: list[StoredVersion]) -> ControlGain | None:
    controls = [other for other in records if _is_control_of(other, record)]
    if record["kind"] == "head":  # Or the gain would be that of other embeddings too.
        context_key = folder.versions.context_key
        controls = [other for other in controls if context_key(other["version"]) == context_key(record["version"])]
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
