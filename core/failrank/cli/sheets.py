"""The `sheet` command."""

from argparse import Namespace
from dataclasses import asdict

from failrank.cli.commands import Result
from failrank.printable import printable_lines
from failrank.project import Project


def sheet(options: Namespace) -> Result:
    if (found := Project.open(options.project).sheet(options.n, hunt=options.hunt)) is None:
        return Result({"suggested": None, "items": [], "predicted": None}, "No image is left for such a sheet.")
    lead = "These" if found.predicted is None else f"The model says {found.predicted}; these"
    return Result(asdict(found), printable_lines([f"{lead} look like {found.suggested}:", *found.items]))
