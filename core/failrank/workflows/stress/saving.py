"""Turning a generator's candidates into cases, as files in a run's draft. Imports torch."""

from pathlib import Path

import torch

from failrank.generation.framing import Frame
from failrank.generation.subject import Candidate, Sources, as_file, has_changed, logits_of
from failrank.images.decode import read_image
from failrank.models.classifier import Classifier
from failrank.records import Ints
from failrank.state.labeled_sets import read_class_ids
from failrank.state.predictor import Predictor
from failrank.store.cases import Case
from failrank.workflows.stress.source_images import SourceImages


class Saver:
    """Writes candidates, and reads each back as any image would be read. Only those that still fail become cases.

    A rejected case is never saved again and, with `only_new`, nor is any other that the project has.
    """

    def __init__(
        self, predictor: Predictor, classifier: Classifier, chosen: list[SourceImages], draft: Path, only_new: bool
    ) -> None:
        folder = predictor.folder
        self._outputs = folder.versions.outputs(predictor.version)
        self._ids = folder.class_list.ids
        self._labels = {
            each.origin: dict(zip(*read_class_ids(each.bank.root, folder.class_list), strict=True))
            for each in chosen
            if each.origin != "pool"
        }
        digests = {digest for each in chosen for digest in each.bank.digests.values() if digest}
        self._known = folder.cases.marks(digests, only_rejected=not only_new)
        self._classifier = classifier
        self._draft = draft
        self.frame = Frame(classifier.prepare, *chosen[0].bank.shape[:2])
        self.cases: list[Case] = []
        self.failed_sources: set[str] = set()
        self.lost = 0
        self.repeats = 0

    def save(self, chosen: SourceImages, rows: Ints, sources: Sources, candidates: list[Candidate]) -> None:
        candidates = sorted(candidates, key=lambda each: each.place)
        batch = chosen.bank.batch
        for start in range(0, len(candidates), batch):
            self._save(chosen, rows, sources, candidates[start : start + batch])

    def _save(self, chosen: SourceImages, rows: Ints, sources: Sources, candidates: list[Candidate]) -> None:
        first = len(self.cases) + self.lost + self.repeats + 1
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
                case = self._case(chosen, int(rows[candidate.place]), sources, candidate, after, path)
                self._keep(case, sources.images[candidate.place])
            else:
                path.unlink()
                self.lost += 1

    def _keep(self, case: Case, source: torch.Tensor) -> None:
        self.failed_sources.add(case.source_file)
        if case.marks(self._draft, alike=True) & self._known:
            (self._draft / case.file).unlink()
            self.repeats += 1
            return
        if not (source_file := self._draft / case.source_file).exists():
            self.frame.around(source).save(source_file)
        self.cases.append(case)

    def _class_id(self, image: torch.Tensor, code: int) -> int:
        """Of a merged class it is the likeliest part's, which holds if the merge is undone."""
        model = self._classifier
        own = [code] if model.class_outputs is None else model.class_outputs[code]
        likeliest = int(model.run(model.own_logits, image[None])[0, own].argmax()) if len(own) > 1 else 0
        return self._outputs[own[likeliest]]

    def _case(
        self, chosen: SourceImages, row: int, sources: Sources, candidate: Candidate, after: int, path: Path
    ) -> Case:
        name = chosen.bank.names[row]
        place = candidate.place
        in_pool = chosen.origin == "pool"
        parameters = candidate.parameters.copy()
        if "unmoved" in parameters:
            parameters["votes"] = {model: self._ids[code] for model, code in parameters["votes"].items()}
        return Case(
            origin=chosen.origin,
            source=name,
            row=row if in_pool else None,
            digest=chosen.bank.digests[name] or "",
            label=None if chosen.origin == "pool" else int(self._labels[chosen.origin][name]),
            before=self._class_id(sources.images[place], int(sources.classes[place])),
            after=after,
            seed=int(sources.seeds[place]),
            file=path.name,
            source_file=f"source-{chosen.origin}-{row}.png",
            parameters=parameters,
        )
