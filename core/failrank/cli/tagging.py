"""The `tag` command."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.errors import FailrankError
from failrank.files import user_path
from failrank.printable import printable, printable_lines
from failrank.wording.common import counted
from failrank.workspace import Workspace


def tag(options: Namespace) -> Result:
    workspace = Workspace(user_path(options.project))
    if options.tag is None:
        if options.file or options.remove or options.delete:
            raise FailrankError("name the tag, as in: failrank tag PROJECT night --file names.txt")
        counts = {name: len(rows) for name, rows in workspace.tags().items()}
        table = aligned([["Tag", "Images"], *([name, f"{count:,}"] for name, count in counts.items())])
        return Result(counts, table if counts else "No image has a tag.")
    rows = workspace.rows_named(options.items)
    if options.file is not None:
        rows += workspace.rows_listed_in(user_path(options.file))
    if options.remove or options.delete:
        if bool(rows) == options.delete:
            raise FailrankError("--remove needs items, and --delete takes the tag off all of them and needs none")
        count = workspace.untag(rows or None, options.tag)
        text = f"Took the tag {options.tag} off {counted(count, 'image')}."
        return Result({"tag": options.tag, "removed": count}, printable(text))
    if not rows:
        items = sorted(workspace.names[row] for row in workspace.tagged(options.tag))
        return Result(items, printable_lines(items))
    count = workspace.tag(rows, options.tag, options.annotator)
    had_it = f"; {len(set(rows)) - count:,} had it already" if count < len(set(rows)) else ""
    text = f"Tagged {counted(count, 'image')} as {options.tag}{had_it}."
    return Result({"tag": options.tag, "added": count}, printable(text))
