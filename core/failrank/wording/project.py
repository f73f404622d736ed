"""Project facts in words, for the pages and the command line."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, UNANSWERED

ANSWER_TITLES = {
    NONE_OF_THESE: "None of these classes",
    BAD_IMAGE: "Bad image",
    SKIPPED: "Skipped",
    UNANSWERED: "No label",
}
# A replay's figures: the title, the decimals and the meaning of each.
FIGURES = {
    "failures": ("Failures", 0, "Failures found within the budget"),
    "trc": ("TRC", 1, "Failures found, in percent of the most that the budget could hold"),
    "atrc": ("ATRC", 1, "The mean TRC over budgets from one to all failures"),
    "apfd": ("APFD", 1, "How early failures come in the order of the whole pool. Random gets 50."),
    "tau": ("Tau", 3, "Kendall's correlation between score and failure"),
    "confusions": ("Confusions", 0, "Distinct (true, predicted) pairs among the failures found"),
    "seconds": ("Seconds", 2, "The time of one replay, without computing an on-demand signal"),
}
_INDEXING_STATES = {"running": "", "paused": "Paused: ", "interrupted": "Interrupted: ", "failed": "Failed: "}
_CONTEXTS = {
    "given": "embeddings given with the project",
    "model": "the model's own features",
    "probabilities": "the model's own probabilities",
}


def answer_title(code: int, classes: Sequence[str]) -> str:
    return classes[code] if code >= 0 else ANSWER_TITLES[code]


def model_of(name: str | None, version: int) -> str:
    if version == 0:
        return name or "stored probabilities"
    return f"{name or 'a head on the embeddings'}, retrained as version {version}"


def context_of(kind: str, encoder: str | None) -> str:
    return (PurePath(encoder).name if PurePath(encoder).is_absolute() else encoder) if encoder else _CONTEXTS[kind]


def comparison_of(result: Mapping[str, Any]) -> str:
    if result["mode"] == "picks":
        picks, labels = counted(result["budget"], "pick"), counted(result["labels"], "label")
        return f"Each selector's next {picks}, after the project's {labels}. Without the truth, none is scored."
    if result["mode"] == "audit":
        return (
            f"Scored on {counted(result['labels'], 'audit label')} with their weights, {result['failures']:,} of them "
            "failures. Each selector ranked with only the labels that came before each audit."
        )
    start = counted(result["start"], "random label") if result["start"] else "no labels"
    return (
        f"Simulated labeling of {counted(result['budget'], 'image')}, {result['batch']:,} at a time, starting from "
        f"{start}, with the truth from {result['truth'] or 'the project'}. The model is wrong on "
        f"{result['failures']:,.0f} of {result['items']:,}. Where chance plays a part, figures are means of "
        f"{counted(result['seeds'], 'seed')}."
    )


def labeler_rows(team: Mapping[str, Any]) -> list[list[str]]:
    rows = ([each["name"], f"{each['answers']:,}", f"{each['second_opinions']:,}"] for each in team["labelers"])
    return [["Name", "Answers", "Second opinions"], *rows]


def agreement_rows(team: Mapping[str, Any]) -> list[list[str]]:
    rows = [["Labelers", "Images", "Agreement", "95% interval", "Kappa"]]
    for each in [*team["pairs"], *[{"labelers": ["All"], **team["agreement"]}] * (len(team["pairs"]) > 1)]:
        interval, kappa = f"{each['low']:.0%} to {each['high']:.0%}", each["kappa"]
        figures = [
            f"{each['images']:,}",
            f"{each['agreement']:.0%}",
            interval,
            "-" if kappa is None else f"{kappa:.2f}",
        ]
        rows.append([" and ".join(each["labelers"]), *figures])
    return rows


def sync_of(changes: Mapping[str, Any]) -> str:
    counts = [f"{len(changes[kind]):,} {kind}" for kind in ("added", "moved", "changed", "removed") if changes[kind]]
    put_by = f" Labels of removed or changed images: {changes['labels_put_by']:,}. They return if the images do."
    summary = f"{', '.join(counts) or 'Nothing has changed'}. The pool has {counted(changes['items'], 'image')}."
    return summary + put_by * bool(changes["labels_put_by"])


def indexing_of(indexing: Mapping[str, Any], brief: bool = False) -> str:
    left = indexing["seconds_left"]
    if brief:
        if indexing["error"]:
            return "Indexing failed. See the Project page."
        if indexing["state"] == "running" and indexing["done"] == indexing["total"]:
            return "Adding the last images to the queue…"
        time = f", {duration(max(left, 1))} left" if left is not None and indexing["state"] == "running" else ""
        return f"{_INDEXING_STATES[indexing['state']]}{indexing['done']:,} of {indexing['total']:,} indexed{time}"
    time = "" if left is None or indexing["error"] else f", about {duration(max(left, 1))} left"
    counts = f"{indexing['done']:,} of {indexing['total']:,} images indexed{time}"
    return f"{_INDEXING_STATES[indexing['state']]}{counts}. {indexing['ready']:,} can be labeled now."


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def audit_score_rows(result: Mapping[str, Any]) -> list[list[str]]:
    """A header, then the selectors, best first."""
    rows = [["Selector", "APFD", "95% interval", "Top tenth", "Against the best"]]
    for entry in sorted(result["selectors"], key=lambda entry: -entry["apfd"]):
        figures = [f"{entry['apfd']:.1f}", f"{entry['low']:.1f} to {entry['high']:.1f}", f"{entry['in_top_tenth']:.0%}"]
        rows.append([entry["selector"], *figures, entry["standing"]])
    return rows


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
