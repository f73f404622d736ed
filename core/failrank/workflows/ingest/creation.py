"""Making a project. Quick checks come first, and it appears only once it can rank: its pool, or a first slice."""

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from failrank.devices import VARIABLE
from failrank.errors import FailrankError
from failrank.files import user_path
from failrank.formats.labels.reading import has_hunted_rows
from failrank.inference.indexing import Index, index_images, sample_images, unreadable_among
from failrank.inference.ray_connection import check_cluster, cluster_named
from failrank.records import DEFAULT_ENCODER, UNANSWERED, Floats, Progress, log_note
from failrank.results import ContextKind, ModelInspection
from failrank.state.context_notes import HIDDEN_FEATURES, NO_ENCODER, labeled_set_notes, weak_context_note
from failrank.state.model_checks import MODEL_CHECK, inspect_new_model, model_warnings
from failrank.state.model_files import MODEL_FILES, stamp_files
from failrank.state.model_spec import model_settings, prepare_model
from failrank.state.predictor import predictor_of
from failrank.state.signals import build_graph, get_ready_to_rank
from failrank.state.training_fit import embed_training_sample
from failrank.state.truth import chosen_by_a_selector
from failrank.store.backlog import Known, Run
from failrank.store.catalog import open_backlog
from failrank.store.drafts import journal_beside, new_project_folder
from failrank.store.folder import ProjectFolder, write_catalog
from failrank.store.metadata import store_metadata, store_source_metadata
from failrank.store.mounts import network_warnings
from failrank.store.settings import Location, ModelSettings, Settings
from failrank.workflows.ingest.class_names import ClassNames
from failrank.workflows.ingest.draft_sources import DraftSources
from failrank.workflows.ingest.pool import Pool
from failrank.workflows.ingest.request import NOTHING_TO_LEARN_FROM, Recipe
from failrank.workflows.ingest.staged.control import index_in_background, owner_of
from failrank.workflows.ingest.staged.first_slice import in_random_order, index_first_slice

if TYPE_CHECKING:
    from failrank.models.encoder import Encoder

_SET_ASIDE_LOGGED = 10
_REFERENCE_ITEMS = 32


@dataclass(frozen=True)
class _Rest:
    """What a first slice leaves. `given` holds the user's arrays, with a row for each of `order`."""

    order: list[str]
    waiting: int
    given: dict[str, Floats]
    rate: float


def create_project(path: Path, recipe: Recipe, progress: Progress) -> None:
    recipe.check()
    if cluster := cluster_named(recipe.ray):
        check_cluster(cluster)
    with new_project_folder(path) as draft:
        for warning in network_warnings(path):  # At once, as indexing may take hours.
            log_note(warning)
        model = model_settings(recipe, path) if recipe.model is not None else None
        sources = DraftSources(path, draft, recipe)
        sources.open(progress)
        with sources.reporting_sources():
            notes, set_aside = _fill(draft, path, recipe, model, sources, progress)
    _log_outcome(notes, set_aside)
    if recipe.background:
        index_in_background(ProjectFolder(path), recipe.ray)


def _fill(
    draft: Path, path: Path, recipe: Recipe, model: ModelSettings | None, sources: DraftSources, progress: Progress
) -> tuple[list[str], dict[str, str]]:
    """Returns the notes and warnings, and the files that were set aside."""
    recipe = replace(recipe, labels=sources.labels_in(recipe.labels), truth=sources.labels_in(recipe.truth))
    names = ClassNames(
        replace(recipe, train=sources.roots.get("train"), holdout=sources.roots.get("holdout")), sources.classes
    )
    survey = sources.survey
    notes = survey.notes
    pool = Pool(recipe, sources.listing, names, notes)
    sample = sample_images(pool.root, pool.listed, survey.ranges) if pool.root else []

    classifier = None
    stamps = stamp_files(model, path) if model else []
    if model is not None:
        progress("Loading the model", 0, 0)
        model, classifier = prepare_model(model, recipe, path, sample, notes)
        if "features" in model.lacks and recipe.encoder == "none" and recipe.embeddings is None:
            notes.append(HIDDEN_FEATURES)
        classes = names.settle(classifier.name, classifier.probe(sample[:2]), classifier.classes, notes)
    elif pool.predictions is not None:
        probs = pool.predictions.matrix
        classes = names.settle(probs.origin, probs.values.shape[1], probs.columns, notes)
    else:
        classes = names.gather(pool.classes_named_in, notes)
    labels, truth = (pool.read_answers(file, classes) for file in (recipe.labels, recipe.truth))
    if recipe.truth is not None and len(truth) < len(pool.listed) and has_hunted_rows(user_path(recipe.truth)):
        raise chosen_by_a_selector(user_path(recipe.truth))
    fair = classifier is not None and recipe.labels is not None and not has_hunted_rows(user_path(recipe.labels))

    def inspect(on_labels: bool) -> ModelInspection | None:
        if not (classifier and pool.root):
            return None
        labeled_set = (sources.roots.get("holdout") or sources.roots.get("train")) if on_labels else None
        tried = labels if fair and on_labels else {}
        found = inspect_new_model(classifier, classes, pool.root, sample, tried, labeled_set, progress, survey.ranges)
        notes.extend(found["warnings"])
        return found

    inspection = None if recipe.background else inspect(on_labels=True)
    encoder = _load_encoder(recipe, sample, len(pool.listed), notes, progress)
    context = _context_kind(recipe, encoder, notes)

    def index_these(items: list[str], progress: Progress) -> Index:
        assert pool.root is not None
        # A cluster takes longer to start than the first slice may.
        cluster = None if recipe.background else cluster_named(recipe.ray)
        journal = journal_beside(draft)
        survey.if_unsettled(pool.root, items, progress)
        return index_images(
            pool.root, items, classifier, encoder, context == "model", journal, progress, cluster, survey.ranges
        )

    index, rest = _index_pool(pool, index_these, recipe.background, notes, progress)
    if recipe.background:
        inspection = inspect(on_labels=rest is None)  # Or else the indexer does that.
    if model is not None and index.probs is not None:
        first = index.probs[:_REFERENCE_ITEMS]
        model = replace(model, witness=first.max(axis=1).tolist(), witness_classes=first.argmax(axis=1).tolist())
    settings = Settings(
        id=uuid.uuid4().hex,
        images=sources.location("images"),
        model=model,
        context=context,
        encoder=encoder.name if encoder else None,
        encoder_side=encoder.side if encoder else None,
        side_always_holds=True,
        train=sources.location("train"),
        holdout=sources.location("holdout"),
        notes=notes,
        partial_probs=pool.predictions is not None and pool.predictions.is_partial,
        array_files={kind: Location.of(file, path) for kind, file in pool.named_files.items()},
        pixel_ranges=survey.ranges,
        no_model=recipe.has_no_model,
    )
    source = Location.of(user_path(recipe.images), path) if recipe.images else None
    folder = write_catalog(draft, settings, classes, index.names, index.digests, index.unreadable, source)
    from_source = sources.listing.metadata if sources.listing else {}
    store_source_metadata(folder.database, {field: folder.by_row(values) for field, values in from_source.items()})
    _store(folder, index, truth, pool.metadata)
    early = {name: code for name, code in labels.items() if name not in folder.row_of} if rest else {}
    folder.label_log().record(folder.by_row(labels), "imported", early=early)
    build_graph(folder, progress)  # Apart, or it would pass for a lost cache and load the networks again.
    get_ready_to_rank(folder, progress)
    if rest:
        known = Known(truth, pool.metadata, from_source, labels if fair else {})
        folder.backlog.write(rest.order, known, rest.given)
        device = os.environ.get(VARIABLE)
        cluster = cluster_named(recipe.ray)
        folder.backlog.put_run(Run(owner_of(path), device, cluster, rate=rest.rate))
        open_backlog(folder, rest.waiting, len(rest.order))
    else:  # Otherwise the indexer does it.
        embed_training_sample(predictor_of(folder), progress, (classifier, encoder))
    if inspection:
        MODEL_CHECK.put(folder, inspection)
    if model:
        MODEL_FILES.put(folder, stamps)
    codes = folder.label_log().answers().codes
    return [*notes, *labeled_set_notes(folder), *model_warnings(folder, codes)], index.unreadable


def _load_encoder(
    recipe: Recipe, sample: list[Image.Image], pool_size: int, notes: list[str], progress: Progress
) -> "Encoder | None":
    if not sample or recipe.embeddings is not None or recipe.encoder == "none":
        return None
    progress("Loading the encoder", 0, 0)
    from failrank.models.encoder import chosen_encoder

    name = recipe.encoder or DEFAULT_ENCODER
    try:
        return chosen_encoder(name, recipe.encoder_size, sample, pool_size)
    except FailrankError as error:
        if name != DEFAULT_ENCODER:
            raise
        if recipe.has_no_model:
            raise FailrankError(
                f"{NOTHING_TO_LEARN_FROM}, and the default encoder cannot be loaded; name another (--encoder), or give "
                f"embeddings (--embeddings). {error}"
            ) from error
        notes.append(f"{NO_ENCODER} {error}")
        return None


def _context_kind(recipe: Recipe, encoder: "Encoder | None", notes: list[str]) -> ContextKind:
    if recipe.embeddings is not None:
        return "given"
    if encoder is not None:
        return "encoder"
    notes.append(weak_context_note(recipe.model is not None, recipe.images is not None))
    return "probabilities" if recipe.model is None else "model"


def _index_pool(
    pool: Pool,
    index_these: Callable[[list[str], Progress], Index],
    sliced: bool,
    notes: list[str],
    progress: Progress,
) -> tuple[Index, _Rest | None]:
    index = Index(names=pool.listed)
    rest = None
    if pool.root is not None:
        left_out = {name: reason for matrix in pool.given.values() for name, reason in matrix.missing().items()}
        if sliced and any(matrix.skips_unreadable for matrix in pool.given.values()):
            left_out = unreadable_among(pool.root, pool.listed, {}, progress) | left_out
        names = [name for name in pool.listed if name not in left_out]
        if sliced:
            index, rest = _first_slice(pool, names, index_these, progress)
        else:
            index = index_these(names, progress)
        index.unreadable |= left_out | pool.set_aside
        if not index.names:
            raise FailrankError("no image is both readable and named in the arrays", path=pool.root)
    for kind, matrix in pool.given.items():
        setattr(index, kind, matrix.rows_for(index.names))
        if unused := matrix.unused_rows:
            notes.append(f"Rows of the {kind} that name no image in the folder were left out: {unused:,}.")
    return index, rest


def _first_slice(
    pool: Pool, names: list[str], index_these: Callable[[list[str], Progress], Index], progress: Progress
) -> tuple[Index, _Rest | None]:
    for matrix in pool.given.values():
        matrix.settle(names)
    order = in_random_order(names)
    index, taken, rate = index_first_slice(order, index_these, progress)
    if taken == len(order):
        return index, None
    return index, _Rest(order, len(order) - taken, {kind: m.rows_for(order) for kind, m in pool.given.items()}, rate)


def _store(
    folder: ProjectFolder,
    index: Index,
    truth: dict[str, int],
    metadata: dict[str, dict[str, str]],
) -> None:
    for name, array in (("probs", index.probs), ("embeddings", index.embeddings)):
        if array is not None:
            folder.home_of(name).put(name, array)
    folder.pictures.put(folder.by_row(index.pictures))
    if truth:
        folder.inputs.put("truth", np.array([truth.get(name, UNANSWERED) for name in index.names], np.int32))
    store_metadata(folder.database, {field: folder.by_row(values) for field, values in metadata.items()})


def _log_outcome(notes: list[str], set_aside: dict[str, str]) -> None:
    for note in notes:
        log_note(note)
    for name, reason in list(set_aside.items())[:_SET_ASIDE_LOGGED]:
        log_note(f"Set aside {name.encode(errors='backslashreplace').decode()}: {reason}")
    if len(set_aside) > _SET_ASIDE_LOGGED:
        log_note(f"Set aside {len(set_aside) - _SET_ASIDE_LOGGED} more; `failrank status --json` lists them all.")
