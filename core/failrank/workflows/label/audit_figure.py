"""The accuracy so far, as the card shows it."""

from typing import Any

from failrank.formats.report.words import percent, unfound_text
from failrank.records import Ints
from failrank.state.auditing import AuditState
from failrank.wording.project import counted

_REACHES = (1, 2, 3, 5, 10)


def audit_figure(audit_state: AuditState, predicted: Ints) -> dict[str, Any]:
    figure = None
    if (pool := audit_state.accuracy(predicted)) and not (pool.open and audit_state.to_first_sweep):
        estimate = audit_state.estimate_from(pool)
        needs = {reach: pool.labels_for(reach / 50) for reach in _REACHES}
        figure = {
            "accuracy": percent(estimate.accuracy),
            "interval": f"{percent(estimate.low)} to {percent(estimate.high)}" if pool.open else None,
            "about": f"95% interval, from {counted(estimate.audit_labels, 'audit label')}. "
            f"Failures not yet found: {unfound_text(vars(estimate))}.",
            "waiting": audit_state.waiting if pool.open else 0,
            "notes": estimate.notes,
            "needs": {reach: more and max(more - audit_state.waiting, 1) for reach, more in needs.items()},
        }
    return {
        "skips": len(audit_state.skipped),
        "figure": figure,
        "toFirstFigure": audit_state.to_first_sweep,
        "reaches": _REACHES,
    }
