"""Retraining in words, for the page and the command line."""

from collections.abc import Mapping, Sequence

from failrank.results import Gain, SimulationResult, StoredVersion, Version, VersionEntry
from failrank.wording.common import counted

MODE_TITLES = {"finetune": "Fine-tune", "last_layer": "Last layer only", "scratch": "From scratch"}
HEAD_ONLY = (
    "Saved predictions have no model to change, so a round trains a head: a small linear classifier on the images' "
    "embeddings. Your model itself does not change."
)
HEAD_FROM_LABELS = "Without a model, a round saves the classifier that your labels have taught as a version."


def unmeasured(kind: str) -> str:
    holdout = "" if kind == "head" else ", or give a holdout: images from neither the pool nor the training set"
    return (
        f"The gain cannot be measured without an audit. Label a few hundred audit images on the Label page{holdout}. "
        "Labels from the queue are the hardest images, so they cannot measure it."
    )


def points(change: float) -> str:
    return f"{round(100 * change, 1) + 0.0:+.1f}"


def gain_text(gain: Gain) -> str:
    interval = f"95% interval {points(gain['low'])} to {points(gain['high'])}"
    return f"{gain['verdict']}: {points(gain['gain'])} points ({interval})"


def in_use(version: int, has_predictions: bool = True) -> str:
    if not has_predictions:
        return "No model is in use"
    return f"Version {version}{'' if version else ', the original model,'} is in use"


def version_title(record: StoredVersion) -> str:
    labels = "control" if record["control"] else counted(record["labels"], "label")
    labels += f", {counted(record['cases'], 'case')}" if record["cases"] and not record["control"] else ""
    return f"Version {record['version']} ({labels})"


def method_title(record: StoredVersion | SimulationResult) -> str:
    mode = "Head on the embeddings" if record["kind"] == "head" else MODE_TITLES[record["settings"]["mode"]]
    return f"{mode}{', soft labels' if record['settings']['soft_labels'] else ''}"


def outcome_lines(record: Version) -> list[str]:
    """A round that was not measured has none."""
    if (holdout := record["holdout"]) is None:
        return []
    before = holdout["before"]["accuracy"]
    after = holdout["after"]["accuracy"]
    gain = holdout["gain"]
    images = counted(holdout["images"], "audit image" if holdout["audit"] else "holdout image")
    if holdout["audit"]:
        images = f"the unlabeled pool, estimated from {images},"
    lines = [
        f"Against version {record['parent']}, {gain_text(gain)}. Accuracy on {images} "
        f"went from {before:.1%} to {after:.1%}: {gain['fixed']:,} fixed and {gain['broken']:,} broken."
    ]
    root = record["root"]
    if record["parent"] != root:
        start = f"version {root}, which was added" if root else "the original model"
        lines.append(f"Against {start}, {gain_text(holdout['gain_over_original'])}.")
    if control := record["against_control"]:
        lacked = "labels or cases" if record["new_cases"] else "labels"
        lines.append(
            f"Against its control, version {control['version']}, which had the same training but no new {lacked}, "
            f"{gain_text(control)}."
        )
    return lines


def cases_trained_on(record: StoredVersion) -> list[str]:
    """A round that had no cases to choose from has no line."""
    if not (record["cases"] or record["cases_left_out"]):
        return []
    return [f"Version {record['version']} was trained on {counted(record['cases'], 'generated case')}."]


def kept_text(record: Version) -> str:
    """This is for a round that began from no model."""
    kept = f"Version {record['version']} keeps what {counted(record['labels'], 'label')} taught."
    if (holdout := record["holdout"]) is None:
        return f"{kept} There were too few audit labels to measure it on."
    after = holdout["after"]
    return (
        f"{kept} Its accuracy on the unlabeled pool was {after['accuracy']:.1%} (95% interval {after['low']:.1%} to "
        f"{after['high']:.1%}), judged by {counted(holdout['images'], 'audit image')}."
    )


def robustness_of(record: StoredVersion) -> str:
    if not (measured := record["robustness"]):
        return ""
    return (
        f"FGSM must change an image by {measured['after']:.2%} of its norm, against {measured['before']:.2%} before "
        f"(mean of {measured['images']:,})"
    )


def round_facts(record: StoredVersion) -> dict[str, str]:
    settings = record["settings"]
    images = record["images"]
    sources = {
        "labeled": images["labels"],
        "from the training set": images["replayed"],
        f"with version {record['parent']}'s own predictions": images["distilled"],
        "with soft labels": images["soft"],
        "generated": images.get("cases", 0),
    }
    kept_out = {
        "labeled": images["kept_out_labels"],
        "unlabeled": images["kept_out_pool"],
        "from the training set": images["kept_out_training"],
    }

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count:,} {title}" for title, count in counts.items() if count)

    new = "none new: a control round" if record["control"] else f"{record['new_labels']:,} new"
    facts = {
        "Method": f"{method_title(record)}, from version {record['parent']}",
        "Labels": f"{record['labels']:,}, {new}",
        "Cases": f"{record['cases']:,}, {record['new_cases']:,} new" if record["cases"] else "",
        "Images": listed(sources),
        "Kept out": listed(kept_out) and f"{listed(kept_out)}, as near-duplicates of holdout or audit images",
        "Training": f"{settings['steps']:,} steps of {settings['batch']:,}, learning rate "
        f"{settings['learning_rate']:g}, seed {settings['seed']}, {record['seconds']:,.0f} s",
        "Robustness": ". ".join(filter(None, (robustness_of(record), record["robustness_note"]))),
        "Augmentation": " and ".join(record["augmentations"]),
    }
    return {name: value for name, value in facts.items() if value}


def simulation_of(result: SimulationResult) -> str:
    return (
        f"{counted(result['rounds'], 'simulated round')} of {counted(result['labels'], 'label')}, from the original "
        f"model. {method_title(result)}, {result['settings']['steps']:,} steps. Accuracy is on "
        f"{counted(result['holdout'], 'holdout image')}, as the mean of {counted(result['seeds'], 'seed')}."
    )


def simulation_rows(result: SimulationResult) -> list[list[str]]:
    """A header, then the selectors, best first."""
    rows = [["Selector", "Accuracy", "Gain", "Worst seed", "Best seed", "Loss", "Against the best"]]
    for entry in sorted(result["selectors"], key=lambda entry: -entry["gain"]):
        band = entry["accuracy"]
        mean = band["mean"]
        gains = (points(curve[-1] - curve[0]) for curve in (mean, band["low"], band["high"]))
        rows.append(
            [entry["selector"], f"{mean[-1]:.1%}", *gains, f"{entry['loss']['mean'][-1]:.3f}", entry["standing"]]
        )
    return rows


def origin_of(entry: VersionEntry) -> str:
    source = entry["source"]
    if entry["origin"] == "retrained":
        return "Retrained, and damaged" if entry["parent"] is None else f"Retrained from version {entry['parent']}"
    if entry["kind"] == "none":
        return "No model: the classifier that learns from every label"
    if entry["origin"] == "original":
        return f"The original model, {source}" if source else "The original predictions"
    return f"Added model, {source}" if entry["kind"] == "model" else f"Added predictions, from {source}"


def entry_title(entry: VersionEntry) -> str:
    return f"Version {entry['version']}{': ' if entry['name'] else ''}{entry['name'] or ''}"


def entry_summary(entry: VersionEntry) -> str:
    left_out = trained_on_text(entry) and f"its figures leave out {trained_on_text(entry)}"
    return " · ".join(
        filter(None, (origin_of(entry), (entry["created"] or "")[:10], left_out, "hidden" * entry["hidden"]))
    )


def entry_facts(entry: VersionEntry) -> dict[str, str]:
    facts = {
        "Version": _entry_number(entry),
        "Name": entry["name"],
        "Origin": origin_of(entry),
        "Made": (entry["created"] or "")[:10],
        "Left out": trained_on_text(entry),
        "Gaps": entry["lacks"] and f"It {entry['lacks']}",
    }
    return {name: value for name, value in facts.items() if value}


def trained_on_text(entry: VersionEntry) -> str:
    return f"{counted(entry['trained_on'], 'image')} that it was trained on" if entry["trained_on"] else ""


def entry_rows(entries: Sequence[VersionEntry]) -> list[list[str]]:
    """A header, then one row a version."""
    rows = [
        [_entry_number(each), each["name"] or "-", origin_of(each), (each["created"] or "-")[:10]] for each in entries
    ]
    return [["Version", "Name", "Origin", "Made"], *rows]


def _entry_number(entry: VersionEntry) -> str:
    return f"{entry['version']}{' (in use)' if entry['in_use'] else ' (hidden)' if entry['hidden'] else ''}"


def version_rows(records: Sequence[Version]) -> list[list[str]]:
    """A header, then one row a version."""
    rows = [["Version", "From", "Method", "Labels", "Accuracy", "Gain", "95% interval", "Verdict"]]
    for record in records:
        figures = ["-", "-", "-", "not measured"]
        if holdout := record["holdout"]:
            gain = holdout["gain"]
            interval = f"{points(gain['low'])} to {points(gain['high'])}"
            figures = [f"{holdout['after']['accuracy']:.1%}", points(gain["gain"]), interval, gain["verdict"]]
        version = f"{record['version']}{' (in use)' if record['in_use'] else ''}"
        labels = f"{record['labels']:,}{' (control)' if record['control'] else ''}"
        rows.append([version, str(record["parent"]), method_title(record), labels, *figures])
    return rows
