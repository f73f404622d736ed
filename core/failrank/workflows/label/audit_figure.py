"""The accuracy so far, and when the card may show it."""

from failrank.records import Ints
from failrank.state.auditing import AuditState
from failrank.workflows.label.request import AuditFigure

# These are in points, to each side of the figure.
REACHES = (1, 2, 3, 5, 10)


def audit_figure(audits: AuditState, predicted: Ints) -> AuditFigure | None:
    """There is none until the audits have enough answers, or the whole pool is labeled."""
    if (pool := audits.shown_accuracy(predicted)) is None:
        return None
    needs = {reach: pool.labels_for(reach / 50) for reach in REACHES}
    return AuditFigure(
        estimate=audits.estimate_from(pool),
        is_exact=not pool.open,
        waiting=audits.waiting if pool.open else 0,
        needs={reach: more and max(more - audits.waiting, 1) for reach, more in needs.items()},
    )
