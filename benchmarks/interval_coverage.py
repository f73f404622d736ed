"""How often the accuracy's interval holds the truth, on made-up pools. Exits with an error on a miss."""

import argparse
import itertools
import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_design import draw_audit
from failrank.evaluation.audit_sample import counted_parts, weighted_sample
from failrank.records import Answers, Floats

ACCURACIES = (0.6, 0.8, 0.9, 0.97, 0.99)
# The ranker's chances of failure, from the true ones.
RANKERS = {
    "calibrated": lambda chances, random: chances,
    "overconfident": lambda chances, random: expit(3 * logit(chances)),
    "no help": lambda chances, random: random.permutation(expit(2 * logit(chances))),
}
# The pool's size, and the shares of it that the audit has reached.
SHARES = {100: (0.24, 0.5, 0.8, 0.9, 0.95, 0.99), 500: (0.1, 0.5, 0.8, 0.9, 0.95, 0.99), 5000: (0.01, 0.04)}
LARGE_SHARE = 0.8
TARGET = 93


@dataclass(frozen=True)
class Case:
    size: int
    accuracy: float
    ranker: str

    def run(self, random: np.random.Generator) -> Floats:
        """One new pool and one audit. For each share: whether the interval covers, and its width."""
        chances = random.beta(1 - self.accuracy, self.accuracy, self.size).clip(1e-6, 1 - 1e-6)
        predicted = random.integers(4, size=self.size)
        wrong = random.random(self.size) < chances
        truth = (predicted + wrong) % 4
        none = np.zeros(self.size, dtype=bool)
        audit = draw_audit(RANKERS[self.ranker](chances, random), predicted, ~none, self.size, random)
        results = []
        for share in SHARES[self.size]:
            rows = audit.rows[: round(share * self.size)]
            answers = Answers.none(self.size).changed(rows, truth[rows], 1)
            sample = weighted_sample(counted_parts([audit], answers, none, none), self.size)
            pool = PoolAccuracy(sample, answers.codes, predicted, none)
            covers = pool.fewest - 1e-6 <= wrong.sum() <= pool.most + 1e-6
            results.append((covers, (pool.most - pool.fewest) / self.size))
        return np.asarray(100 * np.array(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000, help="pools for each accuracy and ranker")
    repeats = parser.parse_args().repeats

    print("| Pool | Audited | Covers, worst case | Which | Covers, mean | Width, points |\n" + "|---" * 6 + "|")
    worst = 100.0
    for size, shares in SHARES.items():
        cases = [Case(size, *pair) for pair in itertools.product(ACCURACIES, RANKERS)]
        random = np.random.default_rng(size)
        means = np.array([np.mean([case.run(random) for _ in range(repeats)], axis=0) for case in cases])
        for share, (covered, widths) in zip(shares, means.transpose(1, 2, 0), strict=True):
            case = cases[covered.argmin()]
            cells = f"{covered.min():.1f} | {case.accuracy:.0%}, {case.ranker} | {covered.mean():.1f}"
            print(f"| {size:,} | {share:.0%} | {cells} | {widths.mean():.2f} |", flush=True)
            worst = min(worst, covered.min()) if share >= LARGE_SHARE else worst
    print(f"\nWorst coverage from {LARGE_SHARE:.0%} audited: {worst:.1f}%. The target is {TARGET}%.")
    if worst < TARGET:
        sys.exit("Missed")


if __name__ == "__main__":
    main()
