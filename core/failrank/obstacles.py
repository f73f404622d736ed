"""Why a project cannot do something, as a value that callers can compare."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Literal

# What a model may be asked for. "run" is to run on images, and "score" to give the pool's probabilities by any means.
Ability = Literal[
    "run",
    "score",
    "gradients",
    "export",
    "finetune",
    "last_layer",
    "scratch",
    "dropout",
    "features",
    "surprise",
    "activity",
    "coverage",
    "radius",
    "mutation",
]


class Lack(Enum):
    NO_MODEL = auto()
    NO_MODEL_IN_VERSION = auto()
    NO_MODEL_YET = auto()  # The project was made without one.
    NO_PREDICTIONS = auto()  # Likewise, where a fixed head would do too.
    MODEL_IN_MEMORY = auto()
    MODEL_GONE = auto()
    IMAGES_GONE = auto()
    UNSUPPORTED = auto()  # by the model's kind or its layers
    NO_TRAINING_SET = auto()
    TRAINING_SET_GONE = auto()
    NO_EMBEDDER = auto()
    NO_HOLDOUT = auto()
    HOLDOUT_GONE = auto()
    NO_SECOND_MODEL = auto()
    NO_SECOND_MODEL_WITH_GRADIENTS = auto()
    NO_FURTHER_MODEL = auto()
    NO_EXTRA = auto()


# These are here and not in wording/, because errors and `Project.selectors` quote them.
_TEXTS = {
    Lack.NO_MODEL: "needs the model, and this project has only its probabilities",
    Lack.NO_MODEL_IN_VERSION: "needs a model, and version {detail} was added as saved predictions",
    Lack.NO_MODEL_YET: "needs a model that runs on images, and none is in use: add one (add-version --promote)",
    Lack.NO_PREDICTIONS: (
        "needs a model's predictions, and no model is in use: keep what your labels have taught as a version "
        "(retrain --promote), or add a model (add-version --promote)"
    ),
    Lack.MODEL_IN_MEMORY: "needs the model, which was passed in memory; give it as file.py:factory",
    Lack.MODEL_GONE: "needs the model, and {path} is gone",
    Lack.IMAGES_GONE: "needs the images, and {path} is gone",
    Lack.UNSUPPORTED: "{detail}",
    Lack.NO_TRAINING_SET: "needs the training set, and this project has none (attach --train)",
    Lack.TRAINING_SET_GONE: "needs the training set, and {path} is gone",
    Lack.NO_EMBEDDER: (
        "needs an encoder or a model to embed the training set with: run `failrank embed`, "
        "or add a model (add-version --promote)"
    ),
    Lack.NO_HOLDOUT: "needs the holdout, and this project has none (attach --holdout)",
    Lack.HOLDOUT_GONE: "needs the holdout, and {path} is gone",
    Lack.NO_SECOND_MODEL: "needs a second model: retrain once, or add one (add-version)",
    Lack.NO_SECOND_MODEL_WITH_GRADIENTS: (
        "needs a second model with gradients: retrain once, or add one (add-version)"
    ),
    Lack.NO_FURTHER_MODEL: "needs a further model here (attach --model), since retrained versions know the real labels",
    Lack.NO_EXTRA: "needs the extra `{detail}`: pip install '.[{detail}]' in failrank's folder",
}


@dataclass(frozen=True)
class Obstacle:
    """As text it reads on from the name of what it prevents: "retraining needs the model, and ..."."""

    lack: Lack
    path: Path | None = None  # of what is gone
    detail: str = ""  # the extra's name, a version's number, or what trying the model showed

    def __str__(self) -> str:
        return _TEXTS[self.lack].format(path=self.path, detail=self.detail)


NO_SOLVERS = Obstacle(Lack.NO_EXTRA, detail="solvers")
