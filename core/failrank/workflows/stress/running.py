"""One run: generate from the version in use, keep what still fails once it is saved, and store it. Imports torch."""

import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from failrank.case_words import sources_text
from failrank.errors import FailrankError
from failrank.generation.attacks import Attack
from failrank.generation.deephunter import DeepHunter
from failrank.generation.deeptest import DeepTest
from failrank.generation.deepxplore import DeepXplore, Member
from failrank.generation.gradients import gradient_fault, gradients_at
from failrank.generation.plan import MAX_SEED, Generation
from failrank.generation.spread import evenness
from failrank.generation.subject import Generator
from failrank.inference.indexing import sample_images
from failrank.models.classifier import Classifier
from failrank.records import Progress, log_note, timestamp
from failrank.results import RunRecord, Spread
from failrank.state.predictor import Predictor
from failrank.store.cases import Case
from failrank.store.class_list import ClassList
from failrank.store.draft_folders import draft_folder
from failrank.training import layers
from failrank.training.loop import seeded
from failrank.training.obstacles import probe_gradients
from failrank.workflows.stress.naturalness import measure_distance
from failrank.workflows.stress.preconditions import rivals
from failrank.workflows.stress.saving import Saver
from failrank.workflows.stress.source_images import SourceImages, choose_sources
from failrank.workflows.stress.source_order import SourceOrder

# Sources at once, by whether inputs are large. A few batches give a progress bar something to show.
_BATCHES = {False: (25, 200), True: (2, 8)}
_WANTED_BATCHES = 8
# The sources on which the gradients are tried first.
_PROBED = {False: 50, True: 8}


def generate(predictor: Predictor, plan: Generation, progress: Progress) -> int:
    """Returns the run's number."""
    started = time.perf_counter()
    folder = predictor.folder
    classifier = predictor.load(progress)
    if plan.only_new:
        plan = replace(plan, seed=folder.cases.next_seed(plan.method) % (MAX_SEED + 1))
    order = SourceOrder(predictor, plan, progress)
    with ExitStack() as banks, draft_folder(folder.cases.path) as draft, seeded(plan.seed):
        chosen = choose_sources(folder, order, plan, classifier, banks, progress)
        counts = order.counts({each.origin: each.rows for each in chosen})
        log_note(sources_text(counts))
        named = [(each.origin, each.bank.names[row]) for each in chosen for row in each.rows]
        large = chosen[0].bank.is_large
        generator = _generator(predictor, plan, classifier, chosen, progress)
        saver = Saver(predictor, classifier, chosen, draft, plan.only_new)
        size = int(np.clip(len(named) // _WANTED_BATCHES, *_BATCHES[large]))
        done = 0
        for images in chosen:
            for rows, sources in images.batches(size, plan.seed):
                progress("Generating from the source images", done, len(named))
                saver.save(images, rows, sources, generator.generate(sources))
                done += len(rows)
        progress("Generating from the source images", done, done)
        record: RunRecord = {
            "method": plan.method,
            "version": predictor.version,
            "created": timestamp(),
            "settings": plan.as_settings(),
            "sources": len(named),
            "labeled": len(named) - counts.unlabeled,
            "trainable": counts.labeled + counts.training,
            "from_training_set": counts.training,
            "already_wrong": sum(len(each.already_wrong) for each in chosen),
            "failed_sources": len(saver.failed_sources),
            "lost_in_saving": saver.lost,
            "repeats": saver.repeats,
            "border": saver.frame.border,
            "figures": generator.figures(),
            "spread": _spread(saver.cases, folder.class_list),
            "distance": measure_distance(folder, draft, saver.cases, classifier, large, progress),
            "seconds": round(time.perf_counter() - started, 1),
        }
        return folder.cases.add_run(draft, record, saver.cases, named)


def _generator(
    predictor: Predictor, plan: Generation, classifier: Classifier, chosen: list[SourceImages], progress: Progress
) -> Generator:
    folder = predictor.folder
    if plan.method == "deeptest":
        return DeepTest(classifier, plan, folder.classes)
    if plan.method == "deephunter":
        return DeepHunter(classifier, plan)
    photo = sample_images(folder.pool_root(), folder.names, folder.settings.pixel_ranges)[0]

    def member(name: str, model: Classifier) -> Member:
        """A frozen copy, so that no gradient is left on the user's own module."""
        sample = model.prepare(photo)[None]
        if obstacle := probe_gradients(model, sample):
            raise FailrankError(f"{plan.method} {obstacle}", path=model.name)
        layers.train_only(frozen := layers.in_full_precision(model), [])
        return Member(name, frozen, sample.shape[2:])

    subject = member(predictor.name, classifier)
    _, first = next(batch for each in chosen for batch in each.batches(_PROBED[each.bank.is_large], plan.seed))
    if fault := gradient_fault([gradients_at(subject.classifier, first.images)]):
        reason = (
            f"{plan.method} follows gradients, and this model's {fault}; choose a method that transforms the images"
        )
        raise FailrankError(reason, path=classifier.name)
    if plan.method != "deepxplore":
        return Attack(subject.classifier, plan, sum(len(each.already_wrong) for each in chosen))
    others = (member(each.name, each.load(progress)) for each in rivals(predictor, plan.against))
    return DeepXplore([subject, *others])


def _spread(cases: list[Case], class_list: ClassList) -> Spread:
    classes = class_list.names
    predicted = class_list.codes_of(case.after for case in cases)
    counts = np.bincount(predicted)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return {"evenness": evenness(predicted, len(classes)), "predicted": {classes[c]: int(counts[c]) for c in commonest}}
