"""The facade's view of the whole pool."""

from typing import TYPE_CHECKING

from failrank.errors import FailrankError
from failrank.jobs import serving
from failrank.project_parts.base import ProjectBase
from failrank.records import Floats, counted

if TYPE_CHECKING:
    from pandas import DataFrame


class ExploringPart(ProjectBase):
    @property
    def items(self) -> list[str]:
        """The names of the indexed items: sorted, or in row order if there are no images."""
        workspace = self._workspace.refresh()
        return sorted(workspace.row_of) if workspace.folder.settings.images else list(workspace.names)

    def table(self) -> "DataFrame":
        """List all that is known of each item. What is not known is missing.

        Returns:
            A row for each of `items`, indexed by item. People's answers are in `label` (a class), `answer` (any other),
            `labeler` and `outcome` ("right" or "wrong"). The model's are in `predicted` and `confidence`. `score` is
            the default selector's, for an unlabeled item. `suggested` is the likeliest true class, with its
            `suggested_chance`, and `auto_label` is the class that `finish` gave. `unfamiliar` is the distance from the
            training set, once the selector of that name has ranked. `tags` has a list. Each column of the metadata
            follows, as text.
        """
        return self._workspace.table()

    def probabilities(self, version: int | None = None) -> Floats:
        """Get a model version's probabilities. It raises `FailrankError` where there is no model.

        Args:
            version: The version's number. By default it is the one in use.

        Returns:
            A new float32 array with a row for each of `items` and a column for each of `classes`, both in order. It
            has NaN for an item that the version has not scored, and for the classes that saved top-k predictions
            left out. A class that the version has no output for has 0.
        """
        return self._workspace.probabilities(version)

    def embeddings(self) -> Floats:
        """Get the embeddings, as they were given or computed. It raises `FailrankError` if the project has none.

        Returns:
            A new float32 array with a row for each of `items`, in order. An image that could not be read has NaN.
        """
        return self._workspace.embeddings()

    def serve(self, port: int | None = None) -> serving.Server:
        """Start the app on this project, in another process and on 127.0.0.1, and return at once.

        Args:
            port: The port to listen on. By default it is any free one.

        Returns:
            A handle with the app's `url` and `stop()`. The app also ends with this Python process. While it runs,
            another call returns the same handle.
        """
        return serving.serve(self._workspace.path, port)

    def __repr__(self) -> str:
        """It loads no array, and never fails."""
        try:
            workspace = self._workspace.refresh()
            labeled = int((workspace.answers().codes >= 0).sum())
        except FailrankError as error:
            return f"<Project {str(self._workspace.path)!r}: {error.reason}>"
        classes = len(workspace.classes)
        parts = [
            counted(int((~workspace.folder.removed).sum()), "item"),
            *([f"{workspace.waiting:,} more to be indexed"] if workspace.waiting else []),
            "1 class" if classes == 1 else f"{classes:,} classes",
            f"{labeled:,} labeled",
            f"model version {workspace.version}" if workspace.has_predictions else "no model",
        ]
        return f"<Project {str(workspace.path)!r}: {', '.join(parts)}>"
