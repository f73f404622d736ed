"""This selector looks for items whose prediction small faults in the model change."""

import numpy as np

from failrank.ranking.dropout import ties_to_less_sure
from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Mask

# DeepMutation leaves out a mutant whose error rate is above this.
MAX_CHANGED = 0.2


def sound_mutants(changed: Floats | Mask) -> Mask:
    """Mark the mutants that are not too broken, from whether each changes each item's prediction: (N, M) to (M,).

    The model's own predictions stand in for the truth, which the paper uses.
    """
    return np.asarray(changed.mean(axis=0, dtype=np.float64) <= MAX_CHANGED)


def change_rates(changed: Floats | Mask) -> Floats:
    """Reduce that to the "mutation" signal, (N,). It is 0 if no mutant is sound."""
    sound = sound_mutants(changed)
    return np.asarray(changed[:, sound].sum(axis=1) / max(sound.sum(), 1), dtype=np.float32)


class Mutation(FixedScores):
    """The score is the share of the model's mutants that predict another class for the item than the model does.

    A mutant has a few of its weights or neurons changed. One that changes over a fifth of the pool's predictions is
    left out. Among equals the item with the lower top probability comes first, by at most a millionth.

    It needs the on-demand signal "mutation", (N,), and the probabilities, (N, C). It has no options. The scores, (N,),
    run from 0 to 1.

    References:
        Ma et al., "DeepMutation: Mutation Testing of Deep Learning Systems", ISSRE, 2018.
    """

    name = "mutation"
    summary = "How often small faults planted in the model change the prediction"
    needs = ("mutation", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return ties_to_less_sure(signals.on_demand["mutation"], signals.probs)
