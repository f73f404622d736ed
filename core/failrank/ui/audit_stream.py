"""The audit's part in a reply to the card: the next images to mix in, and the figure so far."""

from typing import Any

import numpy as np

from failrank.formats.report.words import percent, unfound_text
from failrank.records import UNANSWERED, Ints, is_open
from failrank.ui.describe import counted
from failrank.workspace import Workspace

Json = dict[str, Any]

_HELD = 8
# Small audits, so that each is stratified by a ranker that has learned more than the last one's.
_DRAWN, _MOST_OF_POOL = 24, 0.1
_LOW_STOCK = 3
_REACHES = (1, 2, 3, 5, 10)


def audit_stream(workspace: Workspace, wanted: bool) -> tuple[Ints, Json]:
    """Draws a new audit if the card wants images and is running out of them."""
    survey = workspace.survey()
    if wanted and len(survey.owed) < min(_LOW_STOCK, (survey.codes == UNANSWERED).sum()):
        size = min(_DRAWN, max(int(_MOST_OF_POOL * is_open(survey.codes).sum()), _LOW_STOCK))
        workspace.audit(size, seed=0, background=True)
        survey = workspace.survey()
    rows, skipped, predicted = survey.owed[:_HELD], survey.skipped[:_HELD], workspace.signals.predicted
    figure = None
    if (pool := survey.accuracy(predicted)) and not (pool.open and survey.to_first_sweep):
        estimate = survey.estimate(predicted)
        needs = {reach: pool.labels_for(reach / 50) for reach in _REACHES}
        figure = {
            "accuracy": percent(estimate.accuracy),
            "interval": f"{percent(estimate.low)} to {percent(estimate.high)}" if pool.open else None,
            "about": f"95% interval, from {counted(estimate.audit_labels, 'audit label')}. "
            f"Failures not yet found: {unfound_text(vars(estimate))}.",
            "waiting": survey.waiting if pool.open else 0,
            "notes": estimate.notes,
            "needs": {reach: more and max(more - survey.waiting, 1) for reach, more in needs.items()},
        }
    return np.concatenate([rows, skipped]), {
        "queue": [workspace.names[row] for row in rows],
        "skipped": [workspace.names[row] for row in skipped],
        "skips": len(survey.skipped),
        "figure": figure,
        "toFirstFigure": survey.to_first_sweep,
        "reaches": _REACHES,
    }
