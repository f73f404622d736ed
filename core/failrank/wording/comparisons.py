"""Comparisons of selectors in words, for the page and the command line."""

from typing import Literal

from failrank.results import AuditComparison, Comparison
from failrank.wording.common import counted

_Figure = Literal["failures", "trc", "atrc", "apfd", "tau", "confusions", "seconds"]

# A replay's figures: the title, the decimals and the meaning of each.
FIGURES: dict[_Figure, tuple[str, int, str]] = {
    "failures": ("Failures", 0, "Failures found with the labels spent"),
    "trc": (
        "TRC",
        1,
        "Test relative coverage: the failures found, in percent of the most that those labels could find",
    ),
    "atrc": ("ATRC", 1, "Average TRC, over every number of labels from one to the number of failures"),
    "apfd": ("APFD", 1, "How early the failures come when all images are ranked, where a random order gets 50"),
    "tau": ("Tau", 3, "Kendall's rank correlation between an image's score and its being a failure"),
    "confusions": ("Confusions", 0, "The number of different mistakes found, each a true class taken for another"),
    "seconds": ("Seconds", 2, "The time of one simulated run, without extra passes of the model"),
}


def comparison_of(result: Comparison) -> str:
    if result["mode"] == "picks":
        picks = counted(result["budget"], "pick")
        labels = counted(result["labels"], "label")
        return f"Each selector's next {picks}, after the project's {labels}. Scoring them would need true labels."
    if result["mode"] == "audit":
        return (
            f"Scored on {counted(result['labels'], 'audit label')}, {result['failures']:,} of them failures. Each is "
            "weighted by how many images it stands for. A selector saw only the labels given before each audit."
        )
    start = counted(result["start"], "random label") if result["start"] else "no labels"
    return (
        f"Simulated labeling of {counted(result['budget'], 'image')}, {result['batch']:,} at a time, starting from "
        f"{start}, with the truth from {result['truth'] or 'the project'}. The model is wrong on "
        f"{result['failures']:,.0f} of {result['items']:,}. Where chance plays a part, figures are means of "
        f"{counted(result['seeds'], 'seed')}."
    )


def audit_score_rows(result: AuditComparison) -> list[list[str]]:
    """A header, then the selectors, best first."""
    rows = [["Selector", "APFD", "95% interval", "Top tenth", "Against the best"]]
    for entry in sorted(result["selectors"], key=lambda entry: -entry["apfd"]):
        figures = [f"{entry['apfd']:.1f}", f"{entry['low']:.1f} to {entry['high']:.1f}", f"{entry['in_top_tenth']:.0%}"]
        rows.append([entry["selector"], *figures, entry["standing"]])
    return rows
