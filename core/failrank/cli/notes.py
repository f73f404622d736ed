"""The `note` command."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.errors import FailrankError
from failrank.printable import printable_lines
from failrank.project import Project


def note(options: Namespace) -> Result:
    project = Project.open(options.project, annotator=options.annotator)
    if options.item is not None:
        project.note(options.item, options.text, ask=options.ask)
    elif options.ask is not None:
        raise FailrankError('name the item, as in: failrank note PROJECT a.jpg "Lime or lemon?" --ask')
    notes = {item: each for item, each in project.notes().items() if options.item in (None, item)}
    lines = []
    for item, each in notes.items():
        lines.append(f"{item} ({each['asked_by']} asks)" if each["asked_by"] else item)
        lines += [f"  {line}" for line in each["note"].splitlines()]
    empty = "No image has a note." if options.item is None else f"{options.item} has no note."
    return Result(notes, printable_lines(lines or [empty]))
