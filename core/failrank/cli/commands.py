"""What each command does, and how its result reads."""

import shlex
from argparse import Namespace
from codecs import BOM_UTF8
from dataclasses import asdict, dataclass
from typing import Any

from failrank.cli.tables import aligned, comparison_text, facts_text
from failrank.errors import FailrankError
from failrank.files import atomic_write, back_up, user_path
from failrank.formats.comparison_csv import main_table
from failrank.formats.labels import import_words
from failrank.formats.labels.choices import TableChoices
from failrank.jobs import tasks
from failrank.jobs.task import NoRequest
from failrank.jobs.terminal import run_in_place
from failrank.printable import printable, printable_lines
from failrank.project import Project
from failrank.ranking.registry import SELECTORS
from failrank.results import IndexingStatus, Status
from failrank.ui.shell.server import check_base_path, choose_port, run_server, set_sign_in
from failrank.wording.common import counted
from failrank.wording.exports import export_rows
from failrank.wording.project import context_of, first_classes, indexing_of, model_of, sync_of
from failrank.wording.team import agreement_rows, labeler_rows
from failrank.workspace import Workspace

_SET_ASIDE_SHOWN = 10
_CLASSES_SHOWN = 5


@dataclass(frozen=True)
class Result:
    value: object  # for --json
    text: str
    exit_code: int = 0


def demo(options: Namespace) -> None:
    port = _port(options)
    run_in_place(tasks.DEMO, NoRequest(), user_path(options.project))
    run_server(Project.open(options.project).path, options.host, port, not options.no_browser, options.base_path)


def serve(options: Namespace) -> None:
    workspace = Workspace(user_path(options.project)) if options.project else None
    port = _port(options)
    if workspace:
        workspace.resume_indexing_if_cut_off()
    path = workspace.path if workspace else None
    del workspace  # The app opens its own, and this one would hold a large pool's names for as long as it runs.
    run_server(path, options.host, port, not options.no_browser, options.base_path)


def _port(options: Namespace) -> int:
    set_sign_in(user_path(options.password_file) if options.password_file else None, options.allow, options.project)
    check_base_path(options.base_path)
    return choose_port(options.host, options.port)


def team(options: Namespace) -> Result:
    summary = Project.open(options.project).team(overlap=options.overlap)
    parts = [f"{summary['overlap']:.0%} of the images get a second opinion.", aligned(labeler_rows(summary))]
    if summary["agreement"]:
        conflicts = f"Conflicts to settle, under Team on the Label page: {len(summary['conflicts']):,}"
        parts += [aligned(agreement_rows(summary)), conflicts]
    return Result(summary, "\n\n".join(parts))


def model_description(options: Namespace) -> dict[str, Any]:
    numbers = {name: " ".join(parts) for name in ("mean", "std") if (parts := getattr(options, name))}
    return {name: getattr(options, name) for name in ("weights", "size", "crop", "bgr", "scale", "outputs")} | numbers


def init(options: Namespace) -> Result:
    given = (
        "images",
        "model",
        "probs",
        "embeddings",
        "classes",
        "train",
        "holdout",
        "labels",
        "truth",
        "item_column",
        "label_column",
        "count_from",
        "metadata",
        "encoder",
        "encoder_size",
        "pixel_range",
        "background",
        "ray",
    )
    arguments = {name: getattr(options, name) for name in given} | model_description(options)
    summary = Project.create(options.project, **arguments).status()
    step = f"Start labeling with: failrank serve {shlex.quote(options.project)}"
    return Result(summary, f"{_summary_text(summary, options.project)}\n\n{step}")


def index(options: Namespace) -> Result:
    if options.stop and (options.ray or options.device):
        raise FailrankError("--stop takes neither --ray nor --device; give them when indexing goes on")
    project = Project.open(options.project)
    left = project.pause_indexing() if options.stop else project.index(background=options.background, ray=options.ray)
    items = left["ready"] if left else len(project.items)
    text = _indexing_text(left, options.project) if left else f"Indexing is complete: {counted(items, 'image')}."
    return Result({"items": items, "indexing": left}, text)


def _indexing_text(indexing: IndexingStatus, project: str) -> str:
    step, flag = ("Pause it", "--stop") if indexing["state"] == "running" else ("Go on", "--background")
    cause = f"\n{printable(indexing['error'])}" if indexing["error"] else ""
    return f"{indexing_of(indexing)}{cause}\n{step} with: failrank index {shlex.quote(project)} {flag}"


def status(options: Namespace) -> Result:
    summary = Project.open(options.project).status()
    remarks = printable_lines(
        [*summary["notes"], *summary["warnings"], *summary["offers"], *_set_aside_lines(summary["set_aside"])]
    )
    return Result(summary, f"{_summary_text(summary, options.project)}\n\n{remarks}".strip())


def sync(options: Namespace) -> Result:
    changes = Project.open(options.project).sync(
        options.images, probs=options.probs, embeddings=options.embeddings, ray=options.ray
    )
    return Result(
        changes, printable_lines([sync_of(changes), *changes["notes"], *_set_aside_lines(changes["set_aside"])])
    )


def embed(options: Namespace) -> Result:
    summary = Project.open(options.project).embed(options.encoder, encoder_size=options.encoder_size, ray=options.ray)
    return Result(
        summary, printable_lines([f"Look-alike images are now found with {context_of(summary)}.", *summary["notes"]])
    )


def _set_aside_lines(reasons: dict[str, str]) -> list[str]:
    lines = [f"Set aside {name}: {reason}" for name, reason in reasons.items()]
    if len(lines) > _SET_ASIDE_SHOWN:
        lines[_SET_ASIDE_SHOWN:] = [f"Set aside {len(lines) - _SET_ASIDE_SHOWN} more; --json lists them all."]
    return lines


def queue(options: Namespace) -> Result:
    workspace = Workspace(user_path(options.project))
    project = Project(workspace)
    among = [workspace.names[row] for row in workspace.rows_where(options.where)] if options.where else None
    settings = {"seed": options.seed, "k": options.k, "passes": options.passes}
    entries = project.queue(options.n, options.selector, **settings, among=among)
    header = ("score", "predicted" if project.has_predictions else "suggested", "item")
    rows = [header, *((f"{e.score:.4f}", printable(e.predicted or "-"), e.item) for e in entries)]
    width = max(len(predicted) for _, predicted, _ in rows)
    text = printable_lines(f"{score:>6}  {predicted:{width}}  {item}" for score, predicted, item in rows)
    return Result([asdict(entry) for entry in entries], text if entries else "The queue is empty.")


def selectors(options: Namespace) -> Result:
    obstacles = Project.open(options.project).selectors()
    lines = (f"{name:17} {f'Off: {why}' if why else SELECTORS[name].summary}" for name, why in obstacles.items())
    return Result(obstacles, printable_lines(lines))


def compare(options: Namespace) -> Result:
    project = Project.open(options.project)
    out = user_path(options.csv) if options.csv else None
    if out and out.suffix.lower() != ".csv":
        raise FailrankError("the name must end in .csv", path=out)
    if out and options.truth and out.resolve() == user_path(options.truth).resolve():
        raise FailrankError("is the truth itself; choose another name for --csv", path=out)
    given = ("truth", "audit", "budget", "batch", "seeds", "start", "seed", "k", "passes")
    result = project.compare(options.selectors, **{name: getattr(options, name) for name in given})
    if out:
        if out.is_file() and not out.read_bytes().removeprefix(BOM_UTF8).startswith(b"selector,"):
            print(printable(f"{out} was not a comparison, so it is kept as {back_up(out)}"))
        with atomic_write(out) as stream:
            stream.write(main_table(result))
    return Result(result, comparison_text(result))


def import_labels(options: Namespace) -> Result:
    workspace = Workspace(user_path(options.project))
    file = user_path(options.file)
    choices = TableChoices(options.item_column, options.label_column, options.count_from, options.add_classes)
    if options.dry_run:
        preview = workspace.preview_import(file, choices=choices)
        for row in preview["bad_rows"]:
            print(printable(f"{import_words.place_of(row)}: {row['cause']}"))
        if preview["bad_rows"]:
            advice = import_words.HOW_TO_ADD if preview["new_classes"] and not options.add_classes else ""
            raise FailrankError(f"has {counted(len(preview['bad_rows']), 'bad row')}{advice}", path=file)
    else:
        preview = workspace.import_labels(file, options.annotator, choices=choices)
    count = import_words.change_count(preview)
    value = {
        "imported": count,
        "new": preview["new"],
        "unchanged": preview["unchanged"],
        "replaced": len(preview["replaced"]),
        "replaced_by_annotator": import_words.replaced_by_annotator(preview),
        "added_classes": preview["new_classes"],
        **({"annotated": preview["annotated"]} if preview["annotated"] else {}),
        "dry_run": options.dry_run,
    }
    verb = "Would import" if options.dry_run else "Imported"
    lines = [f"{verb} {counted(count, 'new or changed label')} from {options.file}: {import_words.counts_of(preview)}"]
    if preview["new_classes"]:
        lines.append(import_words.new_classes_note(preview["new_classes"], "Would add" if options.dry_run else "Added"))
    if preview["replaced"]:
        lines.append(import_words.replacement_note(preview, options.dry_run))
    return Result(value, printable_lines(lines))


def export_labels(options: Namespace) -> Result:
    workspace = Workspace(user_path(options.project))
    out = user_path(options.out)
    by_machine = workspace.machine_labels() >= 0
    chosen = workspace.rows_where(options.where) if options.where else None
    if chosen is not None:
        if len(chosen) == 0:
            raise FailrankError("no item matches --where, so nothing was written", path=workspace.path)
        by_machine &= workspace.mask_of(chosen.tolist())
    if options.for_training:
        written = workspace.export_for_training(out, options.format, options.annotator, options.auto_labels, chosen)
        machine = int(by_machine[written.rows].sum())
        value = {"exported": len(written.rows), "path": options.out, "withheld": written.withheld}
        text = f"Exported {counted(len(written.rows), 'label')} for training to {options.out}"
        text += f", and withheld {written.withheld:,}"
    else:
        rows = workspace.export_labels(out, options.format, auto_labels=options.auto_labels, rows=chosen)
        machine = int(by_machine[rows].sum())
        value = {"exported": len(rows), "path": options.out}
        text = f"Exported {counted(len(rows), 'answer')} to {options.out}"
        if chosen is not None and len(chosen) > len(rows):
            text += f"\n{counted(len(chosen), 'item')} matched. `failrank table --csv` writes unlabeled ones too."
    if options.auto_labels:
        return Result(value | {"machine_labels": machine}, f"{text}\nMarked as the machine's: {machine:,}")
    if by_machine.any():
        text += f"\nLeft out: {counted(int(by_machine.sum()), 'machine label')}. --auto-labels adds them, marked."
    return Result(value, text)


def exports(options: Namespace) -> Result:
    listed = Project.open(options.project).training_exports()
    return Result(listed, aligned(export_rows(listed)) if listed else "Nothing has been exported for training.")


def _summary_text(summary: Status, project: str) -> str:
    lines = {
        "Project": summary["path"],
        "Images": summary["source"] or "none",
        "Model": f"{model_of(summary)}, {len(summary['classes']):,} classes",
        "Classes": first_classes(summary["classes"], _CLASSES_SHOWN) or "none yet: add them while you label",
        "Embeddings": context_of(summary),
        "Items": f"{summary['items']:,}, with {len(summary['set_aside']):,} set aside",
        "Labeled": f"{summary['labeled']:,}",
        "Other answers": f"{summary['none_of_these']:,} none of these classes, {summary['bad_images']:,} bad image",
        "Failures found": f"{summary['failures']:,}",
        "Unlabeled": f"{summary['unlabeled']:,}, of which {summary['skipped']:,} skipped",
    }
    if promise := summary["promise"]:
        lines["Machine labels"] = f"{summary['machine_labels']:,} of the unlabeled"
        lines["Promise"] = promise["text"]
    if not summary["has_predictions"]:
        lines["Model"] = model_of(summary)
        del lines["Failures found"]
    indexing = f"\n\n{_indexing_text(summary['indexing'], project)}" if summary["indexing"] else ""
    return facts_text(lines) + indexing
