"""What a mutation score is asked for, and why a project cannot give one."""

from dataclasses import dataclass, field

from failrank.errors import FailrankError
from failrank.generation.plan import ORIGINS
from failrank.models.mutation_plan import MutationPlan
from failrank.results import Origin
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.predictor import Predictor


@dataclass(frozen=True)
class MutationTest:
    source: Origin = "pool"  # of the labeled images
    plan: MutationPlan = field(default_factory=MutationPlan)

    def __post_init__(self) -> None:
        if self.source not in ORIGINS:
            raise FailrankError(f"source: must be one of {', '.join(ORIGINS)}, not {self.source!r}")


def check_can_mutate(predictor: Predictor, request: MutationTest) -> None:
    folder = predictor.folder
    if obstacle := predictor.obstacle("mutation") or origin_obstacle(folder, request.source):
        raise FailrankError(f"the mutation score {obstacle}", path=folder.path)
    if request.source == "pool" and not (folder.label_log().answers().codes >= 0).any():
        other = ", or score the holdout (--source holdout)" * (origin_obstacle(folder, "holdout") is None)
        raise FailrankError(f"the mutation score needs labeled images; label some first{other}", path=folder.path)
