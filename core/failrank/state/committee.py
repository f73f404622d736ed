"""The models that can be set against the one in use: the project's other versions, and further models."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.records import Floats, Ints, Progress, no_progress
from failrank.state.derived import context_embeddings, version_probs
from failrank.state.in_sync import check_in_sync
from failrank.state.measuring import ModelRun
from failrank.state.model_spec import load_classifier, model_settings, prepare_model
from failrank.state.predictor import load_version, no_model, pool_root
from failrank.state.promotion import head_probs, learned_by
from failrank.state.recipe import Recipe, is_path
from failrank.store.database import get_setting, put_setting
from failrank.store.folder import ProjectFolder
from failrank.store.settings import ModelSettings

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier

NO_SECOND_MODEL = "needs a second model: retrain once, or add one (attach --model)"
NO_FURTHER_MODEL = "needs a further model here (attach --model), since retrained versions know the real labels"
_SETTING = "further_models"
# Each costs a pass over the pool.
_MAX_VERSIONS = 4
_COMPARED = 200


@dataclass(frozen=True)
class Voter:
    name: str
    version: int | None = None
    settings: ModelSettings | None = None
    stamp: str = ""  # tells it from an earlier one of the same name

    @property
    def key(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:8]


def further_models(folder: ProjectFolder) -> dict[str, ModelSettings]:
    with folder.database.reading() as connection:
        stored = get_setting(connection, _SETTING) or {}
    return {name: ModelSettings.from_values(values) for name, values in stored.items()}


def voters(folder: ProjectFolder, version: int, with_retrained: bool = True, every: bool = False) -> list[Voter]:
    """All but `version`. Of the retrained ones the newest few, unless `every` one is wanted."""
    retrained = [number for number in folder.versions.numbers() if number != version and with_retrained]
    numbers = [0] * bool(version) + (retrained if every else retrained[-_MAX_VERSIONS:])
    versions = [Voter(f"version {number}", number, stamp=folder.versions.stamp(number)) for number in numbers]
    further = further_models(folder).items()
    return versions + [Voter(name, settings=settings, stamp=settings.attached) for name, settings in further]


def voters_named(folder: ProjectFolder, version: int, names: Sequence[str]) -> list[Voter]:
    """A version goes by its number too."""
    known = {voter.name: voter for voter in voters(folder, version, every=True)}
    found = [known.get(name) or known.get(f"version {name}") for name in names]
    if None in found:
        others = f"choose from {', '.join(known)}" if known else "there is none"
        raise FailrankError(f"{names[found.index(None)]!r} is not one of its other models; {others}", path=folder.path)
    return list({voter.name: voter for voter in found if voter}.values())


def no_votes(folder: ProjectFolder, committee: Sequence[Voter], module: object) -> str | None:
    if not committee:
        return NO_SECOND_MODEL
    for voter in committee:
        if voter.version and folder.settings.model and (reason := no_model(folder, module)):
            return reason
        for location in (voter.settings.location, voter.settings.weights) if voter.settings else ():
            if location and not (file := location.find(folder.path)).exists():
                return f"needs {voter.name}, and {file} is gone (attach --forget-model)"
    return None


def load_voter(folder: ProjectFolder, voter: Voter, module: object, progress: Progress) -> "Classifier":
    if voter.settings is None:
        return load_version(folder, voter.version or 0, module, progress)
    progress(f"Loading {voter.name}", 0, 0)
    classifier = load_classifier(voter.settings, folder.path)
    _fit_classes(folder, classifier)
    return classifier


def votes(folder: ProjectFolder, committee: Sequence[Voter], module: object, progress: Progress) -> Ints:
    """(N, voters). Each one's are cached, so that a new version costs only its own pass."""
    columns = []
    for voter in committee:
        if (column := folder.cache.get(name := f"vote-{voter.key}")) is None or voter.version == 0:
            column = _probabilities(folder, voter, module, progress).argmax(axis=1).astype(np.int32)
            if voter.version:  # Or a label that it learned would come back as a vote.
                column = np.where(
                    learned_by(folder, voter.version), version_probs(folder, 0, progress).argmax(axis=1), column
                )
            folder.cache.put(name, column)
        columns.append(column)
    return np.column_stack(columns)


def _probabilities(folder: ProjectFolder, voter: Voter, module: object, progress: Progress) -> Floats:
    if voter.version == 0:
        return version_probs(folder, 0, progress)
    if voter.version and (scored := folder.versions.arrays(voter.version).get("probs")) is not None:
        return scored
    if voter.version and folder.settings.model is None:
        return head_probs(folder, voter.version, context_embeddings(folder, progress))
    check_in_sync(folder, progress)
    classifier = load_voter(folder, voter, module, progress)
    return ModelRun(classifier, ImageFiles(pool_root(folder), folder.names, classifier), None, progress).probabilities()


def add_model(folder: ProjectFolder, recipe: Recipe, progress: Progress) -> list[str]:
    """The same model given again takes its own place. Returns notes."""
    if not is_path(recipe.model):
        raise FailrankError("model: a further model must be a spec, such as file.py:factory, so that it can be loaded")
    root, notes = pool_root(folder), list[str]()
    settings = model_settings(recipe, folder.path)
    progress("Loading the model", 0, 0)
    settings, classifier = prepare_model(settings, recipe, folder.path, sample_images(root, folder.names), notes)
    _fit_classes(folder, classifier)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(folder.usable()))[:_COMPARED]
    places, images = next(ImageFiles(root, [folder.names[row] for row in rows], classifier).batches("", no_progress))
    theirs, ours = classifier.predict(images)[0], version_probs(folder, 0, progress)[rows[places]]
    if (agreed := np.mean(theirs.argmax(axis=1) == ours.argmax(axis=1))) < min(2 / len(folder.classes), 0.5):
        notes.append(
            f"{settings.name} agrees with the project's model on {agreed:.0%} of {len(places)} images. "
            "Check its class order and normalisation."
        )
    if classifier.classes and set(classifier.classes) != set(folder.classes):
        notes.append(f"{settings.name} names its classes differently, so they are taken in the project's order.")
    settings = replace(settings, attached=uuid.uuid4().hex)
    title = f"{settings.name} with {settings.weights.find(folder.path).name}" if settings.weights else settings.name
    models = {name: each for name, each in further_models(folder).items() if _place(each) != _place(settings)}
    titles = (title if turn == 1 else f"{title} ({turn})" for turn in count(1))
    _store(folder, models | {next(name for name in titles if name not in models): settings})
    return notes


def forget_model(folder: ProjectFolder, name: str) -> None:
    models = further_models(folder)
    if not isinstance(name, str) or name not in models:
        raise FailrankError(f"has no further model {name!r}; it has {', '.join(models) or 'none'}", path=folder.path)
    del models[name]
    _store(folder, models)


def _place(model: ModelSettings) -> object:
    return model.name, model.location, model.weights


def _store(folder: ProjectFolder, models: dict[str, ModelSettings]) -> None:
    with folder.database.writing() as connection:
        put_setting(connection, _SETTING, {name: asdict(each) for name, each in models.items()})


def _fit_classes(folder: ProjectFolder, classifier: "Classifier") -> None:
    given = classifier.probe(sample_images(pool_root(folder), folder.names)[:2])
    if given != len(folder.classes):
        raise FailrankError(f"gives {given:,} classes; the project has {len(folder.classes):,}", path=classifier.name)
    if classifier.classes and classifier.classes != folder.classes and set(classifier.classes) == set(folder.classes):
        classifier.class_order = [classifier.classes.index(name) for name in folder.classes]
