"""The public facade, which addresses a project by item name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from failrank.errors import FailrankError
from failrank.evaluation.comparison import Protocol
from failrank.files import PathLike, is_path, user_path
from failrank.formats.labels.choices import TableChoices
from failrank.formats.labels.import_words import change_count, replacement_note
from failrank.generation.plan import Generation
from failrank.inference.ray_connection import cluster_named
from failrank.jobs import tasks
from failrank.jobs.terminal import run_in_place
from failrank.ranking.registry import DEFAULT_SELECTOR, SELECTORS, selector_names
from failrank.ranking.selector import Options
from failrank.records import (
    ANSWER_OF_CODE,
    CODE_OF_ANSWER,
    UNANSWERED,
    Answer,
    Estimate,
    QueueEntry,
    check_whole,
    log_note,
)
from failrank.results import (
    CertifiedNorm,
    CertifyResult,
    Comparison,
    GeneratedCase,
    IndexingStatus,
    Mode,
    Noise,
    Origin,
    Report,
    Run,
    RunWithCases,
    SimulationResult,
    Status,
    SyncResult,
    TeamSummary,
    Version,
)
from failrank.state.auditing import close_audits
from failrank.state.model_files import changed_model_warnings
from failrank.state.partial import unknown_item_error, waiting_among
from failrank.state.version_list import latest_version
from failrank.store.label_log import LabelLog
from failrank.training.plan import Training
from failrank.workflows.certify.request import Certification
from failrank.workflows.compare.request import (
    DEFAULT_BUDGET,
    DEFAULT_PICKS,
    DEFAULT_SELECTORS,
    ComparisonMode,
    ComparisonRequest,
)
from failrank.workflows.ingest.request import Attachment, Embedding, Recipe, SyncRequest
from failrank.workflows.report.request import ReportRequest
from failrank.workflows.retrain.request import ModelExport, Promotion, Round, Simulation
from failrank.workspace import Workspace


class Project:
    """A pool of images, a model's predictions for it, and its labels. Get one from `create` or `open`.

    An item is an image's path under the pool's folder, or its row number as text in a project made from arrays alone.
    Every method sees what other processes have stored, and raises `FailrankError` on bad input. Long work shows its
    progress on standard error, and notes go to the `failrank` logger. A result that is a dict has the keys that the
    matching command prints with `--json`.
    """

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
        classes: PathLike | Sequence[str] | Mapping[int, str] | Mapping[str, int] | None = None,
        train: PathLike | None = None,
        *,
        holdout: PathLike | None = None,
        labels: PathLike | None = None,
        truth: PathLike | None = None,
        item_column: str | int | None = None,
        label_column: str | int | None = None,
        count_from: int | None = None,
        metadata: PathLike | None = None,
        weights: PathLike | None = None,
        encoder: str | None = None,
        encoder_size: int | None = None,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        crop: bool | float | None = None,
        bgr: bool | None = None,
        scale: int | None = None,
        outputs: str | None = None,
        pixel_range: Sequence[float] | None = None,
        background: bool = False,
        ray: str | None = None,
    ) -> "Project":
        """Make a project, and return when it can rank. On an error nothing is left behind.

        Args:
            path: The folder to make it in.
            images: The pool: a folder, an archive, a manifest, or a Parquet or NumPy file. Without one,
                items are row numbers as text.
            model: A Hugging Face name or folder, `timm:NAME`, `torchvision:NAME`, a model file, `file.py:factory`,
                or a torch module.
            probs: In place of a model, its predictions: a table, DataFrame or array with a column for each class,
                or with each item's class and confidence, or with a single score.
            embeddings: Context embeddings (N, D), in place of the encoder's.
            classes: Names in the model's order, a mapping between names and numbers, or a file of either.
            train: The training set, one sub-folder for each class.
            holdout: An evaluation set, laid out likewise.
            labels: A CSV file of labels to start from.
            truth: A CSV file of true labels, kept for simulation. No selector sees it.
            item_column: As in `import_labels`, for `labels` and `truth`.
            label_column: Likewise.
            count_from: Likewise.
            metadata: A CSV file with a row for each item, whose other columns the report slices by.
            weights: A file of weights to load into the model.
            encoder: A Hugging Face image encoder, or "none". The default is facebook/dinov2-small.
            encoder_size: The side of the encoder's input in pixels, which is rounded to whole patches. For DINOv2 the
                default is 224 on a GPU or for up to 2,000 images, and otherwise near the images' own size.
            size: The side of the model's square input, or its height and width, in pixels.
            mean: Subtracted from pixels in [0, 1] before the model: one number, or three.
            std: Divides the pixels after that.
            crop: True for a centre crop, or the share of the side that it keeps. False for the whole image.
            bgr: Whether the model takes its channels in BGR order, which `mean` and `std` then follow.
            scale: 255 for a model that takes pixels from 0 to 255, in which `mean` and `std` then are.
            outputs: "logits", "log-probabilities", "probabilities" or "sigmoids". By default the model is tried.
            pixel_range: The values for black and for white in images of more than eight bits.
            background: Return once a first, random slice can be ranked, and leave a process that indexes the rest.
            ray: The address of a Ray cluster to index on.

        Returns:
            The new project, open.
        """
        recipe = Recipe(
            images=images,
            model=model,
            probs=probs,
            embeddings=embeddings,
            classes=classes,
            train=train,
            holdout=holdout,
            labels=labels,
            truth=truth,
            table=TableChoices(item_column, label_column, count_from),
            metadata=metadata,
            weights=weights,
            encoder=encoder,
            encoder_size=encoder_size,
            size=size,
            mean=mean,
            std=std,
            crop=crop,
            bgr=bgr,
            scale=scale,
            outputs=outputs,
            pixel_range=pixel_range,
            background=background,
            ray=ray,
        )
        run_in_place(tasks.CREATE, recipe, user_path(path))
        return cls(Workspace(user_path(path), None if is_path(model) else model))

    @classmethod
    def open(cls, path: PathLike, *, annotator: str | None = None) -> "Project":
        """Open a project. There is nothing to close, and the app may be running on it.

        Args:
            path: The project's folder.
            annotator: The name that labels are stored and undone under. By default it is the login name.

        Returns:
            The project.
        """
        return cls(Workspace(user_path(path)), annotator)

    @property
    def path(self) -> Path:
        """The project's folder, as an absolute path."""
        return self._workspace.path

    @property
    def classes(self) -> list[str]:
        """The class names, in the model's order."""
        return list(self._workspace.classes)

    @property
    def items(self) -> list[str]:
        """The names of the indexed items: sorted, or in row order if there are no images."""
        workspace = self._workspace.refresh()
        return sorted(workspace.row_of) if workspace.folder.settings.images else list(workspace.names)

    @property
    def version(self) -> int:
        """The model version in use. 0 is the original."""
        return self._workspace.folder.versions.current()

    def index(self, *, background: bool = False, ray: str | None = None) -> IndexingStatus | None:
        """Go on with the images that wait to be indexed.

        Args:
            background: Leave it to another process. Otherwise this does it, or waits for the one that does.
            ray: A Ray cluster's address, or "none". By default it is that of the last run.

        Returns:
            `status()["indexing"]`, which is None once the pool is complete.
        """
        cluster_named(ray)
        self._workspace.refresh().index(ray, background)
        return self._workspace.refresh().indexing()

    def pause_indexing(self) -> IndexingStatus | None:
        """Stop the indexer, whichever process it is, until `index` is called.

        Returns:
            `status()["indexing"]`, which is None once the pool is complete.
        """
        self._workspace.refresh().pause_indexing()
        return self._workspace.refresh().indexing()

    def queue(
        self,
        n: int,
        selector: str = DEFAULT_SELECTOR,
        *,
        seed: int = Options.seed,
        k: int = Options.k,
        passes: int = Options.passes,
    ) -> list[QueueEntry]:
        """Rank the unlabeled items, under every stored label.

        Args:
            n: The most items to return.
            selector: One of the names that `selectors` gives. Its class's docstring has the method and the paper.
            seed: For the selectors in which chance plays a part.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.

        Returns:
            The items that most deserve a label, best first. Skipped items come last.
        """
        check_whole("n", n, 0)
        workspace = self._workspace
        ranking = workspace.rank(int(n), selector, Options(seed, k, passes))
        self._offered_by |= dict.fromkeys(ranking.rows.tolist(), selector)
        predicted = workspace.signals.predicted
        return [
            QueueEntry(workspace.names[row], float(priority), workspace.classes[predicted[row]])
            for row, priority in zip(ranking.rows, ranking.priorities, strict=True)
        ]

    def audit(self, n: int, seed: int = 0) -> list[str]:
        """Draw a stratified random sample of the unlabeled items, for `estimate`.

        Each call is a new, independent audit, and all are stored. Their items are never trained on.

        Args:
            n: The most items to draw.
            seed: For the draw.

        Returns:
            The items. Answer them with `label`, in this order; you may stop anywhere.
        """
        check_whole("n", n, 0)
        check_whole("seed", seed, 0)
        rows = self._workspace.refresh().audit(min(int(n), len(self._workspace.names)), int(seed)).tolist()
        for row in rows:
            self._offered_by.pop(row, None)
        return [self._workspace.names[row] for row in rows]

    def audit_queue(self) -> list[str]:
        """List what the audits still wait for.

        Returns:
            The drawn items that have no answer yet, in the order to answer them.
        """
        return [self._workspace.names[row] for row in self._workspace.refresh().audit_state().owed]

    def close_audits(self) -> int:
        """End every audit where its answers end, which frees the rest of its items for training.

        Returns:
            How many items were freed.
        """
        return close_audits(self._workspace.refresh().folder, self._workspace.answers())

    def estimate(self) -> Estimate:
        """Estimate the accuracy of the version in use on the pool, from the audits.

        Images that no audit covers are left out, and counted in `not_audited`. While `answers_needed` is above 0, the
        figure rests on too few answers to be quoted.

        Returns:
            The accuracy and the failures not yet found, each with a 95% interval.

        Raises:
            FailrankError: No audit has answers yet. The message says how to get some.
        """
        workspace = self._workspace.refresh()
        predicted = workspace.signals.predicted  # First: computing the cache again can set images aside.
        estimate = workspace.audit_state().estimate(predicted)
        return replace(estimate, notes=(*changed_model_warnings(workspace.folder), *estimate.notes))

    def report(self, html: PathLike | None = None) -> Report:
        """Report how accurate the version in use is, and what is wrong with it.

        Args:
            html: A file to write the report to, with pictures, to send to others.

        Returns:
            The `estimate`, the figures by class, the failure `groups`, the `slices` and the labels to `review`.
        """
        return self._workspace.run(tasks.REPORT, ReportRequest(None if html is None else str(user_path(html))))

    def review(self, labels: Mapping[str, str | Answer | None]) -> None:
        """Store labels that had a second look. Changed or not, they leave the review queue and the conflicts.

        Args:
            labels: An answer for each item, as for `label`.
        """
        if by_row := {self._row(item): code for item, code in self._codes(labels).items()}:
            self._workspace.review(by_row, self._annotator)

    def selectors(self) -> dict[str, str | None]:
        """List the selectors.

        Returns:
            Every selector's name, with None if this project can use it, or else the reason that it cannot.
        """
        workspace = self._workspace.refresh()
        obstacles = {name: workspace.selector_obstacle(name, Options()) for name in SELECTORS}
        return {name: str(obstacle) if obstacle else None for name, obstacle in obstacles.items()}

    def near_duplicates(self, item: str) -> list[str]:
        """Find an item's near-duplicates.

        Args:
            item: Its name.

        Returns:
            The other items that look all but the same, and have the same prediction.
        """
        return [self._workspace.names[row] for row in self._workspace.refresh().near_duplicates(self._row(item))]

    def compare(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | bool | None = None,
        audit: bool = False,
        budget: int | None = None,
        batch: int = Protocol.batch,
        seeds: int = Protocol.seeds,
        start: int = Protocol.start,
        seed: int = Options.seed,
        k: int = Options.k,
        passes: int = Options.passes,
    ) -> Comparison:
        """Replay the labeling loop for each selector or, with no truth, list their picks. No label is stored.

        Args:
            selectors: Their names, or "all" for every one that the project can use.
            truth: A CSV file of true labels. By default the project's own, if it has one; False for none.
            audit: Score the selectors on the project's audit instead.
            budget: Labels to spend, 500 by default; or picks to list, 50 by default.
            batch: Labels between re-rankings.
            seeds: How many runs, wherever chance plays a part.
            start: Random labels that every selector is given first, outside the budget.
            seed: That of the first run.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.

        Returns:
            Each selector's figures or picks, under `selectors`. `mode` is "replay", "audit" or "picks".
        """
        file = None if truth is None or isinstance(truth, bool) else str(user_path(truth))
        with_truth = self._workspace.has_truth() if truth is None else bool(truth)
        names = selector_names(DEFAULT_SELECTORS if selectors is None else selectors)
        if budget is None:
            budget = DEFAULT_BUDGET if with_truth else DEFAULT_PICKS
        protocol = Protocol(budget, batch, seeds, start)
        if audit and truth:
            raise FailrankError("give either the truth or audit, and not both")
        mode: ComparisonMode = "audit" if audit else "replay" if with_truth else "picks"
        return self._workspace.run(
            tasks.COMPARE, ComparisonRequest(names, mode, file, protocol, Options(seed, k, passes))
        )

    def retrain(
        self,
        *,
        mode: Mode = Training.mode,
        soft_labels: bool = Training.soft_labels,
        augment: bool = Training.augment,
        control: bool = False,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = Training.seed,
        cases: bool = Training.cases,
    ) -> Version:
        """Train a new version from the one in use, and measure its gain. It is not promoted.

        Args:
            mode: "finetune", "last_layer" or "scratch". A project without a model trains a head on its embeddings.
            soft_labels: Also learn from the ranker's guesses for the unlabeled pool.
            augment: Shift and mirror the images, if the model's predictions withstand that.
            control: Repeat the newest round of this mode without its new labels; or else train without any.
            steps: Training steps. By default they follow from the amount of data.
            batch: Images a step. By default it follows from their size and number.
            learning_rate: By default it follows from the model's size.
            seed: For all that is random.
            cases: Also learn from the generated cases that were accepted.

        Returns:
            The new version, as `versions` lists it. Its gain is under `holdout`, if a holdout or an audit measured it.
        """
        training = Training(mode, soft_labels, steps, batch, learning_rate, seed, augment, cases)
        number = self._workspace.run(tasks.RETRAIN, Round(training, control))
        return next(record for record in self.versions() if record["version"] == number)

    def versions(self) -> list[Version]:
        """List the model versions.

        Returns:
            Every finished round, oldest first. Version 0, the original model, is not among them.
        """
        return self._workspace.versions()

    def promote(self, version: int | None = None) -> int:
        """Score the pool with a version, and rank by it from now on. Every label is kept.

        Args:
            version: 0 is the original model. By default it is the newest round that had new labels.

        Returns:
            The version that is now in use.
        """
        number = latest_version(self._workspace.folder) if version is None else version
        self._workspace.run(tasks.PROMOTE, Promotion(number))
        return int(number)

    def roll_back(self) -> int:
        """Undo the last promotion.

        Returns:
            The version that is in use again.
        """
        return self._workspace.roll_back()

    def export_model(self, path: PathLike, version: int | None = None) -> int:
        """Write a retrained version's weights. A file that is there already is backed up first.

        Args:
            path: A .safetensors file, or a new folder if the model is a Hugging Face one.
            version: By default it is the retrained one in use, or else the newest.

        Returns:
            The version that was written.
        """
        if version is None:
            version = self.version or latest_version(self._workspace.folder)
        self._workspace.run(tasks.EXPORT_MODEL, ModelExport(version, str(user_path(path))))
        return int(version)

    def attach(
        self, *, train: PathLike | None = None, holdout: PathLike | None = None, metadata: PathLike | None = None
    ) -> None:
        """Give the project any of these, in place of what it has.

        Args:
            train: The training set: class folders, an archive of them, or a table with labels.
            holdout: An evaluation set, given likewise.
            metadata: A CSV file with a row for each item, whose other columns the report slices by.
        """
        for note in self._workspace.run(tasks.ATTACH, Attachment(train, holdout, metadata)):
            log_note(note)

    def add_model(
        self,
        model: PathLike,
        *,
        weights: PathLike | None = None,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        crop: bool | float | None = None,
        bgr: bool | None = None,
        scale: int | None = None,
        outputs: str | None = None,
    ) -> None:
        """Add a further model of the same classes, for DeepXplore and the selector `disagreement`.

        Args:
            model: Any that `create` takes, but for a module in memory.
            weights: A file of weights to load into it.
            size: The side of its square input, or its height and width, in pixels.
            mean: Subtracted from pixels in [0, 1] before it: one number, or three.
            std: Divides the pixels after that.
            crop: True for a centre crop, or the share of the side that it keeps. False for the whole image.
            bgr: Whether it takes its channels in BGR order.
            scale: 255 if it takes pixels from 0 to 255.
            outputs: What it gives, as in `create`.
        """
        recipe = Recipe(
            model=model,
            weights=weights,
            size=size,
            mean=mean,
            std=std,
            crop=crop,
            bgr=bgr,
            scale=scale,
            outputs=outputs,
        )
        for note in self._workspace.run(tasks.ADD_MODEL, recipe):
            log_note(note)

    def forget_model(self, name: str) -> None:
        """Drop a further model. Its files are not touched.

        Args:
            name: One of `status()["further_models"]`.
        """
        self._workspace.forget_model(name)

    def generate(
        self,
        method: str = Generation.method,
        *,
        seeds: int | None = None,
        source: Origin = Generation.source,
        seed: int = Generation.seed,
        transformations: Sequence[str] = Generation.transformations,
        calls: int = Generation.calls,
        keep: int = Generation.keep,
        epsilon: float = Generation.epsilon,
        against: Sequence[str | int] = (),
    ) -> RunWithCases:
        """Make and store images that change the prediction of the version in use.

        DeepTest is from Tian et al., ICSE 2018, and DeepXplore from Pei et al., SOSP 2017.

        Args:
            method: "deeptest", "deepxplore", "fgsm", "bim", "pgd", "jsma", "deepfool" or "cw".
            seeds: How many images to start from: by default 100, or 16 for inputs over 64 px.
            source: Where to take them: "pool", "train" or "holdout".
            seed: For all that is random.
            transformations: Those that DeepTest may use. By default it uses all.
            calls: Of the model for each source, in DeepTest's search over stacked transformations.
            keep: The most of DeepTest's failures to save for each source.
            epsilon: The most that FGSM, BIM and PGD may change a pixel in [0, 1].
            against: DeepXplore's other models, by version or name. By default it takes all.

        Returns:
            The run, as `runs` lists it, with its cases under `failures`.
        """
        names: Any = (transformations, against)
        plan = Generation(method, seeds, source, seed, names[0], calls, keep, epsilon, names[1])
        number = self._workspace.run(tasks.GENERATE, plan)
        return {**self._workspace.run_numbered(number), "failures": self.cases(number)}

    def runs(self) -> list[Run]:
        """List the runs of `generate`.

        Returns:
            Every run, oldest first, with its settings and figures but without its cases.
        """
        return self._workspace.runs()

    def cases(self, run: int | None = None) -> list[GeneratedCase]:
        """List generated cases.

        Args:
            run: A run's number. By default the cases of all runs are listed.

        Returns:
            Each case with its file, its source, its `decision`, and what bars it from training, if anything.
        """
        workspace = self._workspace.refresh()
        return workspace.cases(None if run is None else workspace.run_numbered(run)["run"])

    def review_cases(self, decisions: Mapping[int, bool | None]) -> None:
        """Decide on generated cases, all or nothing.

        Args:
            decisions: By id, True to accept a case for retraining, False to reject it, or None to undo either.
        """
        self._workspace.decide_cases(decisions, self._annotator)

    def delete_run(self, run: int) -> None:
        """Delete a run with its cases and their files. Versions that learned from them stay as they are.

        Args:
            run: Its number.
        """
        self._workspace.delete_run(run)

    def certify(
        self,
        items: Sequence[str] | str | None = None,
        *,
        n: int | None = None,
        source: Origin = Certification.source,
        seed: int = Certification.seed,
        norm: CertifiedNorm = Certification.norm,
        versions: Sequence[int] | int | str | None = None,
        epsilon: float | None = None,
        timeout: float = Certification.timeout,
        noise: Noise | None = None,
        confidence: float = Certification.confidence,
    ) -> CertifyResult:
        """Find, for each image, a radius within which its prediction is proved to stay, and the smallest attack.

        docs/certify.md gives the methods' papers, and the assumptions that a proof rests on.

        Args:
            items: Names in `source`.
            n: Without `items`, this many random ones: by default 20, or 3 for a larger network.
            source: "pool", "train" or "holdout".
            seed: For the random choice.
            norm: "linf" or "l2".
            versions: Their numbers, or "all". By default it is the one in use.
            epsilon: Also decide each image at this size, for pixels in [0, 1].
            timeout: The most seconds that this decision may take for an image.
            noise: "uniform" or "gaussian": also find how much such noise a prediction withstands.
            confidence: The probability with which it must withstand it.

        Returns:
            A certificate for each version and image under `images`, and certified accuracy under `curves`.
        """
        request = Certification(items, n, source, seed, norm, versions, epsilon, timeout, noise, confidence)
        return self._workspace.run(tasks.CERTIFY, request)

    def sync(
        self, images: PathLike | None = None, *, probs: Any = None, embeddings: Any = None, ray: str | None = None
    ) -> SyncResult:
        """Take in the images that were added, moved, changed or removed. A label follows its picture.

        Args:
            images: Where the pool is now, if not where it was.
            probs: For the new images, if the project was made from probabilities.
            embeddings: For the new images, if the project was made from embeddings.
            ray: The address of a Ray cluster to index on.

        Returns:
            The names that were `added`, `changed`, `moved`, `removed` and `resaved`, and the files `set_aside`.
        """
        return self._workspace.run(tasks.SYNC, SyncRequest(images, probs, embeddings, ray))

    def embed(self, encoder: str | None = None, *, encoder_size: int | None = None, ray: str | None = None) -> Status:
        """Embed the pool again, and rank by that context once it is whole. Labels and audits stay valid.

        Other processes can label meanwhile. A call that was cut short goes on where it stopped.

        Args:
            encoder: A Hugging Face image encoder. By default it is the project's, or else facebook/dinov2-small.
            encoder_size: As in `create`. By default the project's encoder keeps its size.
            ray: The address of a Ray cluster to embed on.

        Returns:
            The project's `status` afterwards.
        """
        self._workspace.run(tasks.EMBED, Embedding(encoder, encoder_size, ray))
        return self.status()

    def simulate(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | None = None,
        rounds: int = Simulation.rounds,
        labels: int = Simulation.labels,
        seeds: int = Simulation.seeds,
        mode: Mode = Training.mode,
        soft_labels: bool = Training.soft_labels,
        augment: bool = Training.augment,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = Training.seed,
        k: int = Options.k,
        passes: int = Options.passes,
    ) -> SimulationResult:
        """Compare selectors by simulated rounds of labeling and retraining, from the original model. Nothing is stored.

        Args:
            selectors: Their names, or "all" for every one that the project can use.
            truth: A CSV file of true labels. By default it is the project's own.
            rounds: How many rounds.
            labels: Simulated labels in each round.
            seeds: How many runs for each selector.
            mode: As for `retrain`.
            soft_labels: As for `retrain`.
            augment: As for `retrain`.
            steps: As for `retrain`.
            batch: As for `retrain`.
            learning_rate: As for `retrain`.
            seed: That of the first run.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.

        Returns:
            Each selector's holdout accuracy and loss by round, under `selectors`.
        """
        names = selector_names(Simulation.selectors if selectors is None else selectors)
        file = None if truth is None else str(user_path(truth))
        training = Training(mode, soft_labels, steps, batch, learning_rate, seed, augment)
        request = Simulation(names, file, rounds, labels, seeds, training, Options(seed, k, passes))
        return self._workspace.run(tasks.SIMULATE, request)

    def label(self, labels: Mapping[str, str | Answer | None]) -> None:
        """Store answers in one transaction, which is on disk when this returns.

        Args:
            labels: For each item a class name, an `Answer`, or None to remove its label.
        """
        codes = self._codes(labels)
        early = {item: codes.pop(item) for item in waiting_among(self._workspace.folder, codes)}
        by_row = {self._row(item): code for item, code in codes.items()}
        self._log.record(by_row, "hunted", self._offered_by, early)
        self._workspace.record_pictures(by_row)

    def undo(self) -> list[str]:
        """Take back your latest `label` call, key press or import.

        Returns:
            Its items, or none if nothing is left to undo.
        """
        return self._log.undo_by_name()

    def labels(self) -> dict[str, str]:
        """List the labels.

        Returns:
            The class of every item that has one.
        """
        return {item: answer for item, answer in self.answers().items() if isinstance(answer, str)}

    def answers(self) -> dict[str, str | Answer]:
        """List the labels, and the answers that are not a class.

        Returns:
            The class name or the `Answer` of every item that has either.
        """
        codes = self._workspace.answers_by_name()
        return {item: ANSWER_OF_CODE.get(code) or self._workspace.classes[code] for item, code in codes.items()}

    def team(self, *, overlap: float | None = None) -> TeamSummary:
        """Say who has labeled what, and how well they agree.

        Args:
            overlap: Set the share of images, from 0 to 1, that a second labeler is given too.

        Returns:
            The `labelers`, their `agreement`, and the `conflicts` that are not settled.
        """
        workspace = self._workspace.refresh()
        if overlap is not None:
            if not isinstance(overlap, int | float) or not 0 <= overlap <= 1:
                raise FailrankError(f"overlap: must be a share from 0 to 1, not {overlap!r}")
            workspace.set_overlap(float(overlap))
        return workspace.team()

    def image(self, item: str) -> Image.Image:
        """Read an item's image.

        Args:
            item: Its name.

        Returns:
            The upright RGB image that both the model and the labeler get.
        """
        return self._workspace.refresh().image(self._row(item))

    def status(self) -> Status:
        """Describe the project.

        Returns:
            Its counts, its set-up, and the `notes` and `warnings` about that.
        """
        return self._workspace.status()

    def import_labels(
        self,
        file: PathLike,
        *,
        dry_run: bool = False,
        item_column: str | int | None = None,
        label_column: str | int | None = None,
        count_from: int | None = None,
    ) -> int:
        """Store a file's labels, all or nothing, as one step for `undo`.

        If it replaces labels, a warning on the `failrank` logger says how many, and whose.

        Args:
            file: A table, class folders, or another tool's export.
            dry_run: Check, count and warn, but store nothing.
            item_column: The table's column of items, by its header or by its number from 1.
            label_column: Its column of labels, likewise.
            count_from: The number of the first class, 0 or 1, where the file gives classes by number.

        Returns:
            How many labels were new or changed.
        """
        choices = TableChoices(item_column, label_column, count_from)
        preview = self._workspace.import_labels(user_path(file), self._annotator, dry_run=dry_run, choices=choices)
        if preview["replaced"]:
            log_note(replacement_note(preview, dry_run))
        return change_count(preview)

    def export_labels(self, file: PathLike, format: str | None = None) -> int:
        """Write the answers to a file or a folder.

        Args:
            file: Where to write them.
            format: One of those in docs/label-formats.md. By default it follows from the extension.

        Returns:
            How many were written.
        """
        return self._workspace.export_labels(user_path(file), format)

    @property
    def _log(self) -> LabelLog:
        return self._workspace.log.by(self._annotator)

    def _codes(self, labels: Mapping[str, str | Answer | None]) -> dict[str, int]:
        codes: dict[object, int] = {name: code for code, name in enumerate(self._workspace.refresh().classes)}
        codes.update([(None, UNANSWERED), *CODE_OF_ANSWER.items()])
        if not hasattr(labels, "items"):
            raise FailrankError(f"labels: needs a dict of item to class name, not a {type(labels).__name__}")
        for item, label in labels.items():
            if not isinstance(label, str | Answer | None) or label not in codes:
                raise FailrankError(f"has no class named {label!r}, given for {item!r}", path=self.path)
        return {item: codes[label] for item, label in labels.items()}

    def _row(self, item: str) -> int:
        if (row := self._workspace.row_of.get(item)) is None:
            raise unknown_item_error(self._workspace.folder, item)
        return row
