"""A report's findings as sentences."""

import math
from collections.abc import Sequence

from failrank.records import counted
from failrank.results import EstimateFigures, GroupSummary, Report, SlicesBy, Unreached

NO_CLASS = "none of the classes"
_NAMED = 3
# Below this share of the pool, the images that no label is near are no finding.
_WORTH_SAYING = 0.01
REACH_FURTHER = "To reach them, go on labeling: the default queue and audits both bring up such images."


def percent(share: float, decimals: int = 1) -> str:
    """Rounding never makes a share none or all."""
    step = 10.0**-decimals
    if 0 < 100 * share < step / 2:
        return f"<{step:.{decimals}f}%"
    return f">{100 - step:.{decimals}f}%" if 0 < 100 * (1 - share) < step / 2 else f"{share:.{decimals}%}"


def roughly(count: float) -> str:
    """To two significant digits, or three from a thousand."""
    whole = round(count)
    return f"{round(whole, (3 if whole >= 1000 else 2) - math.ceil(math.log10(whole + 1))):,}"


def accuracy_text(estimate: EstimateFigures) -> str:
    left_out = left_out_text(estimate)
    if estimate["low"] == estimate["high"]:
        return f"{percent(estimate['accuracy'])}, exactly{f', {left_out}' if left_out else ': every image has a label'}"
    interval = f"95% interval {percent(estimate['low'])} to {percent(estimate['high'])}"
    return f"{percent(estimate['accuracy'])} ({interval}){f', {left_out}' if left_out else ''}"


def left_out_text(estimate: EstimateFigures) -> str:
    """It is empty when the figure is for the whole pool."""
    count = estimate["not_audited"]
    return f"leaving out {counted(count, 'image')} that no audit covers yet" if count else ""


def unfound_text(estimate: EstimateFigures) -> str:
    low = roughly(estimate["unfound_low"])
    high = roughly(estimate["unfound_high"])
    if estimate["unfound_high"] and estimate["unfound"] < 0.5:
        return f"up to {high}"
    return f"about {roughly(estimate['unfound'])} ({low} to {high})" if estimate["unfound_high"] else "none"


def unreached_count(unreached: Unreached, count: int) -> str:
    return counted(count, "image") if unreached["exact"] else f"about {roughly(count)} images"


def unreached_text(unreached: Unreached) -> str:
    if not unreached["images"]:
        return "none" if unreached["exact"] else "none in a large sample"
    return f"{unreached_count(unreached, unreached['images'])}, {percent(unreached['share'])} of the pool"


def group_title(group: GroupSummary) -> str:
    true, predicted = ([entry["class"] or NO_CLASS for entry in side] for side in (group["true"], group["predicted"]))
    return f"{true[0]}, taken for {_joined(predicted, 'or')}"


def as_shown(report: Report) -> Report:
    """The report for a reader, without figures that rest on too few audit answers. Scripts get those too."""
    if not (report["estimate"] and report["estimate"]["answers_needed"]):
        return report
    slices: list[SlicesBy] = [
        {"by": slicing["by"], "slices": [{**each, "accuracy": None, "weak": False} for each in slicing["slices"]]}
        for slicing in report["slices"]
    ]
    return {**report, "estimate": None, "classes": [], "confusion": [], "slices": slices}


def labels_text(report: Report) -> str:
    """A head has learned every other label, so only the audit's judge it."""
    return counted(report["labels"], "label" if report["has_predictions"] else "audit answer")


def findings(report: Report) -> list[str]:
    """The few things that a reader should take away."""
    estimate = report["estimate"]
    lines = []
    behind = [
        (entry["class"], recall["value"])
        for entry in report["classes"]
        if entry["weak"] and (recall := entry["recall"])
    ]
    if weak := sorted(behind, key=lambda entry: entry[1])[:_NAMED]:
        named = [f"{name} ({percent(share, 0)} recognised)" for name, share in weak]
        lines.append(f"The weakest class{'es are' if len(weak) > 1 else ' is'} {_joined(named, 'and')}.")
    for group in report["groups"][:1]:
        size = f"about {percent(group['share'])} of all images" if estimate else "a guess, until there is an audit"
        lines.append(f"The largest group of failures is {group_title(group)}: {size}.")
    for slicing in report["slices"]:
        if names := [entry["name"] for entry in slicing["slices"] if entry["weak"]]:
            lines.append(f"By {slicing['by']}, the model does worse than overall on {_joined(names[:_NAMED], 'and')}.")
    if report["failures"] and not lines:
        lines.append("No pattern yet: no group, class or slice has more failures than chance explains.")
    if report["labels"] and (unreached := report["unreached"])["share"] >= _WORTH_SAYING:
        named = [f"{entry['class']} ({entry['images']:,})" for entry in unreached["classes"][:_NAMED]]
        lines.append(
            f"No label has come near {unreached_text(unreached)}, so a blind spot could hide there. "
            f"The model most often calls them {_joined(named, 'or')}. {REACH_FURTHER}"
        )
    if review := len(report["review"]):
        lines.append(f"{review:,} of the {labels_text(report)} deserve{'s' * (review == 1)} a second look.")
    if (shared := report["shared"]) and (copies := len(shared["pairs"])):
        lines.append(
            f"The training set has near-copies of {copies:,} of the holdout's "
            f"{counted(shared['holdout_images'], 'image')}, so accuracy on the holdout comes out too high."
        )
    return lines


def _joined(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
