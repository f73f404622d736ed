"""The original model's probabilities and the embeddings: read from the cache, or computed again if it has none."""

import shutil
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.indexing import index_images, sample_images
from failrank.records import Floats, Progress, counted, log_note
from failrank.state.in_sync import check_in_sync
from failrank.state.model_files import FOLLOWED_CHANGE, MODEL_FILES, mark_as_changed, stamp_files, witness_gaps
from failrank.state.model_spec import load_classifier
from failrank.store.folder import ProjectFolder

if TYPE_CHECKING:
    from failrank.models.encoder import Encoder

_REFERENCE_TOLERANCE = 1e-3
# Another device or precision stays within this.
_ANOTHER_MODEL = 0.02


def output_names(folder: ProjectFolder) -> list[str]:
    if folder.settings.no_model:
        return ["embeddings"]
    return ["probs"] if folder.settings.context == "probabilities" else ["probs", "embeddings"]


def original_probs(folder: ProjectFolder, progress: Progress) -> Floats:
    return _outputs(folder, progress)["probs"]


def context_embeddings(folder: ProjectFolder, progress: Progress) -> Floats:
    kind = output_names(folder)[-1]
    return as_context(kind, _outputs(folder, progress)[kind])


def as_context(kind: str, values: Floats) -> Floats:
    """Embeddings as they are, or what stands in for them where a project has only "probs"."""
    if kind == "embeddings":
        return values
    logs = np.log(values + 1e-8)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def load_encoder(folder: ProjectFolder, progress: Progress) -> "Encoder | None":
    if not (folder.settings.encoder and folder.settings.encoder_side):
        return None
    progress("Loading the encoder", 0, 0)
    from failrank.models.encoder import Encoder

    return Encoder(folder.settings.encoder, folder.settings.encoder_side, folder.settings.side_always_holds)


def _outputs(folder: ProjectFolder, progress: Progress) -> dict[str, Floats]:
    """Return the array of each of the `output_names`."""
    needed = output_names(folder)
    found = {name: array for name in needed if (array := folder.home_of(name).get(name)) is not None}
    missing = [name for name in needed if name not in found]
    for name in missing:
        if folder.home_of(name) is folder.inputs:
            raise FailrankError("is missing or damaged; restore it from a copy", path=folder.inputs.path(name))
    if "embeddings" in missing and ProjectFolder(folder.path).settings.context_key != folder.settings.context_key:
        raise FailrankError("was embedded again meanwhile; try again", path=folder.path)
    if missing:
        found |= _index_again(folder, missing, progress)
    return found


def _index_again(folder: ProjectFolder, missing: list[str], progress: Progress) -> dict[str, Floats]:
    settings = folder.settings
    root = folder.image_root()
    if root is None or not root.is_dir():
        raise FailrankError("no such folder, and the project's cache has to be computed from its images", path=root)
    check_in_sync(folder, progress)
    keep_features = "embeddings" in missing and settings.context == "model"
    classifier = None
    encoder = None
    stamps = stamp_files(settings.model, folder.path) if settings.model else []
    if settings.model and ("probs" in missing or keep_features):
        progress("Loading the model", 0, 0)
        try:
            classifier = load_classifier(settings.model, folder.path)
            count = classifier.probe(sample_images(root, folder.names, settings.pixel_ranges)[:2])
            if count != (outputs := len(folder.class_list.first_names)):
                raise FailrankError(f"now gives {count} classes; the project has {outputs}", path=classifier.name)
        except FailrankError as error:
            if settings.context == "model" or folder.read_only or not _has_successor(folder):
                raise
            log_note(f"Version 0 could not score the pool again, and goes without. {error}")
            probs = _leave_gaps(folder)
            return {"probs": probs} | (
                _index_again(folder, ["embeddings"], progress) if "embeddings" in missing else {}
            )
    if "embeddings" in missing:
        encoder = load_encoder(folder, progress)
    index = index_images(
        root,
        list(folder.row_of),
        classifier,
        encoder,
        keep_features,
        folder.journal,
        progress,
        None,
        settings.pixel_ranges,
    )
    if not index.names:
        raise FailrankError("none of the project's images can be read", path=root)

    if ProjectFolder(folder.path).naming != folder.naming:
        raise FailrankError("was synced while its cache was being computed; try again", path=folder.path)

    # An image that has gone keeps its label. Its row only holds a place, which setting it aside makes known.
    folder.add_set_aside(index.unreadable)
    if index.unreadable:
        log_note(f"Set aside {counted(len(index.unreadable), 'image')} that can no longer be read.")
    arrays: dict[str, Floats] = {}
    for name in missing:
        computed = getattr(index, name)
        filler = 1 / computed.shape[1] if name == "probs" else 0
        arrays[name] = np.full((len(folder.names), computed.shape[1]), filler, computed.dtype)
        arrays[name][[folder.row_of[item] for item in index.names]] = computed
    if settings.model and "probs" in arrays:
        rows = np.intersect1d(folder.rows_of(index.names), np.arange(len(settings.model.witness)))
        gap = witness_gaps(settings.model, rows, arrays["probs"][rows]).max(initial=0)
        if gap > _ANOTHER_MODEL and _has_successor(folder) and FOLLOWED_CHANGE not in settings.notes:
            if folder.read_only:
                raise FailrankError(
                    "has changed, and version 0's predictions went with the cache", path=settings.model.name
                )
            log_note("Version 0's model has changed, so it cannot score the pool again, and goes without.")
            arrays["probs"] = _leave_gaps(folder)
            mark_as_changed(folder, stamps)
        else:
            if gap > _REFERENCE_TOLERANCE:
                folder.add_note(FOLLOWED_CHANGE)
                log_note(FOLLOWED_CHANGE)
            MODEL_FILES.put(folder, stamps)
            if not folder.read_only:
                folder.versions.arrays(0).path("gaps").unlink(missing_ok=True)
    for name, array in arrays.items():
        folder.home_of(name).put(name, array)
    shutil.rmtree(folder.journal, ignore_errors=True)
    return arrays


def _has_successor(folder: ProjectFolder) -> bool:
    """Whether the project can rank by an added version, and so need not end with the model that it began with."""
    return any(not added.further for added in folder.versions.register().added.values()) or bool(
        folder.versions.root(folder.versions.current())
    )


def _leave_gaps(folder: ProjectFolder) -> Floats:
    outputs = len(folder.class_list.first_names)
    folder.versions.arrays(0).put("gaps", np.ones(len(folder.names), dtype=bool))
    folder.home_of("probs").put("probs", probs := np.full((len(folder.names), outputs), 1 / outputs, np.float32))
    return probs
