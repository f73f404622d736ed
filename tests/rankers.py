"""Signals and rankers for made-up pools."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from failrank.neighbors import nearest_others
from failrank.ranking import coverage, dropout, mutation, surprise, unfamiliar
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import SELECTORS
from failrank.ranking.selector import Options, Signals
from failrank.records import Answers
from pools import blind_spot_pool


def every_signal(pool, rows=slice(None), classes=slice(None)):
    """All that any selector needs, read-only, with the rows and the classes in the order given."""
    random = np.random.default_rng(int(1e6 * pool.probs[0, 0]))
    logits, train = np.log(pool.probs + 1e-9), blind_spot_pool(200, seed=99)
    features, train_features = (np.hstack([np.log(p.probs + 1e-9), p.embeddings[:, :3]]) for p in (pool, train))
    passes = softmax(logits + random.normal(0, 0.7, (20, *logits.shape)), axis=2)[:, rows][:, :, classes]
    probs, features = pool.probs[rows][:, classes].copy(), features[rows]
    signals = Signals.from_arrays(probs, pool.embeddings[rows])
    train_predicted = train.probs[:, classes].argmax(axis=1)
    on_demand = {
        "dropout": dropout.summarise_passes(passes),
        "features": features.copy(),
        "surprise": surprise.measure_surprise(features, signals.predicted, train_features, train_predicted),
        "activity": coverage.measure_activity([features]),
        "coverage": coverage.TrainingRanges([[train_features[:5]]]).measure([features]),
        "votes": passes[:3].argmax(axis=2).T,
        "radius": np.where(probs.max(axis=1) < 0.7, probs.max(axis=1) / 255, np.nan),
        "mutation": mutation.change_rates(signals.predicted[:, None] != passes.argmax(axis=2).T),
        "unfamiliar": unfamiliar.training_distances(features, train_features),
        "graph": nearest_others(signals.context, 10)[0],
    }
    for array in (signals.probs, signals.context, signals.neighbors, signals.similarities, *on_demand.values()):
        array.setflags(write=False)  # A selector that changes its inputs fails every test.
    return replace(signals, on_demand=on_demand)


def ranker(name, signals, **options):
    return Ranker(SELECTORS[name](signals, Options(**options)))


def answered(truth, rows):
    return Answers.none(len(truth)).changed(rows, truth[rows], 1)
