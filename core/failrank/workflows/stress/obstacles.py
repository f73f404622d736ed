"""Why a project cannot run a method, found without loading its model."""

from importlib.util import find_spec

from failrank.errors import FailrankError
from failrank.generation.plan import ATTACKS, Generation
from failrank.state.committee import NO_SECOND_MODEL, Voter, no_votes, voters, voters_named
from failrank.state.predictor import no_model, no_training_set, not_in_model
from failrank.store.folder import ProjectFolder


def no_method(folder: ProjectFolder, method: str, module: object) -> str | None:
    """A reason reads on from the method's name."""
    if (reason := no_model(folder, module)) or method == "deeptest":
        return reason
    if reason := not_in_model(folder, "gradients"):
        return reason
    if method in ATTACKS:
        installed = find_spec("art" if method == "jsma" else "foolbox")
        return None if installed else "needs the extra `attacks`: pip install '.[attacks]' in failrank's folder"
    return None if rivals(folder) else NO_SECOND_MODEL.replace("model:", "model with gradients:", 1)


def no_origin(folder: ProjectFolder, origin: str) -> str | None:
    if origin == "train":
        return no_training_set(folder)
    if origin == "holdout" and not ((root := folder.holdout_root()) and root.is_dir()):
        return f"needs the holdout, and {f'{root} is gone' if root else 'this project has none (attach --holdout)'}"
    return None


def rivals(folder: ProjectFolder, names: tuple[str, ...] = ()) -> list[Voter]:
    """DeepXplore's other models: those named, or else all that give gradients."""
    version = folder.versions.current()
    committee = voters_named(folder, version, names) if names else voters(folder, version)
    lacking = {
        voter.name: why for voter in committee if voter.settings and (why := voter.settings.lacks.get("gradients"))
    }
    if names and lacking:
        raise FailrankError(f"deepxplore {next(iter(lacking.values()))}", path=next(iter(lacking)))
    return [voter for voter in committee if voter.name not in lacking]


def check_can_generate(folder: ProjectFolder, plan: Generation, module: object) -> None:
    reason = no_method(folder, plan.method, module) or no_origin(folder, plan.source)
    if not reason and plan.method == "deepxplore":
        reason = no_votes(folder, rivals(folder, plan.against), module)
    if reason:
        raise FailrankError(f"{plan.method} {reason}", path=folder.path)
