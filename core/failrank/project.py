"""The public facade, which addresses a project by item name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from failrank.files import PathLike, is_path, user_path
from failrank.formats.labels.choices import TableChoices
from failrank.inference.ray_connection import cluster_named
from failrank.jobs import tasks
from failrank.jobs.terminal import run_in_place
from failrank.project_parts.classes import ClassesPart
from failrank.project_parts.exploring import ExploringPart
from failrank.project_parts.finishing import FinishingPart
from failrank.project_parts.labeling import LabelingPart
from failrank.project_parts.measuring import MeasuringPart
from failrank.project_parts.mutation import MutationPart
from failrank.project_parts.sheets import SheetsPart
from failrank.project_parts.stress import StressPart
from failrank.project_parts.text_search import TextSearchPart
from failrank.project_parts.versions import VersionsPart
from failrank.records import (
    log_note,
)
from failrank.results import (
    IndexingStatus,
    Status,
    SyncResult,
)
from failrank.workflows.ingest.request import Attachment, Embedding, Recipe, SyncRequest
from failrank.workspace import Workspace


class Project(
    LabelingPart,
    ExploringPart,
    SheetsPart,
    FinishingPart,
    ClassesPart,
    MeasuringPart,
    VersionsPart,
    StressPart,
    MutationPart,
    TextSearchPart,
):
    """A pool of images, its labels, and a model's predictions if it has a model. Get one from `create` or `open`.

    An item is an image's path under the pool's folder, or its row number as text in a project made from arrays alone.
    Every method sees what other processes have stored, and raises `FailrankError` on bad input. Long work shows its
    progress on standard error, and notes go to the `failrank` logger. A result that is a dict has the keys that the
    matching command prints with `--json`.
    """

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
        """Make a project, and return when its images can be labeled. On an error nothing is left behind.

        With neither `model` nor `probs` it has no model. A small classifier on the embeddings, the head, then learns
        from every label.

        Args:
            path: The folder to make it in.
            images: The images to label: a folder, an archive, a table of paths, or a Parquet or NumPy file. Without
                them, items are row numbers as text.
            model: A Hugging Face name or folder, `timm:NAME`, `torchvision:NAME`, a model file, `file.py:factory`,
                or a torch module.
            probs: In place of a model, its predictions: a table, DataFrame or array with a column for each class,
                or with each item's class and confidence, or with a single score.
            embeddings: Your own embeddings of the images, as an array (N, D) or a file, in place of the encoder's.
            classes: Names in the model's order, a mapping between names and numbers, or a file of either. Without
                a model they may be left out: they then come from `train`, `holdout` and `labels`, or are added later.
            train: The model's training set: class folders, an archive of them, or a table with labels.
            holdout: Labeled images that are used only to measure models, given like `train`.
            labels: Labels to start from, in any format that `import_labels` reads.
            truth: The true classes, in any such format. They are used only to simulate labeling.
            item_column: The column of items in `labels` and `truth`, by its header or by its number from 1.
            label_column: Their column of labels, given in the same way.
            count_from: The number of the first class, 0 or 1, where they give classes by number.
            metadata: A table with a row for each item, whose other columns you can filter and report by.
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
            outputs: "logits", "log-probabilities", "probabilities" or "sigmoids". By default it is detected.
            pixel_range: The values for black and for white in images of more than eight bits.
            background: Return once the first images can be labeled, and index the rest in another process.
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

    def index(self, *, background: bool = False, ray: str | None = None) -> IndexingStatus | None:
        """Continue indexing the images that `background=True` or a pause has left.

        Args:
            background: Index in another process, and return at once. Otherwise this returns when all is indexed.
            ray: A Ray cluster's address, or "none". By default it is that of the last run.

        Returns:
            `status()["indexing"]`, which is None once the pool is complete.
        """
        cluster_named(ray)
        self._workspace.refresh().index(ray, background)
        return self._workspace.refresh().indexing()

    def pause_indexing(self) -> IndexingStatus | None:
        """Pause indexing, whichever process is doing it, until `index` is called.

        Returns:
            `status()["indexing"]`, which is None once the pool is complete.
        """
        self._workspace.refresh().pause_indexing()
        return self._workspace.refresh().indexing()

    def attach(
        self, *, train: PathLike | None = None, holdout: PathLike | None = None, metadata: PathLike | None = None
    ) -> None:
        """Add a training set, a holdout or metadata, or replace the one that the project has.

        Args:
            train: The training set: class folders, an archive of them, or a table with labels.
            holdout: Labeled images that are used only to measure models, given like `train`.
            metadata: A table with a row for each item, whose other columns you can filter and report by.
        """
        for note in self._workspace.run(tasks.ATTACH, Attachment(train, holdout, metadata)):
            log_note(note)

    def sync(
        self, images: PathLike | None = None, *, probs: Any = None, embeddings: Any = None, ray: str | None = None
    ) -> SyncResult:
        """Take in the images that were added, moved, changed or removed. A label follows its picture.

        Args:
            images: Where the pool is now, if not where it was.
            probs: Predictions for the new images, if the project was made from saved predictions.
            embeddings: Embeddings for the new images, if the project was made from your own.
            ray: The address of a Ray cluster to index on.

        Returns:
            The names that were `added`, `changed`, `moved`, `removed` and `resaved`, and the files `set_aside`.
        """
        return self._workspace.run(tasks.SYNC, SyncRequest(images, probs, embeddings, ray))

    def embed(self, encoder: str | None = None, *, encoder_size: int | None = None, ray: str | None = None) -> Status:
        """Compute the embeddings again, and use them once all are done. Labels and audits stay valid.

        Other processes can label meanwhile. After an interruption, the next call continues where it stopped.

        Args:
            encoder: A Hugging Face image encoder. By default it is the project's, or else facebook/dinov2-small.
            encoder_size: As in `create`. By default the project's encoder keeps its size.
            ray: The address of a Ray cluster to embed on.

        Returns:
            The project's `status` afterwards.
        """
        self._workspace.run(tasks.EMBED, Embedding(encoder, encoder_size, ray))
        return self.status()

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
