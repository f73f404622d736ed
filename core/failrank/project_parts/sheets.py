"""The facade's sheets."""

from collections.abc import Sequence

import numpy as np

from failrank.errors import FailrankError
from failrank.project_parts.base import ProjectBase
from failrank.records import MAX_SHEET_SIZE, SHEET, SHEET_SIZE, Sheet, check_whole
from failrank.state.sheets import can_tell_classes_apart, rows_for_sheets


class SheetsPart(ProjectBase):
    def sheet(self, n: int = SHEET_SIZE, *, hunt: bool = False, among: Sequence[str] | None = None) -> Sheet | None:
        """Choose unlabeled items that very likely have one class. It stores nothing: answer them with `label`.

        Args:
            n: The most items, up to 1,000. There are fewer where more would likely be wrong.
            hunt: Take only likely failures: items that look like one class, while the model predicts another.
            among: Take only these items.

        Returns:
            The sheet, or None if no item is left for one. It never has skipped items, or those of a random sample.

        Raises:
            FailrankError: There is no model, and `hunt` is set or fewer than two classes have a label.
        """
        check_whole("n", n, 1, MAX_SHEET_SIZE)
        workspace = self._workspace.refresh()
        answers = workspace.answers()
        wanted = rows_for_sheets(workspace.folder, answers)
        if among is not None:
            wanted &= np.isin(np.arange(len(wanted)), workspace.rows_named(among))
        if hunt and not workspace.has_predictions:
            raise FailrankError("has no model, so there are no failures to find", path=workspace.path)
        if not wanted.any():
            return None
        if not (workspace.has_predictions or can_tell_classes_apart(workspace.folder, answers)):
            step = "first label images from the queue, until two classes have one"
            raise FailrankError(f"has no model to suggest a sheet's class; {step}", path=workspace.path)
        if (found := workspace.sheet(wanted, int(n), bool(hunt))) is None:
            return None
        rows = found.rows.tolist()
        classes = workspace.classes
        self._offered_by |= dict.fromkeys(rows, SHEET)
        self._on_sheets |= dict.fromkeys(rows, classes[found.code])
        predicted = None if found.predicted is None else classes[found.predicted]
        return Sheet(classes[found.code], [workspace.names[row] for row in rows], predicted)
