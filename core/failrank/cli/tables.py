"""Tables as text."""

from collections.abc import Mapping, Sequence

from failrank.printable import printable, printable_lines
from failrank.results import Comparison, ReplayScore
from failrank.wording.comparisons import FIGURES, audit_score_rows, comparison_of


def comparison_text(result: Comparison) -> str:
    if result["mode"] == "replay":
        header = ["Selector", *(title for title, _, _ in FIGURES.values())]
        best_first = sorted(result["selectors"], key=lambda entry: -entry["failures"])
        table = aligned([header, *([entry["selector"], *_figures(entry)] for entry in best_first)])
        return "\n\n".join([comparison_of(result), table, *result["notes"]])
    if result["mode"] == "audit":
        return "\n\n".join([comparison_of(result), aligned(audit_score_rows(result)), *result["notes"]])
    entries = result["selectors"]
    header = ["Picks in common", *(entry["selector"] for entry in entries)]
    table = aligned([header, *([entry["selector"], *map(str, entry["overlap"].values())] for entry in entries)])
    hint = "--csv or --json lists the picks, and --audit or --truth FILE scores the selectors."
    return "\n\n".join([comparison_of(result), table, *result["notes"], hint])


def _figures(entry: ReplayScore) -> list[str]:
    return ["-" if entry[key] is None else f"{entry[key]:.{decimals}f}" for key, (_, decimals, _) in FIGURES.items()]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def facts_text(facts: Mapping[str, str]) -> str:
    return printable_lines(f"{name:15} {value}" for name, value in facts.items())
