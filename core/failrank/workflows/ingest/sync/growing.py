"""Computing the rows that new images need, in each of a project's arrays."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from failrank.inference.indexing import Index, index_images, unreadable_among
from failrank.records import WITH_LABEL, Floats, Progress
from failrank.state.derived import as_context, load_encoder
from failrank.state.predictor import Predictor
from failrank.state.promotion import is_scored, scored_parent
from failrank.store.arrays import ArrayFolder
from failrank.workflows.ingest.sync.given import computed_arrays

_LACKING = {
    "probs": "has no prediction; give one to the next sync (--probs)",
    "embeddings": "has no embedding; give one to the next sync (--embeddings)",
}


class Growth:
    """`given` holds the user's rows of "probs" and "embeddings" by name, for a project that cannot compute its own."""

    def __init__(
        self, original: Predictor, given: Mapping[str, Mapping[str, Floats]], progress: Progress, cluster: str | None
    ) -> None:
        self._cluster = cluster
        self._original = original
        self._folder = original.folder
        self._given = given
        self._progress = progress
        self._computed = computed_arrays(original)

    def add(self, new: Sequence[str], returned: Sequence[str]) -> Index:
        """Write rows past the project's last, where no reader looks yet. Returns the new images that got one.

        `returned` are items whose rows are computed again, as a cache made in their absence has only fillers for them.
        """
        folder = self._folder
        supplied = {}
        lacking: dict[str, str] = {}
        for kind in (kind for kind, computed in self._computed.items() if not computed):
            supplied[kind] = self._given.get(kind, {})
            lacking |= {name: _LACKING[kind] for name in new if name not in supplied[kind]}
        unreadable = unreadable_among(folder.pool_root(), list(lacking), folder.settings.pixel_ranges, self._progress)
        index = self._index([*returned, *(name for name in new if name not in lacking)])
        added = {
            name: digest for name, digest in zip(index.names, index.digests, strict=True) if name not in folder.row_of
        }
        row_of = folder.row_of | {name: len(folder.names) + place for place, name in enumerate(added)}
        rows: dict[str, Mapping[str, Floats]] = {}
        for kind, computed in self._computed.items():
            if computed and index.names:
                rows[kind] = dict(zip(index.names, getattr(index, kind), strict=True))
            else:
                rows[kind] = {name: supplied[kind][name] for name in added}
            _write(folder.home_of(kind), kind, {row_of[name]: values for name, values in rows[kind].items()})
        self._score_versions(row_of, index.names, rows)
        failed = index.unreadable | lacking | unreadable
        return Index(list(added), list(added.values()), failed, pictures=index.pictures)

    def _index(self, names: list[str]) -> Index:
        folder = self._folder
        context = self._folder.settings.context
        if not names:
            return Index()
        classifier = self._original.load(self._progress) if self._computed["probs"] else None
        encoder = load_encoder(folder, self._progress) if context == "encoder" else None
        keep_features = context == "model" and classifier is not None
        return index_images(
            folder.pool_root(),
            names,
            classifier,
            encoder,
            keep_features,
            folder.journal,
            self._progress,
            self._cluster,
            folder.settings.pixel_ranges,
        )

    def _score_versions(self, row_of: dict[str, int], names: list[str], rows: dict[str, Mapping[str, Floats]]) -> None:
        versions = self._folder.versions
        context = "embeddings" if "embeddings" in rows else "probs"
        original = self._original
        # A head has scored every row from the embeddings, so it scores again only where those are new.
        fresh = names if original.has_model else [name for name in names if name in rows[context]]
        if not fresh:
            return

        def embeddings(scored: list[str]) -> Floats:
            return as_context(context, np.stack([rows[context][name] for name in scored]))

        def earlier(predictor: Predictor, name: str) -> Floats:
            parent = scored_parent(predictor)
            if parent.is_original and name in rows["probs"]:
                return rows["probs"][name]
            return np.asarray(parent.probabilities(self._progress)[row_of[name]])

        for predictor in filter(is_scored, map(original.of_version, versions.numbers())):
            if not predictor.scores_new_images:
                versions.mark_outgrown(predictor.version)
                continue
            predictor.probabilities(self._progress)  # Scores for a smaller pool are completed first.
            # What a version was trained on takes its earlier prediction. Parents come first, so that is up to date.
            learned = set(np.flatnonzero(versions.array(predictor.version, "use") == WITH_LABEL).tolist())
            by_row = {row_of[name]: earlier(predictor, name) for name in fresh if row_of[name] in learned}
            if scored := [name for name in fresh if row_of[name] not in learned]:
                probs = predictor.score(scored, partial(embeddings, scored), self._progress)
                by_row |= {row_of[name]: values for name, values in zip(scored, probs, strict=True)}
            _write(versions.arrays(predictor.version), "probs", by_row)


def _write(home: ArrayFolder, kind: str, rows: Mapping[int, Floats]) -> None:
    """A cache that was deleted stays so, and is computed whole afterwards."""
    if rows and (old := home.get(kind)) is not None:
        grown = np.pad(old, ((0, max(max(rows) + 1 - len(old), 0)), (0, 0)))
        grown[list(rows)] = list(rows.values())
        home.put(kind, grown)
