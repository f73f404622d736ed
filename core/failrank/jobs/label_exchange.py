"""A project's labels in and out of files."""

import logging
from pathlib import Path

from failrank.errors import FailrankError
from failrank.files import atomic_write, back_up
from failrank.formats.labels.reading import read_labels
from failrank.formats.labels.table import is_export, labels_as_csv
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.records import ANSWER_OF_CODE, SKIPPED, Event, outcome_of
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

FORMATS = ("csv",)


def import_labels(folder: ProjectFolder, log: LabelLog, path: Path) -> int:
    """Store a CSV file's labels, all or nothing, as one step for `undo`. Returns how many changed."""
    items = ItemMatcher(folder.names, folder.image_root())
    codes = read_labels(path, items, ClassMatcher(folder.classes))
    standing = log.answers().codes
    changed = {row: code for row, code in codes.items() if code != standing[row]}
    log.record(changed, "imported")
    return len(changed)


def export_labels(folder: ProjectFolder, log: LabelLog, path: Path, format: str | None = None) -> int:
    """Write every answer but skips, and return how many. The format, "csv", may come from the extension."""
    chosen = (format or path.suffix.removeprefix(".") or "csv").lower()
    if chosen not in FORMATS:
        raise FailrankError(f"{path}: cannot export as {chosen!r}; the format is csv")
    if path.resolve() == folder.database.path:
        raise FailrankError(f"{path}: is the project's own database")
    # The labels must come out at once, even if the cache is gone.
    version = folder.versions.current()
    probs = (folder.versions.arrays(version) if version else folder.home_of("probs")).get("probs")
    predicted = None if probs is None else probs.argmax(axis=1).tolist()
    events = [event for event in log.standing() if event.code != SKIPPED]
    if path.is_file() and path.stat().st_size and not is_export(path):
        logging.getLogger("failrank").warning("%s was not an export, so it is kept as %s", path, back_up(path))
    with atomic_write(path) as stream:
        stream.write(labels_as_csv(_exported(folder, event, predicted) for event in events))
    return len(events)


def _exported(folder: ProjectFolder, event: Event, predicted: list[int] | None) -> list[str]:
    classes, action = folder.classes, event.action
    answer = ANSWER_OF_CODE.get(event.code)
    prediction = outcome = ""
    if predicted is not None:
        prediction = classes[predicted[event.row]]
        outcome = outcome_of(event.code, predicted[event.row])
    said = ["", answer.value] if answer else [classes[event.code], "class"]
    origin = [event.source, event.selector or "", action.annotator, action.time]
    return [folder.names[event.row], *said, prediction, outcome, *origin]
