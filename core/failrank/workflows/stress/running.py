"""One run: generate from the version in use, keep what still fails once it is saved, and store it. Imports torch."""

import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from failrank.errors import FailrankError
from failrank.generation.attacks import Attack
from failrank.generation.deephunter import DeepHunter
from failrank.generation.deeptest import DeepTest
from failrank.generation.deepxplore import DeepXplore, Member
from failrank.generation.framing import Frame
from failrank.generation.gradients import gradient_fault, gradients_at
from failrank.generation.plan import Generation
from failrank.generation.spread import evenness
from failrank.generation.subject import Candidate, Generator, Sources, as_file, has_changed, logits_of
from failrank.images.decode import read_image
from failrank.inference.indexing import sample_images
from failrank.models.classifier import Classifier
from failrank.records import Ints, Progress, timestamp
from failrank.results import Origin, RunRecord, Spread
from failrank.state.labeled_sets import labeled_origin, read_class_ids
from failrank.state.predictor import Predictor
from failrank.store.cases import Case
from failrank.store.class_list import ClassList
from failrank.store.draft_folders import draft_folder
from failrank.training import layers
from failrank.training.loop import seeded
from failrank.training.obstacles import probe_gradients
from failrank.workflows.stress.naturalness import measure_distance
from failrank.workflows.stress.preconditions import rivals
from failrank.workflows.stress.source_images import SourceImages, choose_sources, open_bank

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
    root, names, labels = labeled_origin(folder, plan.source)
    with (
        closing(open_bank(folder, root, names, classifier)) as bank,
        draft_folder(folder.cases.path) as draft,
        seeded(plan.seed),
    ):
        chosen = choose_sources(predictor, plan, bank, labels, classifier, progress)
        generator = _generator(predictor, plan, classifier, chosen, progress)
        ids = None if plan.source == "pool" else dict(zip(*read_class_ids(root, folder.class_list), strict=True))
        saver = _Saver(classifier, folder.versions.outputs(predictor.version), chosen, plan.source, ids, draft)
        done = 0
        for rows, sources in chosen.batches(
            int(np.clip(len(chosen.rows) // _WANTED_BATCHES, *_BATCHES[bank.is_large]))
        ):
            progress("Generating from the source images", done, len(chosen.rows))
            saver.save(rows, sources, generator.generate(sources))
            done += len(rows)
        progress("Generating from the source images", done, done)
        record: RunRecord = {
            "method": plan.method,
            "version": predictor.version,
            "created": timestamp(),
            "settings": plan.as_settings(),
            "sources": len(chosen.rows),
            "labeled": int((labels[chosen.rows] >= 0).sum()),
            "already_wrong": chosen.already_wrong,
            "failed_sources": len({case.source_file for case in saver.cases}),
            "lost_in_saving": saver.lost,
            "border": saver.frame.border,
            "figures": generator.figures(),
            "spread": _spread(saver.cases, folder.class_list),
            "distance": measure_distance(folder, draft, saver.cases, classifier, bank.is_large, progress),
            "seconds": round(time.perf_counter() - started, 1),
        }
        return folder.cases.add_run(draft, record, saver.cases)


def _generator(
    predictor: Predictor, plan: Generation, classifier: Classifier, chosen: SourceImages, progress: Progress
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
    _, first = next(chosen.batches(_PROBED[chosen.bank.is_large]))
    if fault := gradient_fault([gradients_at(subject.classifier, first.images)]):
        reason = (
            f"{plan.method} follows gradients, and this model's {fault}; choose a method that transforms the images"
        )
        raise FailrankError(reason, path=classifier.name)
    if plan.method != "deepxplore":
        return Attack(subject.classifier, plan, chosen.already_wrong)
    others = (member(each.name, each.load(progress)) for each in rivals(predictor, plan.against))
    return DeepXplore([subject, *others])


class _Saver:
    """Writes candidates, and reads each back as any image would be read. Only those that still fail become cases."""

    def __init__(
        self,
        classifier: Classifier,
        outputs: list[int],
        chosen: SourceImages,
        origin: Origin,
        labels: dict[str, int] | None,
        draft: Path,
    ) -> None:
        """`outputs` are the class ids of the model's outputs, and `labels` those of sources outside the pool."""
        self._outputs = outputs
        self._labels = labels
        self._classifier = classifier
        self._chosen = chosen
        self._origin = origin
        self._draft = draft
        self.frame = Frame(classifier.prepare, *chosen.bank.shape[:2])
        self.cases: list[Case] = []
        self.lost = 0

    def save(self, rows: Ints, sources: Sources, candidates: list[Candidate]) -> None:
        candidates = sorted(candidates, key=lambda each: each.place)
        batch = self._chosen.bank.batch
        for start in range(0, len(candidates), batch):
            self._save(rows, sources, candidates[start : start + batch])

    def _save(self, rows: Ints, sources: Sources, candidates: list[Candidate]) -> None:
        first = len(self.cases) + self.lost + 1
        paths = [self._draft / f"{number}.png" for number in range(first, first + len(candidates))]
        for path, candidate in zip(paths, candidates, strict=True):
            self.frame.around(as_file(self._classifier, candidate.image[None])[0]).save(path)
        images = torch.stack([self._classifier.prepare(read_image(path)) for path in paths])
        logits = logits_of(self._classifier, images)
        changed = has_changed(logits, sources.classes[[candidate.place for candidate in candidates]])
        for path, candidate, fails, image, code in zip(
            paths, candidates, changed, images, logits.argmax(dim=1).tolist(), strict=True
        ):
            if fails:
                after = self._class_id(image, code)
                self.cases.append(self._case(int(rows[candidate.place]), sources, candidate, after, path))
            else:
                path.unlink()
                self.lost += 1

    def _class_id(self, image: torch.Tensor, code: int) -> int:
        """Of a merged class it is the likeliest part's, which holds if the merge is undone."""
        model = self._classifier
        own = [code] if model.class_outputs is None else model.class_outputs[code]
        likeliest = int(model.run(model.own_logits, image[None])[0, own].argmax()) if len(own) > 1 else 0
        return self._outputs[own[likeliest]]

    def _case(self, row: int, sources: Sources, candidate: Candidate, after: int, path: Path) -> Case:
        bank = self._chosen.bank
        place = candidate.place
        if not (source_file := self._draft / f"source-{row}.png").exists():
            self.frame.around(sources.images[place]).save(source_file)
        return Case(
            origin=self._origin,
            source=bank.names[row],
            row=row if self._labels is None else None,
            digest=bank.digests[bank.names[row]] or "",
            label=None if self._labels is None else int(self._labels[bank.names[row]]),
            before=self._class_id(sources.images[place], int(sources.classes[place])),
            after=after,
            seed=int(sources.seeds[place]),
            file=path.name,
            source_file=source_file.name,
            parameters=candidate.parameters,
        )


def _spread(cases: list[Case], class_list: ClassList) -> Spread:
    classes = class_list.names
    predicted = class_list.codes_of(case.after for case in cases)
    counts = np.bincount(predicted)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return {"evenness": evenness(predicted, len(classes)), "predicted": {classes[c]: int(counts[c]) for c in commonest}}
