"""Why a project cannot run a method, found without loading its model."""

from importlib.util import find_spec

from failrank.errors import FailrankError
from failrank.generation.plan import ATTACKS, WITHOUT_GRADIENTS, Generation
from failrank.obstacles import Lack, Obstacle
from failrank.state.committee import committee_obstacle, voters, voters_named
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.predictor import Predictor


def method_obstacle(predictor: Predictor, method: str) -> Obstacle | None:
    if method in WITHOUT_GRADIENTS:
        return predictor.obstacle("run")
    if obstacle := predictor.obstacle("gradients"):
        return obstacle
    if method in ATTACKS:
        return (
            None if find_spec("art" if method == "jsma" else "foolbox") else Obstacle(Lack.NO_EXTRA, detail="attacks")
        )
    return None if rivals(predictor) else Obstacle(Lack.NO_SECOND_MODEL_WITH_GRADIENTS)


def rivals(predictor: Predictor, names: tuple[str, ...] = ()) -> list[Predictor]:
    """DeepXplore's other models are those named, or else all that give gradients."""
    if not names:
        return [voter for voter in voters(predictor) if not voter.lack("gradients")]
    committee = voters_named(predictor, names)
    for voter in committee:
        if lack := voter.lack("gradients"):
            raise FailrankError(f"deepxplore {lack}", path=voter.name)
    return committee


def check_can_generate(predictor: Predictor, plan: Generation) -> None:
    obstacle = method_obstacle(predictor, plan.method) or origin_obstacle(predictor.folder, plan.source)
    if not obstacle and plan.method == "deepxplore":
        obstacle = committee_obstacle(rivals(predictor, plan.against))
    if obstacle:
        raise FailrankError(f"{plan.method} {obstacle}", path=predictor.folder.path)
