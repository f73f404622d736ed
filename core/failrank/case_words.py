"""Which generated cases can be trained on, in words. Rounds store these sentences, and the front ends show them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from failrank.records import counted
from failrank.results import LeftOutCases


class Bar(Enum):
    """Why a case is not trained on. `Project.cases` gives one of the first five values as "barred"."""

    HOLDOUT_SOURCE = "it was made from a holdout image"
    AUDIT_SOURCE = "it was made from an audit image"
    LEFT_TRAINING_SET = "its source has left the training set"
    LEFT_POOL = "its source has left the pool"
    UNLABELED_SOURCE = "its source has no label"
    PENDING = "it has not been reviewed"
    KEPT_OUT = "it or its source has changed, cannot be read, or is a near-duplicate of a holdout or audit image"
    TURNED_OFF = "the round was set to go without cases"
    CONTROL = "a control round has only its parent's cases"


_FROM_OTHERS = (
    'Models are judged on those images, so generate again from "Images that can train", or with --source auto.'
)
_REMEDIES = {
    Bar.HOLDOUT_SOURCE: _FROM_OTHERS,
    Bar.AUDIT_SOURCE: _FROM_OTHERS,
    Bar.LEFT_TRAINING_SET: "Put the file back, or generate again.",
    Bar.LEFT_POOL: "Put the file back and sync, or generate again.",
    Bar.UNLABELED_SOURCE: "Label the source on the case's card on the Stress page, or import a label for it.",
    Bar.PENDING: "Accept or reject it on the Stress page, or with `failrank cases`.",
    Bar.KEPT_OUT: "Generate again for cases from other images.",
    Bar.TURNED_OFF: 'Retrain with "Learn from accepted cases" on, or without --no-cases.',
    Bar.CONTROL: "An ordinary round learns from it.",
}


def tally(bars: Iterable[Bar | None]) -> list[LeftOutCases]:
    """Count the cases of each reason, the commonest first."""
    counts = Counter(filter(None, bars))
    return [{"cases": count, "reason": bar.value, "remedy": _REMEDIES[bar]} for bar, count in counts.most_common()]


def left_out_lines(left_out: Iterable[LeftOutCases]) -> list[str]:
    return [
        f"{counted(each['cases'], 'case')} left out of training{',' if each['cases'] == 1 else ', each'} because "
        f"{each['reason']}. {each['remedy']}"
        for each in left_out
    ]


@dataclass(frozen=True)
class SourceCounts:
    """These are a run's sources, by whether their cases can be trained on."""

    labeled: int = 0  # pool images that the model gets right
    training: int = 0
    unlabeled: int = 0
    judged: int = 0  # of the holdout or an audit
    passes_over_training_set: bool = False
    is_exact: bool = True  # If not, the model has yet to be run on them.


def sources_text(counts: SourceCounts) -> str:
    able = counts.labeled + counts.training
    total = able + counts.unlabeled + counts.judged
    kinds = {
        f"{counted(counts.labeled, 'labeled image')} that the model gets right": counts.labeled,
        f"{counts.training:,} from the training set": counts.training,
    }
    share = f"{'' if counts.is_exact else 'up to '}{able:,}" if able else "none"
    listed = " and ".join(kind for kind, count in kinds.items() if count)
    lines = [f"Sources whose cases can be trained on: {share} of {total:,}{f' ({listed})' if listed else ''}."]
    if counts.unlabeled:
        lines.append(
            f"Without a label: {counts.unlabeled:,}. Their cases can be trained on once you label the source, which "
            "you can do on a case's card."
        )
    if counts.judged:
        lines.append(
            f"From the holdout or an audit: {counts.judged:,}. Models are tested on those, so their cases are "
            "never trained on."
        )
    if counts.passes_over_training_set and able < total:
        lines.append('For more, add the training set: choose "Images that can train", or --source auto.')
    return " ".join(lines)
