"""A comparison of selectors as CSV tables."""

from typing import Final

from failrank.formats.text import as_csv
from failrank.results import Comparison, PicksComparison, ReplayComparison, SimulationResult

FIGURES: Final = ("failures", "trc", "atrc", "apfd", "tau", "confusions", "seconds", "runs")
_AUDIT_FIGURES: Final = ("apfd", "low", "high", "in_top_tenth", "standing")
_PICK_COLUMNS: Final = ("item", "score", "predicted")
_MEASURES: Final = ("accuracy", "loss")
_BAND: Final = ("mean", "low", "high")


def main_table(result: Comparison) -> bytes:
    """Each selector's figures where it was scored, and otherwise its picks."""
    if result["mode"] == "replay":
        figures = ([entry["selector"], *(entry[name] for name in FIGURES)] for entry in result["selectors"])
        return as_csv(("selector", *FIGURES), figures)
    if result["mode"] == "audit":
        scores = ([entry["selector"], *(entry[name] for name in _AUDIT_FIGURES)] for entry in result["selectors"])
        return as_csv(("selector", *_AUDIT_FIGURES), scores)
    rows = (
        [entry["selector"], place, *(pick[name] for name in _PICK_COLUMNS)]
        for entry in result["selectors"]
        for place, pick in enumerate(entry["picks"], start=1)
    )
    return as_csv(("selector", "place", *_PICK_COLUMNS), rows)


def curves_table(result: ReplayComparison) -> bytes:
    rows = (
        [entry["selector"], labels, *found]
        for entry in result["selectors"]
        for labels, found in enumerate(zip(*(entry["curve"][key] for key in _BAND), strict=True), 1)
    )
    return as_csv(("selector", "labels", "failures", "lowest", "highest"), rows)


def overlap_table(result: PicksComparison) -> bytes:
    names = [entry["selector"] for entry in result["selectors"]]
    return as_csv(("selector", *names), ([e["selector"], *e["overlap"].values()] for e in result["selectors"]))


def learning_table(result: SimulationResult) -> bytes:
    """Simulated rounds, from round zero."""
    rows = (
        [entry["selector"], turn, turn * result["labels"], *(entry[of][key][turn] for of in _MEASURES for key in _BAND)]
        for entry in result["selectors"]
        for turn in range(result["rounds"] + 1)
    )
    return as_csv(("selector", "round", "labels", *(f"{of}_{key}" for of in _MEASURES for key in _BAND)), rows)
