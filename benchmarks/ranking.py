"""Ranking quality on six pools, by simulated labeling. It exits with an error on a missed target."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from blind_spots import BAG, TROUSER, blinded, quarters
from shortcuts import lost_with_many_classes

from failrank.evaluation.metrics import atrc, calibration_error
from failrank.evaluation.replay import Replay, replay
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Arrangement, Options, Signals
from failrank.ranking.true_class import FailRank, TrueClassFit
from failrank.records import Floats, Ints, Mask
from pools import Pool, load_pools, own_features

LIVE_LABELS = 500
LIVE_BATCH = 10
PAPER_SHARE = 0.2
KIND_LABELS = 200
# A quarter of a class counts as found once this many of its images are labeled.
FOUND = 25
PLAIN = "failrank, by chance of failure alone"
COMPARED = ("random", "maxp", "deepgini", "testrank_paper", "testrank", PLAIN, "failrank")
COLUMNS = {
    "live": ("Failures in 500 live labels", 0),
    "kinds": ("Kinds in the first 200", 0),
    "noise": ("Failures with noise as context", 0),
    "own": ("With own features", 0),
    "cold": ("ATRC, cold", 1),
    "paper": ("ATRC, paper protocol", 1),
    "cold error": ("Calibration error, cold", 1),
    "live error": ("After the live labels", 1),
}

# By selector, then column.
Figures = dict[str, dict[str, float]]
# A measure, its value, whether that must be at least or at most the target, the target, and the value's format.
Target = tuple[str, float, str, float, str]


class ByChanceAlone(FailRank):
    """This is the default selector without its probes, its follow-ups and its preference for new kinds."""

    def scores(self, labels: Ints, fit: TrueClassFit) -> Floats:
        return self._rescore(labels, fit)

    def arrange(self, labels: Ints, fit: TrueClassFit, scores: Floats, among: Mask, n: int) -> Arrangement:
        return Arrangement(scores)


def simulate(selector: str, signals: Signals, truth: Ints, budget: int = 0, given: int = 0) -> Replay:
    kind = ByChanceAlone if selector == PLAIN else SELECTORS[selector]
    return replay(Ranker(kind(signals, Options())), truth, budget, LIVE_BATCH, np.arange(given))


def run(selector: str, signals: Signals, truth: Ints, budget: int = 0, given: int = 0) -> tuple[np.ndarray, Floats]:
    """Which items fail, and their scores, in the order that the selector offers them."""
    result = simulate(selector, signals, truth, budget, given)
    return (signals.predicted != truth)[result.order], result.scores


def measure(selector: str, live: Signals, whole: Signals, truth: Ints) -> dict[str, float]:
    live_truth = truth[-len(live.probs) :]
    result = simulate(selector, live, live_truth, LIVE_LABELS)
    wrong = (live.predicted != live_truth)[result.order]
    early = result.order[:KIND_LABELS][wrong[:KIND_LABELS]]
    cold_wrong, cold_scores = run(selector, whole, truth)
    figures = {
        "live": float(wrong[:LIVE_LABELS].sum()),
        "kinds": len(set(zip(live_truth[early], live.predicted[early], strict=True))),
        "cold": atrc(cold_wrong),
        "paper": atrc(run(selector, whole, truth, given=int(len(truth) * PAPER_SHARE))[0]),
    }
    if selector in ("maxp", "failrank"):  # The scores that claim to be a chance of failure.
        figures["cold error"] = calibration_error(cold_scores, cold_wrong)
        figures["live error"] = calibration_error(result.scores[LIVE_LABELS:], wrong[LIVE_LABELS:])
    return figures


def measure_pool(data: Path, pool: Pool) -> Figures:
    part = pool.live_part()
    whole, live = (Signals.from_arrays(rows.probs, rows.embeddings) for rows in (pool, part))
    figures = {selector: measure(selector, live, whole, pool.truth) for selector in COMPARED}
    noise = np.random.default_rng(0).normal(size=part.embeddings.shape)
    for column, context in (("noise", noise), ("own", own_features(data, pool))):
        signals = Signals.from_arrays(part.probs, context)
        for selector in ("testrank", "failrank"):
            figures[selector][column] = run(selector, signals, part.truth, LIVE_LABELS)[0][:LIVE_LABELS].sum()
    return figures


def blind_spot_targets(pool: Pool) -> Iterator[Target]:
    """It prints each blind spot's row, with the queue by chance of failure alone beside the default."""
    signals = Signals.from_arrays(pool.probs, pool.embeddings)

    def hunt(name: str, changed: Pool, spot: Mask) -> tuple[float, int]:
        found = []
        for selector in (PLAIN, "failrank"):
            hits = spot[simulate(selector, replace(signals, probs=changed.probs), pool.truth, LIVE_LABELS).order]
            hits = hits[:LIVE_LABELS]
            found.append((float(hits.argmax() + 1) if hits.any() else np.inf, int(hits.sum())))
        cells = (f"{first:.0f}, {count}" if count else "never, 0" for first, count in found)
        print(f"| {name} | {spot.sum()} | {' | '.join(cells)} |", flush=True)
        return found[-1]

    print("\n| Blind spot | Images | By chance alone: first at label, found in 500 | failrank |\n|---|---|---|---|")
    first, count = hunt("Every bag", blinded(pool, pool.truth == BAG, TROUSER), pool.truth == BAG)
    counts = [hunt(f"A quarter of class {pool.truth[spot][0]}", each, spot)[1] for each, spot in quarters(pool, 0)]
    yield "Blind spot: the label that finds its first image", first, "≤", 60, ".0f"
    yield "Its images in 500 labels", count, "≥", 250, ".0f"
    yield f"Quarters of a class, of ten, with {FOUND} or more found", sum(n >= FOUND for n in counts), "≥", 8, ".0f"


def pool_targets(results: dict[str, Figures]) -> Iterator[Target]:
    def cifar(selector: str, column: str) -> float:
        return float(np.mean([pool[selector][column] for name, pool in results.items() if name.startswith("cifar")]))

    def ratios(selector: str, column: str, baseline: str, its_column: str = "live") -> list[float]:
        return [pool[selector][column] / pool[baseline][its_column] for pool in results.values()]

    live = ratios("testrank", "live", "deepgini")
    weak = [*ratios("failrank", "noise", "deepgini"), *ratios("failrank", "own", "deepgini")]
    kinds = float(np.mean(ratios("failrank", "kinds", PLAIN, "kinds")))
    yield "`testrank`, live, over DeepGini: worst pool", min(live), "≥", 1.1, ".2f"
    yield "The same, mean", float(np.mean(live)), "≥", 1.25, ".2f"
    yield "The same with noise as context, worst pool", min(ratios("testrank", "noise", "deepgini")), "≥", 0.95, ".2f"
    yield "`testrank` ATRC, paper protocol, CIFAR-10 mean", cifar("testrank", "paper"), "≥", 88, ".1f"
    gain = cifar("testrank_paper", "paper") - cifar("deepgini", "paper")
    yield "`testrank_paper` ATRC over DeepGini's, likewise", gain, "≥", 8, "+.1f"
    yield "`failrank` ATRC, paper protocol, CIFAR-10 mean", cifar("failrank", "paper"), "≥", 96, ".2f"
    yield "The same, cold", cifar("failrank", "cold"), "≥", 88, ".1f"
    yield "`failrank`, live, over chance alone: worst pool", min(ratios("failrank", "live", PLAIN)), "≥", 0.95, ".3f"
    yield "Its kinds of failure in 200 labels over chance alone, mean", kinds, "≥", 1.25, ".2f"
    yield "`failrank` with noise or own features, over DeepGini: worst pool", min(weak), "≥", 0.97, ".2f"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data
    pools = {pool.name: pool for pool in load_pools(data, ("cifar10", "fashion", "grocery"))}
    del pools["grocery b"]

    print(f"| Pool | Selector | {' | '.join(title for title, _ in COLUMNS.values())} |\n|{'---|' * (len(COLUMNS) + 2)}")
    results = {}
    for name, pool in pools.items():
        results[name] = measure_pool(data, pool)
        for selector, figures in results[name].items():
            cells = (f"{figures[key]:.{decimals}f}" if key in figures else "" for key, (_, decimals) in COLUMNS.items())
            print(f"| {name} | {selector} | {' | '.join(cells)} |", flush=True)
    targets = [*pool_targets(results), *blind_spot_targets(pools["fashion a"])]
    lost = lost_with_many_classes(data, "testrank")
    targets.append(("`testrank` ATRC lost to shortlists, 1,000 classes", lost, "≤", 0.5, ".2f"))

    print("\n| Measure | Result | Target |\n|---|---|---|")
    for name, value, sign, target, style in targets:
        print(f"| {name} | {value:{style}} | {sign} {target:g} |")
    if missed := [
        name for name, value, sign, target, _ in targets if (value < target if sign == "≥" else value > target)
    ]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
