"""The predictions and embeddings that a sync is given, for a project that cannot compute its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError
from failrank.files import is_path
from failrank.formats.arrays import Matrix
from failrank.formats.embeddings import read_embeddings
from failrank.formats.names import ItemMatcher
from failrank.formats.predictions.reading import read_predictions
from failrank.records import Floats, row_chunks
from failrank.sources.listing import Listing
from failrank.state.predictor import Predictor
from failrank.store.folder import ProjectFolder
from failrank.workflows.ingest.pool import AlignedMatrix, named_files, with_known_names
from failrank.workflows.ingest.request import SyncRequest
from failrank.workflows.ingest.row_orders import order_warnings
from failrank.workflows.ingest.unnamed_rows import as_once_listed

_SAME_PROBABILITY = 0.02


def computed_arrays(original: Predictor) -> dict[str, bool]:
    """The arrays that the project has, each with whether it can compute more rows."""
    context = original.folder.settings.context
    runs = original.has_module
    embeddings = {"embeddings": context == "encoder" or (context == "model" and runs)}
    return {"probs": runs} | ({} if context == "probabilities" else embeddings)


def check_needed(original: Predictor, request: SyncRequest) -> None:
    for kind, source in (("probs", request.probs), ("embeddings", request.embeddings)):
        if source is not None and computed_arrays(original).get(kind, True):
            origin = source if is_path(source) else kind
            embedded_again = kind == "embeddings" and original.folder.settings.context_key
            how = "embedded again, so it computes its own" if embedded_again else "not made from"
            raise FailrankError(f"this project was {how} {kind}, and needs none", path=origin)


class GivenArrays:
    """It reads and checks the files, and changes nothing until `record`."""

    def __init__(self, folder: ProjectFolder, request: SyncRequest, listing: Listing) -> None:
        self._folder = folder
        self._listing = listing
        self._listed = sorted(listing.names)
        self._items = ItemMatcher(self._listed, listing.root.resolve())
        self._matrices: dict[str, Matrix] = {}
        self._is_partial = False
        self.notes: list[str] = []
        if request.probs is not None:
            predictions = read_predictions(request.probs, self._items, list(folder.classes))
            self._matrices["probs"] = predictions.matrix
            self._is_partial = predictions.is_partial
            self.notes += [note for note in predictions.notes if note not in folder.settings.notes]
        if request.embeddings is not None:
            self._matrices["embeddings"] = read_embeddings(request.embeddings, self._items)
        for kind, matrix in self._matrices.items():
            self._matrices[kind] = with_known_names(kind, matrix, self._items, self.notes)
            if (old := folder.home_of(kind).get(kind)) is not None and old.shape[1] != matrix.values.shape[1]:
                raise FailrankError(f"has {matrix.values.shape[1]} columns, not {old.shape[1]}", path=matrix.origin)

    def rows_for(
        self, new: Sequence[str], readable: Sequence[str], known: Mapping[str, int]
    ) -> dict[str, dict[str, Floats]]:
        """The rows of the `readable` among the `new` images, by kind and name. `known` has the others' rows."""
        rows = {}
        for kind, matrix in self._matrices.items():
            if matrix.names is None and not (names := self._names_by_count(matrix, new, readable, known)):
                continue
            aligned = AlignedMatrix(matrix if matrix.names else replace(matrix, names=names), self._listed, self._items)
            missing = aligned.missing()
            covered = [name for name in readable if name not in missing]
            rows[kind] = dict(zip(covered, aligned.rows_for(covered), strict=True))
            if kind == "probs":
                self._note_other_predictions(matrix, aligned, {n: row for n, row in known.items() if n not in missing})
        return rows

    def record(self, folder: ProjectFolder) -> None:
        folder.record_given_arrays(named_files(self._matrices), self._is_partial)

    def _names_by_count(
        self, matrix: Matrix, new: Sequence[str], readable: Sequence[str], known: Mapping[str, int]
    ) -> list[str]:
        """A file without names has a row for each new image, or for every one."""
        choices = [readable, new, self._listed, sorted({*readable, *known})]
        names = next((list(names) for names in choices if len(names) == len(matrix.values)), [])
        if not self._listing.has_rows:
            names = as_once_listed(matrix, self._listing.root, choices, list(known), names)
        if not readable:
            return names
        if not names:
            counts = f"{len(readable):,} new images, or {len(self._listed):,} in all"
            raise FailrankError(f"has {len(matrix.values):,} rows for {counts}", path=matrix.origin)
        wanted = set(names)
        if self._listing.has_rows and [name for name in self._listing.names if name in wanted] != names:
            raise FailrankError(
                "its rows could follow two orders; save them in an .npz with `names`", path=matrix.origin
            )
        self.notes += order_warnings(matrix.origin, names)
        return names

    def _note_other_predictions(self, matrix: Matrix, aligned: AlignedMatrix, known: Mapping[str, int]) -> None:
        if (stored := self._folder.home_of("probs").get("probs")) is None:
            return
        names = list(known)
        differing = 0
        for part in row_chunks(len(names), stored.shape[1]):
            given = aligned.rows_for(names[part])
            old = stored[[known[name] for name in names[part]]]
            # By the likeliest class alone, which is all that either may have.
            top = (np.arange(len(old)), old.argmax(axis=1))
            gaps = np.maximum(abs(given[top] - old[top]), abs(given.max(axis=1) - old[top]))
            differing += int(np.sum(gaps > _SAME_PROBABILITY))
        if differing:
            self.notes.append(
                f"{Path(matrix.origin).name} has other predictions for {differing:,} of the images that the project "
                "has already. Those were not used: a sync takes predictions for new images only. For another "
                "model's, make a new project."
            )
