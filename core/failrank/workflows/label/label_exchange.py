"""A project's labels in and out of files."""

import hashlib
from contextlib import suppress
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.files import atomic_write, back_up
from failrank.formats.labels.choices import NO_CHOICES, TableChoices
from failrank.formats.labels.export import Export
from failrank.formats.labels.intake import refusal
from failrank.formats.labels.reading import survey_labels
from failrank.formats.labels.table import is_superseded
from failrank.formats.labels.trees import write_folder, write_zip
from failrank.formats.labels.writing import Format, choose_format
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.records import ANSWER_OF_CODE, SKIPPED, UNANSWERED, Event, Note, outcome_of
from failrank.results import ImportPreview, Replacement
from failrank.state.partial import split_early, waiting_answers, waiting_names
from failrank.state.predictor import predictor_of
from failrank.store.catalog import item_digests
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

# Under these names, a file in the image folder neither replaces an image nor is taken for one.
_METADATA_EXTENSIONS = (".csv", ".jsonl", ".json", ".xlsx", ".parquet")


def preview_import(
    folder: ProjectFolder, log: LabelLog, path: Path, note: Note, choices: TableChoices = NO_CHOICES
) -> ImportPreview:
    """What `import_labels` would do now. It stores nothing."""
    return _plan(folder, log, path, note, choices)[0]


def import_labels(
    folder: ProjectFolder,
    log: LabelLog,
    path: Path,
    note: Note,
    previewed: str | None = None,
    dry_run: bool = False,
    choices: TableChoices = NO_CHOICES,
) -> ImportPreview:
    """Store the labels in a file or a folder, all or nothing, as one step for `undo`.

    With a preview's digest as `previewed`, it refuses to do anything but what that preview showed.
    """
    preview, changed, early = _plan(folder, log, path, note, choices)
    if preview["bad_rows"]:
        raise refusal(path, preview["bad_rows"])
    if previewed not in (None, preview["digest"]):
        raise FailrankError("was not imported, as labels have changed since the preview; look at it again", path=path)
    if not dry_run:
        log.record(changed, "imported", early=early)
    return preview


def _plan(
    folder: ProjectFolder, log: LabelLog, path: Path, note: Note, choices: TableChoices
) -> tuple[ImportPreview, dict[int, int], dict[str, int]]:
    """The preview, and the codes to store: by row, and by name for images that are not indexed yet."""
    waiting = waiting_names(folder)
    names = [*folder.names, *waiting]
    items = ItemMatcher(names, folder.image_root(), item_digests(folder), folder.set_aside())
    classes = ClassMatcher(folder.classes)
    codes, bad_rows, doubt = survey_labels(path, items, classes, note, choices, lambda: _predicted(folder))
    standing_early = waiting_answers(folder)
    standing = [*log.answers().codes.tolist(), *(standing_early.get(name, UNANSWERED) for name in waiting)]
    changed = {place: code for place, code in codes.items() if code != standing[place]}
    lost = [place for place in changed if standing[place] not in (UNANSWERED, SKIPPED)]
    annotators = {event.row: event.action.annotator for event in log.standing()} if lost else {}

    def word(code: int) -> str:
        return folder.classes[code] if code >= 0 else ANSWER_OF_CODE[code].value

    replaced = [
        Replacement(
            item=names[place], old=word(standing[place]), new=word(changed[place]), annotator=annotators.get(place)
        )
        for place in lost
    ]
    effect = (folder.identity, [(names[place], code) for place, code in changed.items()], replaced)
    preview: ImportPreview = {
        "new": len(changed) - len(lost),
        "unchanged": len(codes) - len(changed),
        "replaced": replaced,
        "bad_rows": bad_rows,
        "numbering_doubt": doubt,
        "digest": hashlib.sha256(ascii(effect).encode()).hexdigest(),
    }
    return preview, *split_early(folder, waiting, changed)


def export_labels(folder: ProjectFolder, log: LabelLog, path: Path, format: str | None, note: Note) -> int:
    """Write every answer that the format can hold, skips apart, and return how many. It may come from the name."""
    notes: list[str] = []
    try:
        chosen = choose_format(path, format)
        _check_place(folder, path, chosen)
        export = _gather(folder, log, path, notes.append)
        _write(export, chosen)
    except OSError as error:
        raise FailrankError(f"cannot be written: {cause_of(error)}", path=path) from error
    if early := len(waiting_answers(folder)):
        notes.append(
            f"Answers for images that are not indexed yet were left out: {early:,}. Export again once they are."
        )
    if not chosen.all_answers:
        classed = sum(bool(label) for _, label, *_ in export.rows)
        if others := len(export.rows) - classed:
            notes.append(f'This format cannot hold "none of these classes" or "bad image". Left out: {others:,}.')
        if absent := classed - len(export.labels):
            notes.append(f"Labels of images that are set aside were left out: {absent:,}.")
    for each in notes:
        note(each)
    return len(export.rows if chosen.all_answers else export.labels)


def labeled_image_bytes(folder: ProjectFolder, log: LabelLog) -> int:
    """The size of the images that an export would copy."""
    total = 0
    root = folder.image_root()
    for event in _answered(folder, log):
        with suppress(OSError):
            total += (root / folder.names[event.row]).stat().st_size if root and event.code >= 0 else 0
    return total


def _check_place(folder: ProjectFolder, path: Path, format: Format) -> None:
    target = path.resolve()
    database = folder.database.path
    root = folder.image_root()
    if target in (database.with_name(database.name + ending) for ending in ("", "-wal", "-shm")):
        raise FailrankError("is the project's own database", path=path)
    if (source := folder.source()) and source.is_file() and target == source.resolve():
        raise FailrankError("is the source of the project's images; choose another name", path=path)
    # The file itself may be a link that leads out of the image folder.
    places = (target, path.parent.resolve() / path.name) if path.is_symlink() else (target,)
    is_metadata = path.suffix.lower() in _METADATA_EXTENSIONS and not format.files_for(path)
    if root and not is_metadata and any(place.is_relative_to(root.resolve()) for place in places):
        raise FailrankError("is in the image folder, which takes only a file such as metadata.csv", path=path)


def _write(export: Export, format: Format) -> None:
    path = export.path
    files = format.files_for(path)
    if files and (path.suffix.lower() != ".zip" or path.is_dir()):
        write_folder(files(export), path)
        return
    with atomic_write(path) as stream:
        if files:
            write_zip(files(export), stream)
        elif format.write:
            format.write(export, stream)
        # Last, so that an export that fails leaves no copy behind.
        if path.is_file() and path.stat().st_size and not (format.name == "csv" and is_superseded(path, export)):
            export.note(f"The earlier {path} is kept as {back_up(path)}")


def _answered(folder: ProjectFolder, log: LabelLog) -> list[Event]:
    return [event for event in log.standing() if event.code != SKIPPED]


def _predicted(folder: ProjectFolder) -> list[int] | None:
    """Labels must go in and out at once, even if the cache is gone."""
    probs = predictor_of(folder).stored()
    return None if probs is None else list(probs.argmax(axis=1).tolist())


def _gather(folder: ProjectFolder, log: LabelLog, path: Path, note: Note) -> Export:
    predicted = _predicted(folder)
    events = _answered(folder, log)
    usable = folder.usable()
    names = folder.names
    digests = item_digests(folder)
    row_of = folder.row_of
    if folder.settings.images:  # Rows are in the order that the images arrived in.
        events = sorted(events, key=lambda event: names[event.row])
        row_of = dict(sorted(row_of.items()))
    return Export(
        path=path,
        classes=folder.classes,
        rows=[_exported(folder, event, predicted) for event in events],
        labels={names[event.row]: event.code for event in events if event.code >= 0 and usable[event.row]},
        digests={name: digests[row] for name, row in row_of.items()},
        root=folder.image_root(),
        note=note,
    )


def _exported(folder: ProjectFolder, event: Event, predicted: list[int] | None) -> list[str]:
    classes = folder.classes
    action = event.action
    answer = ANSWER_OF_CODE.get(event.code)
    prediction = outcome = ""
    if predicted is not None:
        prediction = classes[predicted[event.row]]
        outcome = outcome_of(event.code, predicted[event.row])
    said = ["", answer.value] if answer else [classes[event.code], "class"]
    origin = [event.source, event.selector or "", action.annotator, action.time]
    return [folder.names[event.row], *said, prediction, outcome, *origin]
