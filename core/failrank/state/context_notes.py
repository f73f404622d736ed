"""What a user should know about a project's context, for as long as it holds."""

from failrank.records import counted
from failrank.state.predictor import predictor_of
from failrank.store.folder import ProjectFolder

# Notes are stored as sentences, so these tell the ones about a weak context.
NO_ENCODER = "The context encoder is not available."
_HIDDEN = "The model hides its features"
HIDDEN_FEATURES = f"{_HIDDEN}, so look-alike images are found by its class scores."
_WEAK = "Look-alikes are judged by the model's own"
_TRAINING_SET = (
    "The training set gives the classes their examples, but the classifier learns only from the pool. For it to learn "
    "from those images too, copy their class folders into the pool's folder, sync, and import that folder as labels."
)
_HOLDOUT = (
    "The holdout measures the rounds of a model that you add, and its copies are kept out of rounds and of exports for "
    "training. The classifier that learns from your labels is measured by audits instead."
)


def weak_context_note(has_model: bool, has_images: bool) -> str:
    remedy = (
        "To fix this and keep your labels, run `failrank embed`, or use “Change the embeddings” on the Project page."
        if has_images
        else "To fix this, make the project again with its images (--images) or independent embeddings (--embeddings)."
    )
    return (
        f"{_WEAK} {'features' if has_model else 'probabilities'}, which share its blind spots. Confident mistakes "
        f"will be missed, and the queue may be no better than deepgini's. {remedy}"
    )


def trained_on_notes(folder: ProjectFolder, version: int) -> list[str]:
    if not (count := int((folder.versions.trained_elsewhere(version) & ~folder.removed).sum())):
        return []
    if folder.versions.is_from_labels(version):
        return [f"The figures leave out {counted(count, 'image')} whose labels version {version} has learned."]
    return [
        f"The figures leave out {counted(count, 'image')} that version {folder.versions.root(version)} was trained on. "
        "If those were the hardest images, it looks better than it is. To compare it fairly with another version, use "
        "`failrank check`."
    ]


def gap_notes(folder: ProjectFolder, version: int) -> list[str]:
    count = int((folder.versions.gaps(version) & ~folder.removed).sum())
    images = counted(count, "image")
    return [f"The queue and the figures leave out {images} that version {version} has no prediction for."] * bool(count)


def current_notes(folder: ProjectFolder) -> list[str]:
    """The stored notes, with those on the context brought up to date, and those on the version in use."""
    return [*_context_notes(folder), *trained_on_notes(folder, folder.versions.current()), *labeled_set_notes(folder)]


def labeled_set_notes(folder: ProjectFolder) -> list[str]:
    """Say what the training set and the holdout are good for while no model is in use."""
    if not folder.versions.is_from_labels(folder.versions.current()):
        return []
    return [_TRAINING_SET] * bool(folder.settings.train) + [_HOLDOUT] * bool(folder.settings.holdout)


def _context_notes(folder: ProjectFolder) -> list[str]:
    settings = folder.settings
    if settings.context != "encoder":
        weak = weak_context_note(settings.model is not None, settings.images is not None)
        return [weak if note.startswith(_WEAK) else note for note in settings.notes]
    notes = [note for note in settings.notes if not note.startswith((NO_ENCODER, _HIDDEN, _WEAK))]
    if not (in_use := predictor_of(folder)).scores_new_images:
        notes.append(
            f"Version {in_use.version} was trained on the project's earlier embeddings. It keeps its predictions, "
            "but cannot score new images. Retrain and promote before you add any with a sync."
        )
    return notes
