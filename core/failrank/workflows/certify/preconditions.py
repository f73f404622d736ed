"""Whether a project can be certified, found without loading its model."""

from failrank.errors import FailrankError
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.predictor import Predictor, predictor_of
from failrank.state.version_edits import further_models
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.request import Certification


def check_can_certify(predictor: Predictor, request: Certification) -> None:
    chosen = map(predictor.of_version, versions_of(predictor.folder, request))
    obstacles = (version.obstacle("run") for version in chosen)
    if obstacle := next(filter(None, obstacles), None) or origin_obstacle(predictor.folder, request.source):
        raise FailrankError(f"certifying {obstacle}", path=predictor.folder.path)


def versions_of(folder: ProjectFolder, request: Certification) -> list[int]:
    if request.versions == ("all",):
        left_out = {*folder.versions.register().hidden, *further_models(folder).values()}
        shown = sorted({0, *folder.versions.numbers()} - left_out | {folder.versions.current()})
        versions = [predictor_of(folder, number) for number in shown]
        return [each.version for each in versions if each.has_model] or shown
    return [folder.versions.check(number) for number in request.versions] or [folder.versions.current()]
