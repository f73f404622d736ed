"""The models that can be set against the one in use: the project's other versions, and further models."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.files import is_path
from failrank.formats.classes import told_apart
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.obstacles import Ability, Lack, Obstacle
from failrank.records import Floats, Ints, Progress, no_progress
from failrank.state.model_spec import load_classifier, model_settings, prepare_model
from failrank.state.predictor import ModulePredictor, Predictor, predictor_of
from failrank.state.recipe import ModelRecipe
from failrank.store.database import get_setting, put_setting
from failrank.store.folder import ProjectFolder
from failrank.store.settings import ModelSettings

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier

_SETTING = "further_models"
# Each costs a pass over the pool.
_MAX_VERSIONS = 4
_COMPARED = 200


class FurtherModel(ModulePredictor):
    """Another model of the same classes. It has learned none of the project's labels, and has no stored scores."""

    def __init__(self, folder: ProjectFolder, name: str, settings: ModelSettings) -> None:
        super().__init__(folder, 0, settings)
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_original(self) -> bool:
        return False

    def obstacle(self, ability: Ability) -> Obstacle | None:
        file = self.settings.missing_file(self.folder.path)
        return Obstacle(Lack.FURTHER_MODEL_GONE, file, self.name) if file else self.lack(ability)

    def load(self, progress: Progress) -> "Classifier":
        progress(f"Loading {self.name}", 0, 0)
        classifier = load_classifier(self.settings, self.folder.path)
        _fit_classes(self.folder, classifier)
        return classifier

    def on_disk(self) -> Floats | None:
        return None

    def probabilities(self, progress: Progress) -> Floats:
        return self.score_pool(progress)

    @property
    def _stamp(self) -> str:
        return self.settings.attached


def further_models(folder: ProjectFolder) -> dict[str, ModelSettings]:
    with folder.database.reading() as connection:
        stored = get_setting(connection, _SETTING) or {}
    return {name: ModelSettings.from_values(values) for name, values in stored.items()}


def voters(predictor: Predictor, with_retrained: bool = True, every: bool = False) -> list[Predictor]:
    """The models beside `predictor`. Of the retrained ones they are the newest few, unless `every` one is wanted."""
    folder = predictor.folder
    retrained = [number for number in folder.versions.numbers() if number != predictor.version and with_retrained]
    retrained = [number for number in retrained if not predictor.of_version(number).is_outgrown]
    numbers = [0] * bool(predictor.version) + (retrained if every else retrained[-_MAX_VERSIONS:])
    further = [FurtherModel(folder, name, settings) for name, settings in further_models(folder).items()]
    return [*map(predictor.of_version, numbers), *further]


def voters_named(predictor: Predictor, names: Sequence[str]) -> list[Predictor]:
    """A version goes by its number too."""
    known = {voter.name: voter for voter in voters(predictor, every=True)}
    found = [known.get(name) or known.get(f"version {name}") for name in names]
    if None in found:
        others = f"choose from {', '.join(known)}" if known else "there is none"
        unknown = names[found.index(None)]
        raise FailrankError(f"{unknown!r} is not one of its other models; {others}", path=predictor.folder.path)
    return list({voter.name: voter for voter in found if voter}.values())


def committee_obstacle(committee: Sequence[Predictor]) -> Obstacle | None:
    if not committee:
        return Obstacle(Lack.NO_SECOND_MODEL)
    return next(filter(None, (voter.obstacle("score") for voter in committee)), None)


def votes(committee: Sequence[Predictor], progress: Progress) -> Ints:
    """The result is (N, voters). Each one's are cached, so that a new version costs only its own pass."""
    columns = []
    for voter in committee:
        cache = voter.folder.cache
        if (column := cache.get(name := f"vote-{voter.key}")) is None or voter.is_original:
            column = voter.score_pool(progress).argmax(axis=1).astype(np.int32)
            if voter.version:  # Or a label that it learned would come back as a vote.
                column = np.where(voter.learned(), voter.of_version(0).probabilities(progress).argmax(axis=1), column)
            cache.put(name, column)
        columns.append(column)
    return np.column_stack(columns)


def add_model(folder: ProjectFolder, recipe: ModelRecipe, progress: Progress) -> list[str]:
    """The same model given again takes its own place. Returns notes."""
    if not is_path(recipe.model):
        raise FailrankError("model: a further model must be a spec, such as file.py:factory, so that it can be loaded")
    root = folder.pool_root()
    notes = list[str]()
    settings = model_settings(recipe, folder.path)
    progress("Loading the model", 0, 0)
    ranges = folder.settings.pixel_ranges
    settings, classifier = prepare_model(
        settings, recipe, folder.path, sample_images(root, folder.names, ranges), notes
    )
    _fit_classes(folder, classifier)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(folder.usable()))[:_COMPARED]
    files = ImageFiles(root, [folder.names[row] for row in rows], classifier, ranges)
    places, images = next(files.batches("", no_progress))
    theirs = classifier.predict(images)[0]
    ours = predictor_of(folder, 0).probabilities(progress)[rows[places]]
    if (agreed := np.mean(theirs.argmax(axis=1) == ours.argmax(axis=1))) < min(2 / len(folder.classes), 0.5):
        notes.append(
            f"{settings.name} agrees with the project's model on {agreed:.0%} of {len(places)} images. "
            "Check its class order and normalisation."
        )
    if classifier.classes and set(told_apart(classifier.classes)) != set(folder.classes):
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
    given = classifier.probe(sample_images(folder.pool_root(), folder.names, folder.settings.pixel_ranges)[:2])
    if given != len(folder.classes):
        raise FailrankError(f"gives {given:,} classes; the project has {len(folder.classes):,}", path=classifier.name)
    names = told_apart(classifier.classes or [])
    if names != folder.classes and set(names) == set(folder.classes):
        classifier.class_order = [names.index(name) for name in folder.classes]
