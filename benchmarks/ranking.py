"""Ranking quality on the CIFAR-10 and Fashion-MNIST pools, by simulated labeling. Exits with an error on a miss."""

import argparse
import sys
from pathlib import Path

import numpy as np

from failrank.evaluation.metrics import atrc, calibration_error
from failrank.evaluation.replay import replay
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Options, Signals
from failrank.records import Floats, Ints
from pools import Pool, load_pools, own_features

LIVE_LABELS = 500
LIVE_BATCH = 10
PAPER_SHARE = 0.2
COMPARED = ("random", "maxp", "deepgini", "testrank", "failrank")
OTHER_CONTEXTS = ("failrank, own features as context", "failrank, noise as context")
COLUMNS = {
    "live": ("Failures in 500 live labels", 0),
    "cold": ("ATRC, cold", 1),
    "paper": ("ATRC, paper protocol", 1),
    "cold error": ("Calibration error, cold", 1),
    "live error": ("After the live labels", 1),
}

# By pool, then selector, then column.
Results = dict[str, dict[str, dict[str, float]]]


def run(selector: str, signals: Signals, truth: Ints, budget: int = 0, given: int = 0) -> tuple[np.ndarray, Floats]:
    """Which items fail, and their scores, in the order that the selector offers them."""
    ranker = Ranker(SELECTORS[selector](signals, Options()))
    result = replay(ranker, truth, budget, LIVE_BATCH, np.arange(given))
    return (signals.predicted != truth)[result.order], result.scores


def measure(selector: str, live: Signals, truth: Ints, whole: Signals | None) -> dict[str, float]:
    wrong, scores = run(selector, live, truth[-len(live.probs) :], LIVE_LABELS)
    figures = {"live": float(wrong[:LIVE_LABELS].sum())}
    if whole is not None:
        cold_wrong, cold_scores = run(selector, whole, truth)
        figures["cold"] = atrc(cold_wrong)
        figures["paper"] = atrc(run(selector, whole, truth, given=int(len(truth) * PAPER_SHARE))[0])
        if selector in ("maxp", "failrank"):  # The scores that claim to be a chance of failure.
            figures["cold error"] = calibration_error(cold_scores, cold_wrong)
            figures["live error"] = calibration_error(scores[LIVE_LABELS:], wrong[LIVE_LABELS:])
    return figures


def measure_pool(data: Path, pool: Pool) -> dict[str, dict[str, float]]:
    part = pool.live_part()
    whole, live = (Signals.from_arrays(rows.probs, rows.embeddings) for rows in (pool, part))
    results = {selector: measure(selector, live, pool.truth, whole) for selector in COMPARED}
    noise = np.random.default_rng(0).normal(size=part.embeddings.shape)
    for name, context in zip(OTHER_CONTEXTS, (own_features(data, pool), noise), strict=True):
        results[name] = measure("failrank", Signals.from_arrays(part.probs, context), pool.truth, None)
    return results


def targets(results: Results) -> list[tuple[str, float, float, str]]:
    """Each measure with its value, its target and their format."""
    cifar = [pool for name, pool in results.items() if name.startswith("cifar10")]

    def mean(selector: str, column: str) -> float:
        return float(np.mean([pool[selector][column] for pool in cifar]))

    gain = mean("testrank", "paper") - mean("deepgini", "paper")
    ratios = [pool[name]["live"] / pool["deepgini"]["live"] for pool in results.values() for name in OTHER_CONTEXTS]
    return [
        ("`failrank` ATRC, paper protocol, mean of CIFAR-10 a, b, c", mean("failrank", "paper"), 96, ".1f"),
        ("The same, cold", mean("failrank", "cold"), 88, ".1f"),
        ("`testrank` ATRC over DeepGini's, paper protocol", gain, 8, "+.1f"),
        ("Failures in 500 live labels, worst CIFAR-10 pool", min(p["failrank"]["live"] for p in cifar), 470, ".0f"),
        ("The same, Fashion a", results["fashion a"]["failrank"]["live"], 355, ".0f"),
        ("The same, Fashion b", results["fashion b"]["failrank"]["live"], 420, ".0f"),
        ("Live, with own features or noise as context, over DeepGini's count, worst pool", min(ratios), 0.97, ".2f"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    data = parser.parse_args().data

    print(f"| Pool | Selector | {' | '.join(title for title, _ in COLUMNS.values())} |\n|{'---|' * (len(COLUMNS) + 2)}")
    results: Results = {}
    for pool in load_pools(data):
        results[pool.name] = measure_pool(data, pool)
        for selector, figures in results[pool.name].items():
            cells = (f"{figures[key]:.{decimals}f}" if key in figures else "" for key, (_, decimals) in COLUMNS.items())
            print(f"| {pool.name} | {selector} | {' | '.join(cells)} |", flush=True)

    print("\n| Measure | Result | Target |\n|---|---|---|")
    for name, value, target, style in targets(results):
        print(f"| {name} | {value:{style}} | ≥ {target:g} |")
    if missed := [name for name, value, target, _ in targets(results) if value < target]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
