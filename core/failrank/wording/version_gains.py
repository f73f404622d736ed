"""The comparison of two model versions in words."""

from failrank.version_records import KnownFailures, PoolGain, VersionGain
from failrank.wording.common import counted
from failrank.wording.rounds import points


def change_text(gain: PoolGain) -> str:
    return "not known" if gain["gain"] is None else points(gain["gain"])


def interval_text(gain: PoolGain) -> str:
    return f"{points(gain['low'])} to {points(gain['high'])}"


def verdict_text(gain: VersionGain) -> str:
    """Say the verdict, the gain and what they rest on."""
    new = f"Version {gain['version']}"
    old = f"version {gain['against']}"
    if gain["verdict"] == "too close to call":
        verdict = f"{new} and {old} are {'level' if gain['low'] == gain['high'] else 'too close to call'}"
    else:
        verdict = f"{new} is {gain['verdict']} than {old}"
    differing = f"They differ on {gain['differing']:,} of {counted(gain['images'], 'image')}"
    if gain["basis"] == "none":
        known = "" if gain["verdict"] == "too close to call" else f"{verdict}, whatever the unlabeled images show. "
        return f"{known}There are too few labels to measure the gain of {new.lower()} over {old}. {differing}."
    if gain["basis"] == "exact":
        return f"{verdict}: {change_text(gain)} points. {differing}{', all labeled' if gain['differing'] else ''}."
    labels = counted(gain["labels"], "audit label" if gain["basis"] == "audit" else "random label")
    return (
        f"{verdict}: {change_text(gain)} points (95% interval {interval_text(gain)}). {differing}. "
        f"In {labels}, it fixed {gain['fixed']:,} and broke {gain['broken']:,}. "
        "The gain weights each label by the number of images that it stands for."
    )


def needed_text(gain: VersionGain) -> str:
    """This is empty where there is a verdict, or where no label can give one."""
    if (needed := gain["labels_needed"]) is None:
        return ""
    return f"A verdict takes about {counted(needed, 'more label' if gain['basis'] == 'sample' else 'label')}."


def known_failures_text(known: KnownFailures) -> str:
    """This is empty where there are no such labels."""
    if not (known["failures"] or known["right"]):
        return ""
    return (
        f"Known failures fixed: {known['fixed']:,} of {known['failures']:,}. Known right answers broken: "
        f"{known['broken']:,} of {known['right']:,}. These labels are not random, and say nothing of accuracy."
    )
