"""The `table` and `arrays` commands, and `--where`."""

from argparse import Namespace
from codecs import BOM_UTF8

import numpy as np

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.errors import FailrankError
from failrank.files import atomic_write, back_up, user_path
from failrank.printable import printable_lines
from failrank.project import Project
from failrank.records import counted, log_note
from failrank.workflows.explore.table import table_as_csv
from failrank.workspace import Workspace

_ROWS_SHOWN = 20


def arrays(options: Namespace) -> Result:
    files = {kind: user_path(given) for kind in ("probs", "embeddings") if (given := getattr(options, kind))}
    if not files or len({file.resolve() for file in files.values()}) < len(files):
        raise FailrankError("give --probs FILE, --embeddings FILE, or both with two files")
    project = Project.open(options.project)
    for file in files.values():
        if file.suffix != ".npy":
            raise FailrankError("the name must end in .npy", path=file)
        if file.exists():  # It may be what the project was made from, or the project's own.
            raise FailrankError("is there already; choose another name, or delete it", path=file)
    found = {
        kind: project.probabilities(options.version) if kind == "probs" else project.embeddings() for kind in files
    }
    for kind, array in found.items():
        with atomic_write(files[kind]) as stream:
            np.save(stream, array)
    lines = [f"Wrote {len(array):,} x {array.shape[1]:,} values to {files[kind]}." for kind, array in found.items()]
    lines.append("The rows are in the order of `failrank table`, and probabilities in that of `failrank classes`.")
    value = {kind: getattr(options, kind) for kind in ("probs", "embeddings")}
    return Result(value | {"items": project.items, "classes": project.classes}, printable_lines(lines))


def table(options: Namespace) -> Result:
    out = user_path(options.csv) if options.csv else None
    if out and out.suffix.lower() != ".csv":
        raise FailrankError("the name must end in .csv", path=out)
    workspace = Workspace(user_path(options.project))
    rows = workspace.rows_where(options.where)
    count = len(rows)
    if not (count or out):
        return Result([], "No item matches.")
    frame = workspace.table(rows if out or options.json else rows[:_ROWS_SHOWN])
    if out:
        if out.is_file() and not out.read_bytes().removeprefix(BOM_UTF8).startswith(b"item,label,answer,labeler,"):
            log_note(f"{out} held something else, so it is kept as {back_up(out)}")
        with atomic_write(out) as stream:
            stream.write(table_as_csv(frame))
    frame = frame.reset_index() if options.json else frame.head(_ROWS_SHOWN).reset_index().dropna(axis=1, how="all")
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if out:
        return Result(records, f"Wrote {counted(count, 'row')} to {out}.")
    header = list(frame.columns)
    text = aligned([header, *([_cell(value) for value in row.values()] for row in records[:_ROWS_SHOWN])])
    more = f"\n\nThese are {_ROWS_SHOWN} of {count:,} rows. --csv or --json gives them all."
    return Result(records, text + more if count > _ROWS_SHOWN else text)


def _cell(value: str | float | list[str] | None) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.3f}" if isinstance(value, float) else value or ""
