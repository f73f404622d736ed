"""What a round needs and what it would learn from, found without loading the model."""

import numpy as np

from failrank.case_words import tally
from failrank.errors import FailrankError
from failrank.records import UNANSWERED, is_verdict
from failrank.state.auditing import reserved_rows
from failrank.state.cases import trainable_cases
from failrank.state.head_signals import check_taught, withheld_from
from failrank.state.open_project import OpenProject
from failrank.state.partial import check_complete
from failrank.state.predictor import Predictor
from failrank.state.version_classes import known_labels
from failrank.workflows.retrain.request import ModelExport, NextRound, Promotion, Round, Simulation


def check_can_retrain(predictor: Predictor, request: Round | Simulation) -> None:
    check_complete(predictor.folder, "retraining")
    folder = predictor.folder
    if isinstance(request, Simulation):
        start = simulation_start(predictor)
    else:
        start = predictor if request.parent is None else predictor.of_version(request.parent)
        if not start.has_predictions:
            check_taught(folder, withheld_from(folder.label_log().answers(), reserved_rows(folder)), "retraining")
    if obstacle := start.obstacle(request.training.mode):
        task = "training from scratch" if request.training.mode == "scratch" else "retraining"
        raise FailrankError(f"{task} {obstacle}", path=predictor.folder.path)


def simulation_start(in_use: Predictor) -> Predictor:
    """Return version 0 or, where that is no model, the added version that is behind the one in use."""
    start = first if (first := in_use.of_version(0)).has_predictions else in_use.root
    if not start.has_predictions:
        raise FailrankError(
            "simulating rounds needs a model to start from, and none is in use: add one (add-version --promote)",
            path=in_use.folder.path,
        )
    return start


def check_version(predictor: Predictor, request: Promotion | ModelExport) -> None:
    predictor.folder.versions.check(request.version)


def next_round(project: OpenProject) -> NextRound:
    versions = project.folder.versions
    audits = project.audit_state()
    codes = np.where(audits.reserved, UNANSWERED, project.answers().codes)
    known = known_labels(project.folder, project.version, codes)
    ready, bars = trainable_cases(project.folder, codes)
    cases = {case.id for case in ready}
    return NextRound(
        labels=int(np.sum(codes >= 0)),
        new_labels=int(np.sum((codes >= 0) & (codes != known))),
        cases=len(cases),
        new_cases=len(cases - versions.cases(project.version)),
        cases_left_out=tally(bars),
        audit_labels=int(is_verdict(audits.codes[audits.counted_rows]).sum()) if audits.is_representative else 0,
    )
