"""The facade's queue, labels, tags and notes."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from failrank.errors import FailrankError
from failrank.files import PathLike, user_path
from failrank.formats.labels.choices import TableChoices
from failrank.formats.labels.import_words import change_count, new_classes_note, replacement_note
from failrank.project_parts.base import ProjectBase
from failrank.ranking.registry import PROJECT_DEFAULT, SELECTORS
from failrank.ranking.selector import Options
from failrank.records import (
    ANSWER_OF_CODE,
    AnnotationEdit,
    Answer,
    QueueEntry,
    check_whole,
    log_note,
)
from failrank.results import (
    ImageNote,
    TeamSummary,
    TrainingExport,
)
from failrank.state.partial import waiting_among


class LabelingPart(ProjectBase):
    def queue(
        self,
        n: int,
        selector: str = PROJECT_DEFAULT,
        *,
        seed: int = Options.seed,
        k: int = Options.k,
        passes: int = Options.passes,
        among: Iterable[str] | None = None,
    ) -> list[QueueEntry]:
        """List the unlabeled items to label next. The ranking takes every stored label into account.

        Args:
            n: The most items to return.
            selector: The ranking method, by one of the names that `selectors` gives.
                While no model is in use, the default is "teach".
            seed: The random seed of the selectors that use chance.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.
            among: Offer only these items, such as the index of a part of `table()`.

        Returns:
            The items that most deserve a label, best first. Skipped items come last.
        """
        check_whole("n", n, 0)
        workspace = self._workspace.refresh()
        selector = workspace.default_selector if selector is PROJECT_DEFAULT else selector
        allowed = None if among is None else workspace.mask_of(workspace.rows_named(among))
        ranking = workspace.rank(int(n), selector, Options(seed, k, passes), allowed)
        self._offered_by |= dict.fromkeys(ranking.rows.tolist(), selector)
        guesses = workspace.guesses(ranking.rows)
        return [
            QueueEntry(workspace.names[row], float(priority), workspace.classes[code] if code >= 0 else "")
            for row, priority, code in zip(ranking.rows, ranking.priorities, guesses, strict=True)
        ]

    def selectors(self) -> dict[str, str | None]:
        """List the selectors.

        Returns:
            Every selector's name, with None if this project can use it, or else the reason that it cannot.
        """
        workspace = self._workspace.refresh()
        obstacles = {name: workspace.selector_obstacle(name, Options()) for name in SELECTORS}
        return {name: str(obstacle) if obstacle else None for name, obstacle in obstacles.items()}

    def near_duplicates(self, item: str) -> list[str]:
        """Find an item's near-duplicates.

        Args:
            item: Its name.

        Returns:
            The other items that look almost the same, and have the same prediction.
        """
        return [self._workspace.names[row] for row in self._workspace.refresh().near_duplicates(self._row(item))]

    def label(self, labels: Mapping[str, str | Answer | None]) -> None:
        """Store answers in one transaction, which is on disk when this returns.

        Args:
            labels: For each item a class name, an `Answer`, or None to remove its label.
        """
        codes = self._codes(labels)
        early = {item: codes.pop(item) for item in waiting_among(self._workspace.folder, codes)}
        by_row = {self._row(item): code for item, code in codes.items()}
        suggested = {row: self._on_sheets.pop(row) for row in by_row if row in self._on_sheets}
        accepted = {row for row, name in suggested.items() if labels.get(self._workspace.names[row]) == name}
        self._log.record(by_row, "hunted", self._offered_by, early, from_sheet=accepted)
        self._workspace.record_pictures(by_row)

    def review(self, labels: Mapping[str, str | Answer | None]) -> None:
        """Store labels that you have checked again. Changed or not, they are no longer doubtful or in conflict.

        Args:
            labels: An answer for each item, as for `label`.
        """
        if by_row := {self._row(item): code for item, code in self._codes(labels).items()}:
            self._workspace.review(by_row, self._annotator)

    def undo(self) -> list[str]:
        """Take back your latest `label` call, key press, import or change of classes.

        Returns:
            Its items. There are none for a change of classes, or if nothing is left to undo.

        Raises:
            FailrankError: Later work rests on your change of classes. It stays, and the next call goes past it.
        """
        classes = self._workspace.refresh().folder.class_list.mark
        items = self._log.undo_by_name()
        if self._workspace.refresh().folder.class_list.mark != classes:
            self._note_promise()
        return items

    def labels(self) -> dict[str, str]:
        """List the labels.

        Returns:
            The class of every item that has one.
        """
        return {item: answer for item, answer in self.answers().items() if isinstance(answer, str)}

    def answers(self) -> dict[str, str | Answer]:
        """List the labels, and the answers that are not a class.

        Returns:
            The class name or the `Answer` of every item that has either.
        """
        codes = self._workspace.answers_by_name()
        return {item: ANSWER_OF_CODE.get(code) or self._workspace.classes[code] for item, code in codes.items()}

    def tag(self, items: Sequence[str] | str, tag: str) -> int:
        """Put a tag on items, all or nothing. A tag is not a label. It follows an image that is renamed.

        Args:
            items: Their names.
            tag: Any short text, such as "night".

        Returns:
            How many did not have it yet.
        """
        return self._workspace.tag(self._workspace.rows_named(items), tag, self._annotator)

    def untag(self, items: Sequence[str] | str | None, tag: str) -> int:
        """Take a tag off items.

        Args:
            items: Their names, or None for all.
            tag: The tag.

        Returns:
            How many had it.
        """
        return self._workspace.untag(None if items is None else self._workspace.rows_named(items), tag)

    def tags(self) -> dict[str, list[str]]:
        """List the tags.

        Returns:
            The items of each.
        """
        return {tag: sorted(self._workspace.names[row] for row in rows) for tag, rows in self._workspace.tags().items()}

    def note(self, item: str, text: str | None = None, *, ask: bool | None = None) -> None:
        """Write an item's note, or ask your colleagues about it. Both follow an image that is renamed.

        Args:
            item: Its name.
            text: The new note. None leaves it as it is, and "" removes it.
            ask: True puts the item at the front of your colleagues' queues, and False dismisses that question.
        """
        rows = self._workspace.rows_named([item])
        if text is not None or ask is not None:
            self._workspace.annotate(
                rows, AnnotationEdit(note=text, ask=None if ask is None else bool(ask)), self._annotator
            )

    def notes(self) -> dict[str, ImageNote]:
        """List the notes and the open questions.

        Returns:
            For each item that has either, its `note`, and `asked_by`, which is None without a question.
        """
        return {
            self._workspace.names[row]: {"note": each.note, "asked_by": each.asked_by or None}
            for row, each in self._workspace.annotations().items()
            if each.note or each.asked_by
        }

    def team(self, *, overlap: float | None = None) -> TeamSummary:
        """Say who has labeled what, and how well they agree.

        Args:
            overlap: Set the share of images, from 0 to 1, that a second labeler is given too.

        Returns:
            The `labelers`, their `agreement`, and the `conflicts` that are not settled.
        """
        workspace = self._workspace.refresh()
        if overlap is not None:
            if not isinstance(overlap, int | float) or not 0 <= overlap <= 1:
                raise FailrankError(f"overlap: must be a share from 0 to 1, not {overlap!r}")
            workspace.set_overlap(float(overlap))
        return workspace.team()

    def import_labels(
        self,
        file: PathLike,
        *,
        dry_run: bool = False,
        item_column: str | int | None = None,
        label_column: str | int | None = None,
        count_from: int | None = None,
        add_classes: bool = False,
    ) -> int:
        """Store a file's labels, all or nothing, as one step for `undo`.

        If it replaces labels, a warning on the `failrank` logger says how many, and whose.

        Args:
            file: A table, class folders, or another tool's export.
            dry_run: Check, count and warn, but store nothing.
            item_column: The table's column of items, by its header or by its number from 1.
            label_column: Its column of labels, given in the same way.
            count_from: The number of the first class, 0 or 1, where the file gives classes by number.
            add_classes: Add the classes that the file names and the project lacks, in the same step.

        Returns:
            How many labels were new or changed.
        """
        choices = TableChoices(item_column, label_column, count_from, add_classes)
        preview = self._workspace.import_labels(user_path(file), self._annotator, dry_run=dry_run, choices=choices)
        if preview["new_classes"]:
            log_note(
                new_classes_note(preview["new_classes"], "The import would add" if dry_run else "The import added")
            )
        if preview["replaced"]:
            log_note(replacement_note(preview, dry_run))
        return change_count(preview)

    def export_labels(
        self,
        file: PathLike,
        format: str | None = None,
        *,
        for_training: bool = False,
        auto_labels: bool = False,
        among: Iterable[str] | None = None,
    ) -> int:
        """Write the answers to a file or a folder.

        Args:
            file: Where to write them.
            format: One that `failrank export --help` lists. By default it follows from the file's name.
            for_training: Write only class labels, leave out the images that models are measured on, and record
                what was exported.
            auto_labels: Add the labels that `finish` had the machine give, marked as such.
            among: Write only the answers for these items, such as the index of a part of `table()`.

        Returns:
            How many were written.
        """
        workspace = self._workspace
        rows = None if among is None else np.array(workspace.rows_named(among), dtype=np.int64)
        if for_training:
            return len(workspace.export_for_training(user_path(file), format, self._annotator, auto_labels, rows).rows)
        return len(workspace.export_labels(user_path(file), format, auto_labels=auto_labels, rows=rows))

    def training_exports(self) -> list[TrainingExport]:
        """List the exports for training.

        Returns:
            Each one's `file`, `annotator` and `time`, and how many `images` it held and `withheld`, oldest first.
        """
        return self._workspace.training_exports()
