"""The facade's classes, and changes to them."""

from collections.abc import Sequence

from failrank.project_parts.base import ProjectBase
from failrank.records import (
    log_note,
)
from failrank.results import (
    ClassChangeRecord,
    ClassInfo,
)


class ClassesPart(ProjectBase):
    @property
    def classes(self) -> list[str]:
        """The class names, in the model's order, and then those that were added."""
        return list(self._workspace.refresh().classes)

    def add_class(self, name: str, *, description: str | None = None, key: str | None = None) -> None:
        """Add a class, as one step for `undo`. One that was removed under this name comes back with its labels.

        Args:
            name: Its name, which must differ from every other class's by more than case and separators.
            description: What labelers see beside the name.
            key: The letter or digit that chooses the class on the Label page.
        """
        self._workspace.add_class(name, self._annotator, description, key)
        if note := self._workspace.unsorted_note():
            log_note(note)
        self._note_promise()

    def rename_class(self, old: str, new: str) -> None:
        """Rename a class, as one step for `undo`. Its labels follow, and files may go on using the old name.

        Args:
            old: Its name.
            new: A name that no other class has.
        """
        self._workspace.rename_class(old, new, self._annotator)
        self._note_promise()

    def merge_classes(self, classes: Sequence[str], into: str) -> None:
        """Merge classes, as one step for `undo`. The result has their labels, and the sum of their probabilities.

        Args:
            classes: Their names.
            into: A new name, one of theirs, or that of another class, which then takes them in.
        """
        self._workspace.merge_classes(classes, into, self._annotator)
        self._note_promise()

    def remove_class(self, name: str, *, dry_run: bool = False) -> int:
        """Remove a class, as one step for `undo`. Its labels read as `Answer.NONE_OF_THESE` until it is added again.

        Args:
            name: Its name.
            dry_run: Only count its labels.

        Returns:
            How many labels it had.
        """
        count = self._workspace.remove_class(name, self._annotator, dry_run)
        if not dry_run:
            self._note_promise()
        return count

    def describe_class(self, name: str, description: str | None = None, *, key: str | None = None) -> None:
        """Set a class's description or key, as one step for `undo`. None leaves either as it is, and "" clears it.

        Args:
            name: Its name.
            description: What labelers see beside the name.
            key: The letter or digit that chooses the class on the Label page.
        """
        self._workspace.describe_class(name, description, key, self._annotator)

    def class_table(self) -> list[ClassInfo]:
        """Describe the classes.

        Returns:
            Each one's `name`, count of `labels`, `description`, `key` and `former_names`.
        """
        return self._workspace.class_table()

    def class_changes(self) -> list[ClassChangeRecord]:
        """List the changes of classes.

        Returns:
            Each `change` in words, newest first, with its `annotator`, its `time` and whether it was `undone`.
        """
        return self._workspace.class_history()

    def undo_class_change(self) -> ClassChangeRecord | None:
        """Take back the latest change of classes, whoever made it, with any labels that were stored in the same step.

        Returns:
            That change, or None if there is none left.
        """
        if latest := next((each for each in self.class_changes() if not each["undone"]), None):
            self._workspace.undo_class_change(latest["token"], self._annotator)
            self._note_promise()
        return latest and {**latest, "undone": True}
