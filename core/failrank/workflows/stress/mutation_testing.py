"""The mutation score: how many of the faults planted in a model its labeled images reveal. Imports torch."""

import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.mutation_score import killed_classes, mutation_figures
from failrank.inference.image_sets import ImageFiles
from failrank.models.mutants import MutantRunner
from failrank.models.mutation_plan import OPERATORS
from failrank.ranking.mutation import MAX_CHANGED, sound_mutants
from failrank.records import Ints, Progress, counted, no_progress
from failrank.results import MutationScore
from failrank.state.in_sync import check_in_sync
from failrank.state.labeled_sets import labeled_origin
from failrank.state.predictor import Predictor
from failrank.workflows.stress.request import MutationTest

# Broken mutants are told on a random sample of the pool. Hunted labels are close calls, which any mutant changes.
_SAMPLE_SIZE = 200


def mutation_score(predictor: Predictor, request: MutationTest, progress: Progress) -> MutationScore:
    start = time.monotonic()
    folder = predictor.folder
    plan = request.plan
    check_in_sync(folder, progress)
    classifier = predictor.load(progress)
    usable = folder.usable()

    def files(root: Path, names: list[str], rows: Ints) -> ImageFiles:
        return ImageFiles(root, [names[row] for row in rows], classifier, folder.settings.pixel_ranges)

    root, names, codes = labeled_origin(folder, request.source)
    labeled = np.flatnonzero((codes >= 0) & (usable if request.source == "pool" else True))
    if not len(labeled):
        raise FailrankError("none of its labeled images is there; put them back, or label others", path=root)
    drawn = np.random.default_rng(plan.seed).permutation(np.flatnonzero(usable))[:_SAMPLE_SIZE]
    sample = files(folder.pool_root(), folder.names, drawn)
    runner = MutantRunner(classifier, next(sample.batches("", no_progress))[1][:2], plan)

    stage = f"Running {counted(plan.mutants, 'mutant')} on the labeled images"
    places, predictions = _predictions(runner, files(root, names, labeled), stage, progress)
    labels = codes[labeled[places]]
    is_right = predictions[:, 0] == labels
    if not is_right.any():
        raise FailrankError(
            f"the mutation score needs images that the model gets right, and it gets all {len(labels):,} "
            "labeled ones wrong; label some at random, as in an audit",
            path=folder.path,
        )
    on_sample = _predictions(runner, sample, "Looking for mutants that are too broken", progress)[1]
    sound = sound_mutants(on_sample[:, 1:] != on_sample[:, :1])
    if not sound.any():
        cause = f"every mutant changes over {MAX_CHANGED:.0%} of the predictions; try more mutants, or a lower ratio"
        raise FailrankError(cause, path=folder.path)

    labels = labels[is_right]
    wrong = predictions[is_right, 1:][:, sound] != labels[:, None]
    # No image could kill a class that the model has no output for.
    known = np.intersect1d(predictor.output_codes, np.arange(len(folder.classes)))
    killed = killed_classes(wrong, labels, len(folder.classes))[known]
    operators = np.array([mutant.operator for mutant in runner.mutants])[sound]
    counts = np.bincount(labels, minlength=len(folder.classes))
    return {
        **mutation_figures(wrong, killed),
        "left_out": int((~sound).sum()),
        "version": predictor.version,
        "source": request.source,
        "settings": asdict(plan),
        "labeled": len(places),
        "right": len(labels),
        "layers": runner.layer_count,
        "mutated_layers": len(runner.mutated_layers),
        "operators": {
            name: mutation_figures(wrong[:, operators == name], killed[:, operators == name]) for name in OPERATORS
        },
        "classes": [
            {"name": folder.classes[code], "right": int(counts[code]), "score": float(by_mutant.mean())}
            for code, by_mutant in zip(known.tolist(), killed, strict=True)
        ],
        "seconds": time.monotonic() - start,
    }


def _predictions(runner: MutantRunner, files: ImageFiles, stage: str, progress: Progress) -> tuple[Ints, Ints]:
    """Return the places of the images that can be read, and their predictions."""
    parts = [(places, runner.predictions(images)) for places, images in files.batches(stage, progress)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
