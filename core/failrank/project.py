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
        """Make a project, and return when it can rank. On an error nothing is left behind.

        With neither `model` nor `probs` it has no model, and a head on the embeddings learns from every label.

        Args:
            path: The folder to make it in.
            images: The pool: a folder, an archive, a manifest, or a Parquet or NumPy file. Without one,
                items are row numbers as text.
            model: A Hugging Face name or folder, `timm:NAME`, `torchvision:NAME`, a model file, `file.py:factory`,
                or a torch module.
            probs: In place of a model, its predictions: a table, DataFrame or array with a column for each class,
                or with each item's class and confidence, or with a single score.
            embeddings: Context embeddings (N, D), in place of the encoder's.
            classes: Names in the model's order, a mapping between names and numbers, or a file of either. Without
                a model they may be left out: they then come from `train`, `holdout` and `labels`, or are added later.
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
