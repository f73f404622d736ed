"""An audit's part in a round: its images never train, and with their weights they can measure the gain."""

import numpy as np

from failrank.jobs.auditing import Survey
from failrank.jobs.retraining.material import Material
from failrank.ranking.selector import Signals
from failrank.records import Progress, is_open, is_verdict


def set_audit_aside(material: Material, survey: Survey, signals: Signals, progress: Progress) -> list[str]:
    """It becomes the holdout if the material has none. Returns notes for the round."""
    if not survey.audits:
        return []
    material.set_aside(np.flatnonzero(survey.drawn), signals.duplicates.counts(survey.drawn) > 0, progress)
    weights = np.zeros(len(survey.codes))
    for part in survey.parts:
        weights[part.rows] += part.share * part.stands_for
    rows = np.flatnonzero((weights > 0) & is_verdict(survey.codes))
    if material.holdout is not None or len(rows) == 0:
        return []
    material.measure_on(rows, survey.codes, progress, weights)
    gaps = int(np.sum(is_open(survey.codes[survey.counted_rows])))
    return [f"Audit images that were skipped or passed over are left out of the figures: {gaps:,}."] * bool(gaps)
