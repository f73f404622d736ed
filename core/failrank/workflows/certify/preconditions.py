"""Whether a project can be certified, found without loading its model."""

from failrank.errors import FailrankError
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.predictor import Predictor
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.request import Certification


def check_can_certify(predictor: Predictor, request: Certification) -> None:
    if obstacle := predictor.obstacle("radius") or origin_obstacle(predictor.folder, request.source):
        raise FailrankError(f"certifying {obstacle}", path=predictor.folder.path)
    versions_of(predictor.folder, request)


def versions_of(folder: ProjectFolder, request: Certification) -> list[int]:
    if request.versions == ("all",):
        return [0, *folder.versions.numbers()]
    return [folder.versions.check(number) for number in request.versions] or [folder.versions.current()]
