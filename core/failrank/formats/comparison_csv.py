"""A comparison of selectors as CSV tables."""

from collections.abc import Mapping
from typing import Any

from failrank.formats.text import as_csv

FIGURES = ("failures", "trc", "atrc", "apfd", "tau", "confusions", "seconds", "runs")
_AUDIT_FIGURES = ("apfd", "low", "high", "in_top_tenth", "standing")
_PICK_COLUMNS = ("item", "score", "predicted")


def main_table(result: Mapping[str, Any]) -> bytes:
    """Each selector's figures where it was scored, and otherwise its picks."""
    if result["mode"] != "picks":
        columns = ("selector", *(FIGURES if result["mode"] == "replay" else _AUDIT_FIGURES))
        return as_csv(columns, ([entry[name] for name in columns] for entry in result["selectors"]))
    rows = (
        [entry["selector"], place, *(pick[name] for name in _PICK_COLUMNS)]
        for entry in result["selectors"]
        for place, pick in enumerate(entry["picks"], start=1)
    )
    return as_csv(("selector", "place", *_PICK_COLUMNS), rows)


def curves_table(result: Mapping[str, Any]) -> bytes:
    rows = (
        [entry["selector"], labels, *found]
        for entry in result["selectors"]
        for labels, found in enumerate(zip(*(entry["curve"][key] for key in ("mean", "low", "high")), strict=True), 1)
    )
    return as_csv(("selector", "labels", "failures", "lowest", "highest"), rows)


def overlap_table(result: Mapping[str, Any]) -> bytes:
    names = [entry["selector"] for entry in result["selectors"]]
    return as_csv(("selector", *names), ([e["selector"], *e["overlap"].values()] for e in result["selectors"]))


def learning_table(result: Mapping[str, Any]) -> bytes:
    """Simulated rounds, from round zero."""
    figures = [(measure, key) for measure in ("accuracy", "loss") for key in ("mean", "low", "high")]
    rows = (
        [entry["selector"], turn, turn * result["labels"], *(entry[measure][key][turn] for measure, key in figures)]
        for entry in result["selectors"]
        for turn in range(result["rounds"] + 1)
    )
    return as_csv(("selector", "round", "labels", *(f"{measure}_{key}" for measure, key in figures)), rows)
