"""The pool's accuracy from a weighted sample, with a 95% interval."""

import math
from bisect import bisect_left

import numpy as np

from failrank.evaluation.audit_sample import Sample
from failrank.evaluation.intervals import Z
from failrank.records import BAD_IMAGE, Floats, Ints, Mask, is_failure, is_open

# Of the failures that a sample may have missed, most are taken to lie where it is unsure. This keeps some everywhere.
_BLIND_SPOTS = 0.3


class PoolAccuracy:
    """Bad images are no part of the pool here. An open item counts as right for one end, and wrong for the other.

    The interval is Wilson's, carried over to strata: it holds each total of failures that the sample would not
    refute, under the variance that the sample would have if that total were true.

    The `learned` items count with their earlier prediction. Where an audit's draws stand for some of them too, that
    part of its failures is taken out again, and it is not known how large that is.
    """

    def __init__(self, sample: Sample, codes: Ints, predicted: Ints, learned: Mask) -> None:
        self._sample = sample
        own = codes[sample.rows]
        self._wrong = is_failure(own, predicted[sample.rows]).astype(np.float64)
        self._unknown = is_open(own)
        self._bad = own == BAD_IMAGE
        self.found = int(is_failure(codes, predicted).sum())
        self.open = int(is_open(codes).sum())
        self._judged = len(codes) - self.open - int(np.sum(codes == BAD_IMAGE))
        self.size = float(np.clip(sample.weights @ ~self._bad, self._judged, self._judged + self.open))
        self.unknown = float(sample.weights @ self._unknown)
        twice = 1 - sample.exact[learned]
        self.learned_since = float(twice.sum())
        self._found_since = float(twice @ is_failure(codes[learned], predicted[learned]))
        self.labels = int(np.sum(sample.drawn & ~self._unknown))
        judged = sample.drawn & ~self._unknown & ~self._bad
        rates = np.where(sample.drawn, self._stratum_rates(self._wrong, judged)[0], self._undrawn_rate(judged))
        self._sampled = self._total(rates) + self._found_since - self.learned_since / 2
        self._ends = [self._end(-1), self._end(1)]
        self.failures = self._possible(self._sampled)
        self.fewest, self.most = self._failures_between(1.0)

    def accuracy_at(self, failures: float) -> float:
        return 1 - failures / self.size

    def labels_for(self, width: float) -> int | None:
        """About how many more audit labels narrow the interval to `width`. None if the gaps alone are wider."""

        def enough(more: int) -> bool:
            shrinking = max(self.labels, 1) / (max(self.labels, 1) + more) * (1 - more / max(self.open, 1))
            fewest, most = self._failures_between(shrinking)
            return most - fewest <= width * self.size

        more = bisect_left(range(self.open + 1), True, key=enough)
        return more if more <= self.open else None

    def _undrawn_rate(self, judged: Mask) -> float:
        """The failure rate of open items that only some audits could draw, by those audits' draws among newer items."""
        newer = judged & (self._sample.rows >= self._sample.first_newer)
        weights = self._sample.weights * (newer if newer.any() else judged)
        return float(weights @ self._wrong / max(weights.sum(), 1e-9))

    def _total(self, unknown_as: Floats | float) -> float:
        weights = self._sample.weights * ~self._bad
        return float(weights @ np.where(self._unknown, unknown_as, self._wrong) / max(weights.sum(), 1e-9) * self.size)

    def _possible(self, failures: float) -> float:
        """Every label counts here, also those hunted since the last audit."""
        return float(np.clip(failures, self.found, self.found + self.size - self._judged))

    def _failures_between(self, shrinking: float) -> tuple[float, float]:
        ends = []
        for sign, (total, room, variance, slope, bend) in zip((-1, 1), self._ends, strict=True):
            # Solves (room × step)² = Z² × (variance + slope × step - bend × step²).
            z2 = Z**2 * shrinking
            a = room**2 + z2 * bend + 1e-12
            b = z2 * slope
            c = z2 * variance
            end = total + sign * room * (b + math.sqrt(b * b + 4 * a * c)) / (2 * a)
            # Where later labels have overtaken the estimate, the interval keeps its reach beyond them.
            end += sign * max(sign * (self.failures - self._sampled), 0)
            # Failures are whole. With few items left, an end of 0.9 would rule out the one that may be among them.
            ends.append(self._possible(sign * math.ceil(sign * end - 1e-9) if shrinking else end))
        return ends[0], ends[1]

    def _end(self, sign: int) -> tuple[float, float, float, float, float]:
        """Toward more failures for a `sign` of 1: the total, how far it can move, and its variance on the way."""
        sample = self._sample
        total = self._total(float(sign > 0))
        outcomes = np.where(self._bad, total / max(self.size, 1e-9), np.where(self._unknown, sign > 0, self._wrong))
        rates, inflation = self._stratum_rates(outcomes, sample.drawn)
        room = 1 - rates if sign > 0 else rates
        turning = sample.drawn * room * (1 - room + _BLIND_SPOTS)
        variance = sample.leverage @ (inflation * rates * (1 - rates))
        slope = sample.leverage @ (turning * (2 * room - 1))
        bend = sample.leverage @ turning**2
        total += self._found_since - self.learned_since * (sign < 0)
        return total, float(sample.weights @ turning), float(variance), float(slope), float(bend)

    def _stratum_rates(self, outcomes: Floats, counted: Mask) -> tuple[Floats, Floats]:
        """Each entry's stratum's failure rate, with the ranker's chance as one more label, and Bessel's correction."""
        strata = self._sample.strata + 1
        counts, failures = (np.bincount(strata, values)[strata] for values in (counted, outcomes * counted))
        return (failures + self._sample.chances) / (counts + 1), 1 / (1 - counts / (counts + 1) ** 2)
