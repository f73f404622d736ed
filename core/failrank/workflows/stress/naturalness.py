"""How far a run's cases lie from the real pool, beside how far their own sources do."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from failrank.errors import FailrankError
from failrank.generation.spread import beyond_usual, nearest_distances
from failrank.inference.indexing import Index, tensor_batches
from failrank.models.classifier import Classifier
from failrank.records import Floats, Ints, Progress
from failrank.results import PoolDistance
from failrank.state.derived import context_embeddings, load_encoder
from failrank.store.cases import Case
from failrank.store.folder import ProjectFolder

_CASES = 200
_STORED = 20_000
# Pool images to compute features for, by whether the model's input is large.
_COMPUTED = {False: 2000, True: 200}
_STAGE = "Comparing the cases with the pool"


def measure_distance(
    folder: ProjectFolder, draft: Path, cases: Sequence[Case], classifier: Classifier, large: bool, progress: Progress
) -> PoolDistance | None:
    """In the context encoder's space if the project can run one, or else in the model's own."""
    random = np.random.default_rng(0)
    sample = [cases[place] for place in random.permutation(len(cases))[:_CASES]]
    others = folder.usable()
    others[[case.row for case in sample if case.row is not None]] = False
    rows: Ints = random.permutation(np.flatnonzero(others))
    if not sample or len(rows) < 2:
        return None
    try:
        encoder = load_encoder(folder, progress) if folder.settings.context == "encoder" else None
    except FailrankError:  # Not worth losing the run for.
        encoder = None
    embed: Callable[[torch.Tensor], Floats] = encoder.embed if encoder else lambda images: classifier.predict(images)[1]

    def embedded(root: Path, names: list[str]) -> Floats:
        batches = tensor_batches(
            root, names, [encoder or classifier], Index(), _STAGE, progress, folder.settings.pixel_ranges
        )
        return np.concatenate([embed(images) for _, (images,) in batches])

    if encoder:
        reference = context_embeddings(folder, progress)[np.sort(rows[:_STORED])]
    else:
        reference = embedded(folder.pool_root(), [folder.names[row] for row in rows[: _COMPUTED[large]]])
    files = [case.file for case in sample], sorted({case.source_file for case in sample})
    made, real = (nearest_distances(embedded(draft, names), reference) for names in files)
    return {
        "space": "encoder" if encoder else "model",
        "pool": len(reference),
        "median": float(np.median(made)),
        "sources_median": float(np.median(real)),
        "beyond": beyond_usual(made, real),
        "cases": np.sort(made).astype(float).round(4).tolist(),
        "sources": np.sort(real).astype(float).round(4).tolist(),
    }
