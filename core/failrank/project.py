"""The facade that scripts, the command line and the app call."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from failrank.errors import FailrankError
from failrank.evaluation.comparison import Protocol
from failrank.formats.arrays import read_embeddings, read_probabilities
from failrank.generation.plan import TRANSFORMATIONS, Generation, Origin
from failrank.jobs.terminal import terminal_progress
from failrank.ranking.registry import SELECTORS, selector_names
from failrank.ranking.selector import Options
from failrank.records import (
    ANSWER_OF_CODE,
    CODE_OF_ANSWER,
    UNANSWERED,
    Answer,
    Estimate,
    QueueEntry,
    check_whole,
)
from failrank.state.auditing import close_audits
from failrank.state.cases import decide, described
from failrank.state.committee import add_model, forget_model, further_models
from failrank.state.labeled_sets import attach
from failrank.state.model_checks import model_warnings
from failrank.state.partial import check_complete, no_row_for, waiting_among
from failrank.state.promotion import promote, roll_back
from failrank.state.recipe import PathLike, Recipe, cluster_named, is_path, user_path
from failrank.state.truth import has_truth
from failrank.state.version_list import latest_version, list_versions
from failrank.store.label_log import LabelLog
from failrank.store.metadata import metadata_fields
from failrank.store.opinions import set_overlap
from failrank.training.plan import Mode, Training
from failrank.workflows.certify.request import Certification
from failrank.workflows.certify.results import check_can_certify
from failrank.workflows.compare.comparing import DEFAULT_BUDGET, DEFAULT_PICKS, DEFAULT_SELECTORS, Request
from failrank.workflows.ingest.creation import create_project
from failrank.workflows.ingest.staged.control import index_here, index_in_background, indexing_status, pause
from failrank.workflows.ingest.sync.syncing import sync_project
from failrank.workflows.label.label_exchange import export_labels, import_labels
from failrank.workflows.label.team import team_summary
from failrank.workflows.report.building import build_report
from failrank.workflows.report.document import write_report
from failrank.workflows.retrain.model_export import export_model
from failrank.workflows.retrain.request import DEFAULT_LABELS, DEFAULT_ROUNDS, DEFAULT_SIMULATED, Simulation
from failrank.workflows.stress.obstacles import check_can_generate
from failrank.workspace import Workspace


class Project:
    """A pool, a model's predictions for it, and its labels. Get one from `create` or `open`."""

    def __init__(self, workspace: Workspace, annotator: str | None = None) -> None:
        self._workspace = workspace
        self._annotator = workspace.log.by(annotator).annotator
        self._offered_by: dict[int, str] = {}

    @classmethod
    def create(
        cls,
        path: PathLike,
        images: PathLike | None = None,
        model: Any = None,
        probs: Any = None,
        embeddings: Any = None,
        classes: PathLike | Sequence[str] | None = None,
        train: PathLike | None = None,
        *,
        holdout: PathLike | None = None,
        labels: PathLike | None = None,
        truth: PathLike | None = None,
        metadata: PathLike | None = None,
        weights: PathLike | None = None,
        encoder: str | None = None,
        size: int | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        background: bool = False,
        ray: str | None = None,
    ) -> "Project":
        """Make a project in the folder `path`, and return when it can rank. On an error nothing is left behind.

        Args:
            images: The pool: a folder, an archive, a manifest, or a Parquet or NumPy file. Without one,
                items are row numbers as text.
            model: A Hugging Face name or folder, `timm:NAME`, `torchvision:NAME`, a model file, `file.py:factory`,
                or a torch module.
            probs: In place of a model, its probabilities (N, C): an array, or an .npy or .npz file.
            embeddings: Context embeddings (N, D), in place of the encoder's.
            classes: Names in the model's order, or a file with one a line.
            train: The training set, one sub-folder for each class.
            holdout: An evaluation set, laid out likewise.
            labels: A CSV file of labels to start from.
            truth: A CSV file of true labels, kept for simulation. No selector sees it.
            metadata: A CSV file with a row for each item, whose other columns the report slices by.
            weights: A file of weights to load into the model.
            encoder: A Hugging Face image encoder, or "none". The default is facebook/dinov2-small.
            size: The side of the model's square input, in pixels.
            mean: Subtracted from pixels in [0, 1] before the model: one number, or three.
            std: Divides the pixels after that.
            background: Return once a first, random slice can be ranked, and leave a process that indexes the rest.
            ray: The address of a Ray cluster to index on.
        """
        recipe = Recipe(
            images,
            model,
            probs,
            embeddings,
            classes,
            train,
            holdout,
            labels,
            truth,
            encoder,
            size,
            mean,
            std,
            metadata,
            weights,
            background,
            ray,
        )
        with terminal_progress() as progress:
            create_project(user_path(path), recipe, progress)
        return cls(Workspace(user_path(path), None if is_path(model) else model))

    @classmethod
    def open(cls, path: PathLike, *, annotator: str | None = None) -> "Project":
        """Labels are stored, and undone, under the name `annotator`: by default the login name."""
        return cls(Workspace(user_path(path)), annotator)

    @property
    def path(self) -> Path:
        return self._workspace.folder.path

    @property
    def classes(self) -> list[str]:
        return list(self._workspace.classes)

    @property
    def items(self) -> list[str]:
        folder = self._workspace.refresh().folder
        return sorted(folder.row_of) if folder.settings.images else list(folder.names)

    @property
    def version(self) -> int:
        """The model version in use. 0 is the original."""
        return self._workspace.folder.versions.current()

    def index(self, *, background: bool = False, ray: str | None = None) -> dict[str, Any] | None:
        """Go on with the images that wait to be indexed. Returns `status()["indexing"]`: None once all are done.

        Args:
            background: Leave it to another process. Otherwise this does it, or waits for the one that does.
            ray: A Ray cluster's address, or "none". By default that of the last run.
        """
        cluster_named(ray)
        if background:
            index_in_background(self._workspace.refresh().folder, ray)
        else:
            with terminal_progress() as progress:
                index_here(self._workspace.refresh().folder, ray, progress)
        return indexing_status(self._workspace.refresh().folder)

    def pause_indexing(self) -> dict[str, Any] | None:
        """Stop the indexer, whichever process it is, until `index` is called. Returns as that does."""
        pause(self._workspace.refresh().folder)
        return indexing_status(self._workspace.refresh().folder)

    def queue(
        self, n: int, selector: str = "failrank", *, seed: int = 0, k: int = 100, passes: int = 50
    ) -> list[QueueEntry]:
        """Up to `n` unlabeled items, best first, under every stored label. Skipped items come last.

        `k` is TestRank's number of neighbours, and `passes` the number of dropout passes.
        """
        check_whole("n", n, 0)
        workspace = self._workspace
        ranking = workspace.rank(int(n), selector, Options(seed, k, passes))
        self._offered_by |= dict.fromkeys(ranking.rows.tolist(), selector)
        predicted = workspace.signals.predicted
        return [
            QueueEntry(workspace.names[row], float(ranking.scores[row]), workspace.classes[predicted[row]])
            for row in ranking.rows
        ]

    def audit(self, n: int, seed: int = 0) -> list[str]:
        """Draw up to `n` unlabeled items for `estimate`. Answer them with `label`, in order; you may stop anywhere.

        Each call is a new, independent audit, and all are stored. Their items are never trained on.
        """
        check_whole("n", n, 0)
        check_whole("seed", seed, 0)
        rows = self._workspace.refresh().audit(min(int(n), len(self._workspace.names)), int(seed)).tolist()
        for row in rows:
            self._offered_by.pop(row, None)
        return [self._workspace.names[row] for row in rows]

    def audit_queue(self) -> list[str]:
        """The items that audits have drawn and still wait for, in the order to answer them."""
        return [self._workspace.names[row] for row in self._workspace.refresh().audit_state().owed]

    def close_audits(self) -> int:
        """End every audit where its answers end, which frees the rest for training. Returns how many were freed."""
        return close_audits(self._workspace.refresh().folder, self._workspace.log.answers())

    def estimate(self) -> Estimate:
        """The accuracy on the whole pool of the version in use. Raises FailrankError until an audit has answers."""
        workspace = self._workspace.refresh()
        predicted = workspace.signals.predicted  # First: computing the cache again can set images aside.
        return workspace.audit_state().estimate(predicted)

    def report(self, html: PathLike | None = None) -> dict[str, Any]:
        """Accuracy, failure groups, slices and doubtful labels. With `html`, also one file to send to others."""
        folder, path = self._workspace.refresh().folder, None if html is None else user_path(html)
        if path and path.suffix.lower() not in (".html", ".htm"):
            raise FailrankError("the name must end in .html", path=path)
        with terminal_progress() as progress:
            report = build_report(folder, progress)
            if path:
                write_report(folder, report, path)
        return report

    def review(self, labels: Mapping[str, str | Answer | None]) -> None:
        """As `label`, for labels that had a second look. Changed or not, they leave the report's review queue."""
        if by_row := {self._row(item): code for item, code in self._codes(labels).items()}:
            self._log.record_review(by_row)

    def selectors(self) -> dict[str, str | None]:
        """Every selector's name, with None if this project can use it, or else the reason that it cannot."""
        on_demand = self._workspace.refresh().on_demand
        return {name: on_demand.obstacle(name, Options()) for name in SELECTORS}

    def near_duplicates(self, item: str) -> list[str]:
        """The other items that look all but the same, and have the same prediction."""
        return [self._workspace.names[row] for row in self._workspace.refresh().near_duplicates(self._row(item))]

    def compare(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | bool | None = None,
        audit: bool = False,
        budget: int | None = None,
        batch: int = 10,
        seeds: int = 3,
        start: int = 0,
        seed: int = 0,
        k: int = 100,
        passes: int = 50,
    ) -> dict[str, Any]:
        """Replay the labeling loop for each selector or, with no truth, list their picks. No label is stored.

        Args:
            selectors: Their names, or "all" for every one that the project can use.
            truth: A CSV file of true labels. By default the project's own, if it has one; False for none.
            audit: Score the selectors on the project's audit instead.
            budget: Labels to spend, 500 by default; or picks to list, 50 by default.
            batch: Labels between re-rankings.
            seeds: How many runs, from `seed` upward, wherever chance plays a part.
            start: Random labels that every selector is given first, outside the budget.
        """
        file = None if truth is None or isinstance(truth, bool) else str(user_path(truth))
        with_truth = has_truth(self._workspace.folder) if truth is None else bool(truth)
        names = selector_names(DEFAULT_SELECTORS if selectors is None else selectors)
        protocol = Protocol(
            (DEFAULT_BUDGET if with_truth else DEFAULT_PICKS) if budget is None else budget, batch, seeds, start
        )
        if audit and truth:
            raise FailrankError("give either the truth or audit, and not both")
        mode: Any = "audit" if audit else "replay" if with_truth else "picks"
        return self._workspace.refresh().compare(Request(names, mode, file, protocol, Options(seed, k, passes)))

    def retrain(
        self,
        *,
        mode: Mode = "finetune",
        soft_labels: bool = True,
        augment: bool = True,
        control: bool = False,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
        cases: bool = True,
    ) -> dict[str, Any]:
        """Train a new version from the one in use, and return it as `versions` does. It is not promoted.

        Args:
            mode: "finetune", "last_layer" or "scratch". A project without a model trains a head on its embeddings.
            soft_labels: Also learn from the ranker's guesses for the unlabeled pool.
            augment: Shift and mirror the images, if the model's predictions withstand that.
            control: Repeat the newest round of this mode without its new labels; or else train without any.
            steps: By default this, `batch` and `learning_rate` follow from the size of the data and the model.
            cases: Also learn from the generated cases that were accepted.
        """
        training, workspace = (
            Training(mode, soft_labels, steps, batch, learning_rate, seed, augment, cases),
            self._workspace.refresh(),
        )
        check_complete(workspace.folder, "retraining")
        from failrank.workflows.retrain.real_round import retrain  # Imports torch.

        with terminal_progress() as progress:
            number = retrain(workspace.folder, training, control, progress, module=workspace.module)
        return next(record for record in self.versions() if record["version"] == number)

    def versions(self) -> list[dict[str, Any]]:
        """Every finished round, oldest first, as `failrank versions --json` prints them."""
        return list_versions(self._workspace.folder)

    def promote(self, version: int | None = None) -> int:
        """Score the pool with a version, by default the newest, and rank by it. 0 is the original model."""
        folder = self._workspace.folder
        number = latest_version(folder) if version is None else folder.versions.check(version)
        with terminal_progress() as progress:
            promote(folder, number, progress, self._workspace.module)
        return number

    def roll_back(self) -> int:
        """Undo the last promotion. Returns the version that is in use again."""
        return roll_back(self._workspace.folder)

    def export_model(self, path: PathLike, version: int | None = None) -> int:
        """Write a .safetensors file, or a Hugging Face folder, of the retrained version in use or else the newest."""
        folder = self._workspace.folder
        number = folder.versions.current() or latest_version(folder) if version is None else version
        with terminal_progress() as progress:
            export_model(folder, number, user_path(path), progress)
        return int(number)

    def attach(
        self, *, train: PathLike | None = None, holdout: PathLike | None = None, metadata: PathLike | None = None
    ) -> None:
        """Give the project a training set, a holdout or metadata columns, in place of any that it has."""
        sets = [None if path is None else user_path(path) for path in (train, holdout, metadata)]
        with terminal_progress() as progress:
            notes = attach(self._workspace.refresh().folder, sets[0], sets[1], sets[2], progress)
        for note in notes:
            logging.getLogger("failrank").warning("%s", note)

    def add_model(
        self,
        model: PathLike,
        *,
        weights: PathLike | None = None,
        size: int | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
    ) -> None:
        """Add a further model of the same classes, for DeepXplore and the selector `disagreement`."""
        recipe = Recipe(model=model, weights=weights, size=size, mean=mean, std=std)
        with terminal_progress() as progress:
            notes = add_model(self._workspace.refresh().folder, recipe, progress)
        for note in notes:
            logging.getLogger("failrank").warning("%s", note)

    def forget_model(self, name: str) -> None:
        """Drop one of `status()["further_models"]`. Its files are not touched."""
        forget_model(self._workspace.folder, name)

    def generate(
        self,
        method: str = "deeptest",
        *,
        seeds: int | None = None,
        source: Origin = "pool",
        seed: int = 0,
        transformations: Sequence[str] = TRANSFORMATIONS,
        calls: int = Generation.calls,
        keep: int = Generation.keep,
        epsilon: float = Generation.epsilon,
        against: Sequence[str | int] = (),
    ) -> dict[str, Any]:
        """Make and store images that change the prediction of the version in use. Returns the run, with `failures`.

        Args:
            method: "deeptest", "deepxplore", "fgsm", "bim", "pgd", "jsma", "deepfool" or "cw".
            seeds: How many images to start from: by default 100, or 16 for inputs over 64 px.
            source: Where to take them: "pool", "train" or "holdout".
            calls: Of the model for each source, in DeepTest's search over stacked transformations.
            keep: The most of DeepTest's failures to save for each source.
            epsilon: The most that FGSM, BIM and PGD may change a pixel in [0, 1].
            against: DeepXplore's other models, by version or name. By default all.
        """
        names: Any = (transformations, against)
        plan = Generation(method, seeds, source, seed, names[0], calls, keep, epsilon, names[1])
        workspace = self._workspace.refresh()
        check_can_generate(workspace.folder, plan, workspace.module)
        from failrank.workflows.stress.running import generate  # Imports torch.

        with terminal_progress() as progress:
            number = generate(workspace.folder, plan, progress, workspace.module)
        return workspace.folder.cases.run(number) | {"failures": self.cases(number)}

    def runs(self) -> list[dict[str, Any]]:
        """Every run of `generate`, oldest first, without its cases."""
        return self._workspace.folder.cases.runs()

    def cases(self, run: int | None = None) -> list[dict[str, Any]]:
        """The generated cases, of one run or of all, as `failrank cases --json` prints them."""
        folder = self._workspace.refresh().folder
        chosen = folder.cases.select(None if run is None else folder.cases.run(run)["run"])
        return described(folder, chosen, self._workspace.log.answers().codes)

    def review_cases(self, decisions: Mapping[int, bool | None]) -> None:
        """By id: True accepts a case for retraining, False rejects it, and None undoes either. All or nothing."""
        decide(self._workspace.folder, decisions, self._annotator)

    def delete_run(self, run: int) -> None:
        """With its cases and their files. Versions that learned from them stay as they are."""
        self._workspace.folder.cases.delete_run(run)

    def certify(
        self,
        items: Sequence[str] | str | None = None,
        *,
        n: int | None = None,
        source: Origin = "pool",
        seed: int = 0,
        norm: Literal["linf", "l2"] = "linf",
        versions: Sequence[int] | int | str | None = None,
        epsilon: float | None = None,
        timeout: float = Certification.timeout,
        noise: Literal["uniform", "gaussian"] | None = None,
        confidence: float = Certification.confidence,
    ) -> dict[str, Any]:
        """For each image, a radius within which its prediction is proved to stay, and the smallest attack found.

        Args:
            items: Names in `source`. Without any, `n` random ones: by default 20, or 3 for a larger network.
            versions: Their numbers, or "all". By default the one in use.
            epsilon: Also decide each image at this size, for pixels in [0, 1], in up to `timeout` seconds each.
            noise: Also find how much random noise a prediction withstands with the probability `confidence`.
        """
        request = Certification(items, n, source, seed, norm, versions, epsilon, timeout, noise, confidence)
        workspace = self._workspace.refresh()
        check_can_certify(workspace.folder, request, workspace.module)
        from failrank.workflows.certify.images import certify  # Imports torch.

        with terminal_progress() as progress:
            return certify(workspace.folder, request, progress, workspace.module)

    def sync(
        self, images: PathLike | None = None, *, probs: Any = None, embeddings: Any = None, ray: str | None = None
    ) -> dict[str, Any]:
        """Take in the images that were added, moved, changed or removed. A label follows its image's content.

        Args:
            images: Where the pool is now, if not where it was.
            probs: For the new images, if the project was made from probabilities.
            embeddings: Likewise.
            ray: The address of a Ray cluster to index on.
        """
        given = {} if probs is None else {"probs": read_probabilities(probs)}
        given |= {} if embeddings is None else {"embeddings": read_embeddings(embeddings)}
        with terminal_progress() as progress:
            source = None if images is None else user_path(images)
            return sync_project(self.path, source, given, self._workspace.module, progress, ray)

    def simulate(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | None = None,
        rounds: int = DEFAULT_ROUNDS,
        labels: int = DEFAULT_LABELS,
        seeds: int = 3,
        mode: Mode = "finetune",
        soft_labels: bool = True,
        augment: bool = True,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
        k: int = 100,
        passes: int = 50,
    ) -> dict[str, Any]:
        """Each selector's learning curve over simulated rounds of `labels` labels. Nothing is stored."""
        names = selector_names(DEFAULT_SIMULATED if selectors is None else selectors)
        file, workspace = None if truth is None else str(user_path(truth)), self._workspace.refresh()
        training = Training(mode, soft_labels, steps, batch, learning_rate, seed, augment)
        request = Simulation(names, file, rounds, labels, seeds, training, Options(seed, k, passes))
        check_complete(workspace.folder, "retraining")
        from failrank.workflows.retrain.learning_curves import simulate_rounds  # Imports torch.

        with terminal_progress() as progress:
            return simulate_rounds(workspace.folder, request, progress, workspace.module)

    def label(self, labels: Mapping[str, str | Answer | None]) -> None:
        """Store a class name or an `Answer` for each item; None removes its label. All or nothing."""
        codes = self._codes(labels)
        early = {item: codes.pop(item) for item in waiting_among(self._workspace.folder, codes)}
        self._log.record({self._row(item): code for item, code in codes.items()}, "hunted", self._offered_by, early)

    def _codes(self, labels: Mapping[str, str | Answer | None]) -> dict[str, int]:
        codes: dict[object, int] = {name: code for code, name in enumerate(self._workspace.refresh().classes)}
        codes.update([(None, UNANSWERED), *CODE_OF_ANSWER.items()])
        if not hasattr(labels, "items"):
            raise FailrankError(f"labels: needs a dict of item to class name, not a {type(labels).__name__}")
        for item, label in labels.items():
            if not isinstance(label, str | Answer | None) or label not in codes:
                raise FailrankError(f"has no class named {label!r}, given for {item!r}", path=self.path)
        return {item: codes[label] for item, label in labels.items()}

    def undo(self) -> list[str]:
        """Take back your latest `label` call, key press or import. Returns its items: none if nothing is left."""
        return self._log.undo_by_name()

    def labels(self) -> dict[str, str]:
        """The class of every item that has one."""
        return {item: answer for item, answer in self.answers().items() if isinstance(answer, str)}

    def answers(self) -> dict[str, str | Answer]:
        """As `labels`, with the items answered "none of these classes", "bad image" or "skip" too."""
        codes, classes = self._workspace.answers_by_name(), self._workspace.classes
        return {item: ANSWER_OF_CODE.get(code) or classes[code] for item, code in codes.items()}

    def team(self, *, overlap: float | None = None) -> dict[str, Any]:
        """The labelers, their agreement and their conflicts. `overlap` sets the share of images that two are given."""
        folder = self._workspace.refresh().folder
        if overlap is not None:
            if not isinstance(overlap, int | float) or not 0 <= overlap <= 1:
                raise FailrankError(f"overlap: must be a share from 0 to 1, not {overlap!r}")
            set_overlap(folder.database, float(overlap))
        return team_summary(folder, self._log)

    def image(self, item: str) -> Image.Image:
        """The upright RGB image that both the model and the labeler get."""
        return self._workspace.refresh().image(self._row(item))

    def status(self) -> dict[str, Any]:
        """Counts and set-up, as `failrank status --json` prints them."""
        workspace, folder = self._workspace.refresh(), self._workspace.folder
        counts = workspace.counts(workspace.log.answers())  # First: computing the cache again can add a note.
        settings, root = folder.settings, folder.image_root()
        return {
            "path": str(folder.path),
            "items": len(folder.row_of),
            "indexing": indexing_status(folder),
            **counts,
            "classes": self.classes,
            "images": str(root) if root else None,
            "source": str(folder.source()) if root else None,
            "model": settings.model.name if settings.model else None,
            "version": workspace.version,
            "further_models": list(further_models(folder)),
            "train": str(train) if (train := folder.training_root()) else None,
            "holdout": str(holdout) if (holdout := folder.holdout_root()) else None,
            "metadata": metadata_fields(folder.database),
            "context": settings.context,
            "encoder": settings.encoder,
            "set_aside": folder.set_aside(),
            "notes": list(settings.notes),
            "warnings": model_warnings(folder, workspace.log.answers().codes),
        }

    def import_labels(self, file: PathLike) -> int:
        """Store a file's labels, all or nothing, as one step for `undo`. Returns how many changed."""
        return import_labels(self._workspace.refresh().folder, self._log, user_path(file))

    def export_labels(self, file: PathLike, format: str | None = None) -> int:
        """Write the answers, and return how many. The format may come from the extension."""
        return export_labels(self._workspace.refresh().folder, self._log, user_path(file), format)

    @property
    def _log(self) -> LabelLog:
        return self._workspace.log.by(self._annotator)

    def _row(self, item: str) -> int:
        if (row := self._workspace.folder.row_of.get(item)) is None:
            raise no_row_for(self._workspace.folder, item)
        return row
