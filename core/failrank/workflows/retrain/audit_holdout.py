"""An audit's part in a round: its images never train, and with their weights they can measure the gain."""

import numpy as np

from failrank.ranking.selector import Signals
from failrank.records import Mask, Progress, is_open, is_verdict
from failrank.state.auditing import Survey
from failrank.workflows.retrain.training_data import Material


def set_audit_aside(
    material: Material, survey: Survey, signals: Signals, learned: Mask, progress: Progress
) -> list[str]:
    """It becomes the holdout if the material has none, but for what the parent has `learned`. Returns notes."""
    if not survey.audits:
        return []
    material.set_aside(
        np.flatnonzero(survey.drawn & material.usable), signals.duplicates.with_all_of(survey.drawn), progress
    )
    counts = {"Labels that were not trained on, because an audit drew their images": survey.drawn & (survey.codes >= 0)}
    if material.holdout is None and survey.is_representative:
        weights = np.zeros(len(survey.codes))
        for part in survey.parts:
            weights[part.rows] += part.share * part.stands_for
        judged, spent = (weights > 0) & is_verdict(survey.codes), signals.duplicates.with_all_of(learned)
        material.measure_on(np.flatnonzero(judged & ~spent), survey.codes, progress, weights)
        left_out = "Audit images left out of the figures, because"
        counts[f"{left_out} they were skipped or passed over"] = (weights > 0) & is_open(survey.codes)
        counts[f"{left_out} an earlier version trained on them or on near-duplicates"] = judged & spent
    return [f"{what}: {rows.sum():,}." for what, rows in counts.items() if rows.any()]
