"""One selector's record in simulated labeling, over several seeds, as plain values."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from failrank.evaluation import metrics
from failrank.evaluation.replay import Replay, replay
from failrank.ranking.ranker import Ranker
from failrank.ranking.selector import Options, Selector, Signals
from failrank.records import Floats, Ints, Mask, Progress, check_whole, is_verdict
from failrank.results import Histogram, ReplayScore

MAX_SEEDS = 100
_BINS = 30


@dataclass(frozen=True)
class Protocol:
    budget: int
    batch: int = 10  # labels between re-rankings
    seeds: int = 3
    start: int = 0  # random labels given first, outside the budget

    def __post_init__(self) -> None:
        check_whole("budget", self.budget, 1)
        check_whole("batch", self.batch, 1)
        check_whole("seeds", self.seeds, 1, MAX_SEEDS)
        check_whole("start", self.start, 0)


def starting_rows(truth: Ints, count: int, seed: int) -> Ints:
    """The same for every selector, and drawn apart from the `random` selector's own numbers."""
    return np.random.default_rng([seed, 1]).choice(np.flatnonzero(is_verdict(truth)), count, replace=False)


def simulate(
    kind: type[Selector[Any]], signals: Signals, options: Options, truth: Ints, protocol: Protocol, progress: Progress
) -> ReplayScore:
    """Figures are means over seeds. Where no seed could change the outcome, there is one run."""
    wrong = truth != signals.predicted
    count = protocol.seeds if kind.uses_seed or protocol.start else 1
    runs: list[Replay] = []
    kind.import_libraries()
    started = time.perf_counter()

    def report(spent: int) -> None:
        progress(f"Replaying {kind.name}", len(runs) * protocol.budget + spent, count * protocol.budget)

    for seed in range(options.seed, options.seed + count):
        report(0)
        ranker = Ranker(kind(signals, replace(options, seed=seed)))
        given = starting_rows(truth, protocol.start, seed)
        runs.append(replay(ranker, truth, protocol.budget, protocol.batch, given, report))
    seconds = (time.perf_counter() - started) / count

    figures = [_figures(run, truth, signals.predicted, protocol.budget) for run in runs]
    found = np.array([np.cumsum(wrong[run.order[: protocol.budget]]) for run in runs])
    means = {name: _mean([run[name] for run in figures]) for name in ("trc", "atrc", "apfd", "tau")}
    return {
        "selector": kind.name,
        "runs": count,
        "failures": float(np.mean([run["failures"] for run in figures])),
        "trc": means["trc"],
        "atrc": means["atrc"],
        "apfd": means["apfd"],
        "tau": means["tau"],
        "confusions": float(np.mean([run["confusions"] for run in figures])),
        "seconds": seconds,
        "curve": metrics.band(found),
        "histogram": _histogram(runs[0].scores, wrong[runs[0].order]),
    }


def _figures(run: Replay, truth: Ints, predicted: Ints, budget: int) -> dict[str, float]:
    wrong = (truth != predicted)[run.order]
    labeled = run.order[:budget]
    return {
        "failures": int(wrong[:budget].sum()),
        "trc": metrics.trc(wrong, budget),
        "atrc": metrics.atrc(wrong),
        "apfd": metrics.apfd(wrong),
        "tau": metrics.kendall_tau(run.scores, wrong),
        "confusions": metrics.distinct_confusions(truth[labeled], predicted[labeled]),
    }


def _mean(values: list[float]) -> float | None:
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else None


def _histogram(scores: Floats, wrong: Mask) -> Histogram:
    """The end bins take in the extremes, or a few of them would squeeze all the rest into one."""
    low, high = np.quantile(scores, [0.005, 0.995])
    if np.isclose(low, high, rtol=1e-9, atol=0):
        low = scores.min()
        high = scores.max()
    edges = np.linspace(low, high + (abs(high) or 1) * np.isclose(low, high, rtol=1e-9, atol=0), _BINS + 1)
    right, failed = (np.histogram(np.clip(scores[part], low, high), edges)[0].tolist() for part in (~wrong, wrong))
    return {"edges": edges.tolist(), "right": right, "wrong": failed}
