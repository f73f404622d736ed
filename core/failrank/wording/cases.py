"""Generated cases in words, for the page and the command line."""

from collections.abc import Sequence
from typing import Final

from failrank.results import GeneratedCase, Run
from failrank.wording.common import counted

# The title of each, and what it does.
METHODS = {
    "deeptest": ("DeepTest", "DeepTest changes light and geometry and adds blur, fog and rain, singly and stacked."),
    "deephunter": (
        "DeepHunter",
        "DeepHunter piles up small changes of light, noise and position that reach new neurons.",
    ),
    "deepxplore": ("DeepXplore", "DeepXplore looks for light, a patch or dirt that makes the models disagree."),
    "fgsm": ("FGSM", "FGSM takes one gradient step on every pixel. It is the quickest attack."),
    "bim": ("BIM", "BIM takes ten small gradient steps, and changes no pixel by more than ε."),
    "pgd": ("PGD", "PGD takes twenty steps from a random start. It is the strongest attack within a size ε."),
    "jsma": ("JSMA", "JSMA changes a few pixels as far as they go."),
    "deepfool": ("DeepFool", "DeepFool steps to the nearest decision boundary."),
    "cw": ("Carlini-Wagner", "Carlini-Wagner seeks the least visible change. It is the slowest attack."),
}
ORIGINS = {"pool": "the pool", "train": "the training set", "holdout": "the holdout"}
SOURCE_TITLES = {"auto": "Images that can train", **{name: text.capitalize() for name, text in ORIGINS.items()}}
NORMS = {
    "linf": "ε: the largest change of a pixel, in 255ths",
    "l2": "ε: the change's L2 norm",
    "l0": "ε: pixels changed",
}
_CURVE_ROWS = 8
_RUN_COUNTS: Final = ("run", "version", "sources", "pending", "accepted", "rejected")


def case_count(run: Run) -> int:
    return run["pending"] + run["accepted"] + run["rejected"]


def run_title(run: Run) -> str:
    return f"Run {run['run']}: {METHODS[run['method']][0]}, {counted(case_count(run), 'case')}"


def outcome_of(run: Run) -> str:
    sources = f"{counted(run['sources'], 'image')} from {_origins_of(run)}"
    return (
        f"{METHODS[run['method']][0]} changed version {run['version']}'s prediction for {run['failed_sources']:,} of "
        f"{sources}, and saved {counted(case_count(run), 'case')}."
    )


def _origins_of(run: Run) -> str:
    if (source := run["settings"]["source"]) != "auto":
        return ORIGINS[source]
    counts = {"pool": run["sources"] - run["from_training_set"], "train": run["from_training_set"]}
    return " and ".join(ORIGINS[origin] for origin, count in counts.items() if count)


def findings(run: Run) -> list[str]:
    return [
        line for line in (sources_of(run), fuzzing_of(run), saving_of(run), spread_of(run), distance_of(run)) if line
    ]


def fuzzing_of(run: Run) -> str:
    figures = run["figures"]
    if "mutations" not in figures:
        return ""
    counts = figures["mutations"].values()
    queued = sum(each["queued"] for each in counts)
    why = "activated a new neuron, and" if figures["coverage"] else "did not. As the model hides its neurons, they all"
    return (
        f"Of {counted(sum(each['tried'] for each in counts), 'mutant')} (changed images), "
        f"{sum(each['failed'] for each in counts):,} changed the prediction. "
        f"Another {queued:,} {why} were kept to be changed further."
    )


def sources_of(run: Run) -> str:
    unlabeled = run["sources"] - run["labeled"]
    parts = []
    if unlabeled:
        parts.append(f"Sources without a label: {unlabeled:,}. Their predictions are used as labels.")
    if run.get("from_training_set"):
        parts.append("The model has learned from the training set, so these rates are not the pool's.")
    elif run["labeled"] and run["settings"]["source"] in ("auto", "pool"):
        parts.append("Labeled images go first, so these rates are not the whole pool's.")
    if run["already_wrong"]:
        parts.append(f"Chosen images that the model gets wrong unchanged: {run['already_wrong']:,}. They gave no case.")
    if "norm" in (figures := run["figures"]) and (unmeasured := figures.get("no_gradient")):
        parts.append(f"Sources with no usable gradient to follow: {unmeasured:,}. The accuracy leaves them out.")
    return " ".join(parts)


def saving_of(run: Run) -> str:
    dropped = {
        "the saved file no longer changed the prediction": run["lost_in_saving"],
        "an earlier run found them, or they were rejected": run.get("repeats", 0),
    }
    return " ".join(f"Dropped, as {reason}: {count:,}." for reason, count in dropped.items() if count)


def spread_of(run: Run) -> str:
    if (evenness := run["spread"]["evenness"]) is None:
        return ""
    name, count = next(iter(run["spread"]["predicted"].items()))
    return (
        f"The wrong predictions have an evenness of {evenness:.2f}, where 0 is all in one class and 1 is even. "
        f"The commonest is {name}, with {count / case_count(run):.0%}."
    )


def distance_of(run: Run) -> str:
    if (distance := run["distance"]) is None:
        return ""
    space = "the embeddings" if distance["space"] == "encoder" else "the model's own features"
    return (
        f"Measured by {space}, a case's median distance from the pool is {distance['median']:.2f}, and a source's "
        f"{distance['sources_median']:.2f}. {distance['beyond']:.0%} of the cases lie farther out than 95% of "
        "the sources, and so may look unnatural."
    )


def size_text(norm: str, size: float) -> str:
    if norm == "l0":
        return counted(round(size), "pixel")
    return f"{255 * size:.0f}/255" if norm == "linf" else f"L2 {size:.3g}"


def recipe_of(case: GeneratedCase) -> str:
    parameters = case["parameters"]
    if "constraint" in parameters:
        return f"{parameters['constraint']}, {counted(parameters['iterations'], 'step')}"
    if "norm" in parameters:
        size = size_text(parameters["norm"], parameters.get("epsilon", parameters["distance"]))
        return f"{METHODS[case['method']][0]}, {size}" if case["method"] else size
    return " + ".join(f"{step['name']} {step['severity']}" for step in parameters["steps"])


def others_of(case: GeneratedCase) -> list[str]:
    return [f"{name} says {predicted}" for name, predicted in case["others"].items()]


def case_line(case: GeneratedCase) -> str:
    change = ", ".join([f"{case['before']} → {case['predicted']}", *others_of(case)])
    return f"{case['id']:>5}  {case['decision']:8}  {case['source']}: {change} ({recipe_of(case)})  {case['path']}"


def figure_rows(run: Run) -> list[list[str]]:
    """A header, then the run's main figures."""
    figures = run["figures"]
    if "rates" in figures:
        rows = ([name, *(f"{rate:.0%}" for rate in rates)] for name, rates in figures["rates"].items())
        return [["Failures at severity", *map(str, figures["severities"])], *rows]
    if "mutations" in figures:
        counts = figures["mutations"].items()
        rows = ([name, f"{n['tried']:,}", f"{n['queued']:,}", f"{n['failed']:,}"] for name, n in counts)
        return [["Last change", "Tried", "Queued", "Failed"], *rows]
    if "constraints" in figures:
        return [["Constraint", "Sources that failed"], *([k, f"{v:.0%}"] for k, v in figures["constraints"].items())]
    points = list(zip(figures["epsilon"], figures["accuracy"], strict=True))
    shown = dict([*points[:: len(points) // (_CURVE_ROWS + 2) + 1], points[-1]])
    return [
        ["Change", "Accuracy"],
        *([size_text(figures["norm"], size), f"{share:.0%}"] for size, share in shown.items()),
    ]


def run_rows(runs: Sequence[Run]) -> list[list[str]]:
    rows = ([METHODS[run["method"]][0], *(f"{run[key]:,}" for key in _RUN_COUNTS)] for run in runs)
    return [["Method", *(key.capitalize() for key in _RUN_COUNTS)], *rows]
