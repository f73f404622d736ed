"""The default selector's fit to many labels: little work for each, and still the loss's minimum."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from failrank.ranking import softmax_fit
from failrank.ranking.softmax_fit import RIDGE, WEIGHT_PULL, Examples, fit_softmax


def test_many_labels_are_fitted_in_few_passes(monkeypatch):
    random = np.random.default_rng(0)
    count = 5000
    targets = random.integers(4, size=count)
    # As in a real pool, the terms overlap, and some axes of the context are much stronger than others.
    terms = 2 * np.eye(4)[targets] + random.normal(size=(count, 4)) + random.normal(0, 0.3, (3, count, 4))
    inputs = (random.normal(size=(count, 12)) + random.normal(size=(4, 12))[targets] / 3) * np.geomspace(3, 0.03, 12)
    importance = random.choice([1, 0.5], count)
    start = np.full(3, 0.3)

    def loss(values):
        weights = values[:3]
        linear = values[3:].reshape(12, 4)
        beliefs = log_softmax(np.tensordot(weights, terms, axes=1) + inputs @ linear, axis=1)
        penalty = WEIGHT_PULL * ((weights - start) ** 2).sum() + RIDGE * (linear**2).sum()
        return penalty / 2 - beliefs[np.arange(count), targets] @ importance

    rows = []
    monkeypatch.setattr(softmax_fit, "log_softmax", lambda logits: rows.append(len(logits)) or log_softmax(logits, 1))
    weights, linear = fit_softmax(Examples(terms, inputs, targets, importance), start)
    assert sum(rows) <= 40 * count
    found = np.concatenate([weights, linear.ravel()])
    assert loss(found) - optimize.minimize(loss, found, method="BFGS", options={"maxiter": 15}).fun < 0.01
