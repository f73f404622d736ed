"""The part of a project's pool that no label has come near, by name."""

import numpy as np

from failrank.evaluation.reach import measure_reach
from failrank.ranking.selector import Signals
from failrank.records import BAD_IMAGE, Ints, Progress, is_verdict
from failrank.results import Unreached
from failrank.store.folder import ProjectFolder

_CLASSES_LISTED = 10
_EXAMPLES = 8


def reach_notes(folder: ProjectFolder) -> list[str]:
    """Without it, a count of none would pass for an all-clear."""
    if folder.settings.context != "probabilities":
        return []
    return [
        "Look-alikes are judged by the model's own probabilities, so a label counts as near every image that the "
        "model scores alike. A blind spot would not show as far from any label."
    ]


def describe_unreached(folder: ProjectFolder, signals: Signals, codes: Ints, progress: Progress) -> Unreached:
    among = folder.usable() & (codes != BAD_IMAGE)
    predicted = signals.predicted
    reach = measure_reach(signals.context, predicted, is_verdict(codes), among, progress)
    sizes = np.bincount(predicted[among], minlength=len(folder.classes))
    found = np.bincount(predicted[reach.unreached], minlength=len(sizes))
    counts = np.minimum(np.round(reach.weight * found).astype(int), sizes)
    return {
        "images": int(counts.sum()),
        "share": float(counts.sum() / max(sizes.sum(), 1)),
        "exact": reach.weight == 1,
        "classes": [
            {
                "class": folder.classes[code],
                "images": int(counts[code]),
                "share": float(counts[code] / sizes[code]),
                "examples": [
                    folder.names[row] for row in reach.unreached[predicted[reach.unreached] == code][:_EXAMPLES]
                ],
            }
            for code in np.argsort(-counts, kind="stable")[:_CLASSES_LISTED]
            if counts[code]
        ],
    }
