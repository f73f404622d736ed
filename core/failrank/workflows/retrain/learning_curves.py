"""Simulated rounds: each selector picks, the truth answers, and a copy of the model trains. Nothing is stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from torch import nn

from failrank.errors import FailrankError
from failrank.evaluation.gain import mean_loss, standing
from failrank.evaluation.metrics import band
from failrank.evaluation.replay import replay
from failrank.models.classifier import Classifier
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import on_demand_needs, selector_named
from failrank.ranking.selector import OnDemandSignal, Options, Signals, compute_always
from failrank.records import UNANSWERED, Floats, Ints, Mask, Progress, is_verdict, within
from failrank.results import LearningCurve, SimulationResult, TrainingSettings
from failrank.state.measuring import ModelRun
from failrank.state.on_demand import OnDemandSignals
from failrank.state.predictor import Predictor
from failrank.state.promotion import unmemorised
from failrank.state.signals import load_signals
from failrank.state.truth import load_truth
from failrank.workflows.retrain.data_mix import plan_data_mix
from failrank.workflows.retrain.new_classes import check_can_widen
from failrank.workflows.retrain.preconditions import simulation_start
from failrank.workflows.retrain.request import Simulation
from failrank.workflows.retrain.rounds import train_round
from failrank.workflows.retrain.training_data import TrainingData

_RESERVED_SHARE = 0.25
_RANKINGS = 20
_MIN_BATCH = 10


def simulate_rounds(predictor: Predictor, request: Simulation, progress: Progress) -> SimulationResult:
    """It starts from the original model and no labels, whatever the project has done since."""
    folder = predictor.folder
    original = simulation_start(predictor)
    signals = load_signals(folder, progress, original.version)
    on_demand = OnDemandSignals(original, signals, retrained_vote=False)
    names, notes = on_demand.choose(request.selectors, request.options)
    truth = load_truth(folder, Path(request.truth_file) if request.truth_file else None, folder.usable())
    model = original.load(progress) if original.has_model else None
    request = request if model else replace(request, training=replace(request.training, mode="last_layer"))
    check_can_widen(folder, model, truth.codes, request.training.mode == "scratch")
    with TrainingData(folder, model, progress) as data:
        if data.holdout is None:
            notes.append(_reserve(data, signals, truth.codes, progress))
        offered = np.where(data.usable, truth.codes, UNANSWERED)
        if request.rounds * request.labels > (known := int(is_verdict(offered).sum())):
            raise FailrankError(f"rounds × labels: must be at most the {known:,} items that can be offered")
        simulator = _Simulator(data, on_demand, request, offered, model, signals, progress)
        runs = {
            name: simulator.follow(name, f"Selector {place} of {len(names)}") for place, name in enumerate(names, 1)
        }
    return {
        "mode": "rounds",
        "kind": "model" if model else "head",
        "rounds": int(request.rounds),
        "labels": int(request.labels),
        "seeds": int(request.seeds),
        "settings": {**simulator.settings, "seed": int(request.training.seed)},
        "holdout": len(simulator.holdout.rows),
        "selectors": _summarised(runs),
        "notes": notes + truth.notes,
    }


def _reserve(data: TrainingData, signals: Signals, truth: Ints, progress: Progress) -> str:
    classed = np.flatnonzero((truth >= 0) & data.usable)
    rows = np.sort(np.random.default_rng([0, 2]).permutation(classed)[: int(_RESERVED_SHARE * len(classed))])
    if len(rows) == 0:
        raise FailrankError("truth: has too few classes given to set a holdout aside")
    reserved = np.isin(np.arange(len(truth)), rows)
    data.set_aside(rows, signals.duplicates.with_all_of(reserved), progress)
    data.measure_on(rows, truth, progress)
    return f"The holdout is {len(rows):,} random pool images, which were set aside and never offered or trained on."


class _Simulator:
    def __init__(
        self,
        data: TrainingData,
        on_demand: OnDemandSignals,
        request: Simulation,
        truth: Ints,
        model: Classifier | None,
        signals: Signals,
        progress: Progress,
    ) -> None:
        assert data.holdout is not None
        self.holdout = data.holdout
        self.settings: TrainingSettings  # of the latest round
        self._data = data
        self._on_demand = on_demand
        self._request = request
        self._truth = truth
        self._model = model
        self._signals = signals
        self._progress = progress
        self._first_signals = self._measurer(model, signals, progress)
        self._start = self._on_holdout(model, progress) if model else np.log(signals.probs[self.holdout.rows] + 1e-12)

    def follow(self, name: str, part: str) -> tuple[Mask, Floats]:
        """Where the holdout is right, (seeds, rounds + 1, images), and its loss, (seeds, rounds + 1)."""
        seeds = self._request.seeds
        truth = self.holdout.truth
        runs = [self._run(name, number, f"{part} ({name}), seed {number + 1} of {seeds}") for number in range(seeds)]
        right = np.array([[log_probs.argmax(axis=1) == truth for log_probs in run] for run in runs])
        return right, np.array([[mean_loss(log_probs, truth) for log_probs in run] for run in runs])

    def _run(self, name: str, number: int, part: str) -> list[Floats]:
        request = self._request
        data = self._data
        training = replace(request.training, seed=request.training.seed + number)
        options = replace(request.options, seed=training.seed)
        model = self._model
        signals = self._signals
        measured = self._first_signals
        labeled = np.empty(0, dtype=np.int64)
        outputs = [self._start]
        for turn in range(1, request.rounds + 1):
            progress = within(f"{part}, round {turn} of {request.rounds}", self._progress)
            given = replace(signals, on_demand={signal: measured(signal) for signal in on_demand_needs(name)})
            labeled = np.concatenate([labeled, self._pick(name, given, options, labeled, progress)])
            codes = np.full(len(self._truth), UNANSWERED, dtype=np.int32)
            codes[labeled] = self._truth[labeled]
            mix = plan_data_mix(data, signals, codes, training, progress)
            trained = train_round(data, model, mix, training, signals.probs.shape[1], progress)
            self.settings = trained.settings
            outputs.append(self._on_holdout(trained.network, progress))
            if turn < request.rounds:
                model = trained.network if isinstance(trained.network, Classifier) else None
                probs = unmemorised(self._score_pool(trained.network, progress), signals.probs, mix.use)
                lacking = tuple(code for code in signals.lacking if not probs[:, code].any())
                signals = replace(signals, probs=probs, cached=compute_always, training_fit=None, lacking=lacking)
                measured = self._measurer(model, signals, progress)
        return outputs

    def _pick(self, name: str, signals: Signals, options: Options, labeled: Ints, progress: Progress) -> Ints:
        count = self._request.labels
        ranker = Ranker(selector_named(name)(signals, options))
        batch = max(count // _RANKINGS, _MIN_BATCH)
        run = replay(ranker, self._truth, count, batch, labeled, lambda spent: progress("Labeling", spent, count))
        return run.order[:count]

    def _measurer(
        self, model: Classifier | None, signals: Signals, progress: Progress
    ) -> Callable[[OnDemandSignal], Floats]:
        options = self._request.options
        data = self._data

        @cache
        def measured(signal: OnDemandSignal) -> Floats:
            if signal in ("graph", "votes", "unfamiliar") or model is None or data.pool is None:  # It is not renewed.
                return self._on_demand.load(signal, options, progress)
            run = ModelRun(model, data.pool, data.train, progress)
            return run.signal(signal, options.passes, signals, lambda: measured("features"))

        return measured

    def _score_pool(self, network: nn.Module, progress: Progress) -> Floats:
        data = self._data
        if isinstance(network, Classifier) and data.pool:
            return ModelRun(network, data.pool, None, progress).probabilities()
        rows = np.arange(len(self._truth))
        return np.exp(data.log_probs(network, data.pool_inputs, rows, "Scoring the pool", progress))

    def _on_holdout(self, network: nn.Module, progress: Progress) -> Floats:
        return self._data.log_probs(network, self.holdout.inputs, self.holdout.rows, "Measuring", progress)


def _summarised(runs: dict[str, tuple[Mask, Floats]]) -> list[LearningCurve]:
    finals = {name: right[:, -1] for name, (right, _) in runs.items()}
    best = max(finals, key=lambda name: finals[name].mean())
    return [
        {
            "selector": name,
            "gain": float(right[:, -1].mean() - right[:, 0].mean()),
            "standing": "best" if name == best else standing(finals[name], finals[best]),
            "accuracy": band(right.mean(axis=2)),
            "loss": band(loss),
        }
        for name, (right, loss) in runs.items()
    ]
