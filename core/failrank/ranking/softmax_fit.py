"""This module fits a softmax over weighted terms plus a linear term to a few labels, staying near its start."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from failrank.records import Floats, Ints

WEIGHT_PULL = 20.0
RIDGE = 0.4


@dataclass(frozen=True)
class Examples:
    terms: Floats  # (K, L, C)
    inputs: Floats  # (L, D)
    targets: Ints  # (L,)
    importance: Floats  # (L,)


def log_softmax(logits: Floats) -> Floats:
    # Not scipy's: it looks into torch, which another thread may be halfway through importing.
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def fit_softmax(examples: Examples, start: Floats) -> tuple[Floats, Floats]:
    """Return the terms' weights (K,), pulled toward `start`, and the linear term (D, C), pulled toward zero."""
    count = len(start)
    shape = (examples.inputs.shape[1], examples.terms.shape[2])
    if len(examples.targets) == 0:
        return start, np.zeros(shape)
    terms = examples.terms.astype(np.float64)
    inputs = examples.inputs.astype(np.float64)
    # Shifting a row of logits changes nothing, and centred terms converge in fewer steps.
    terms -= terms.mean(axis=2, keepdims=True)
    truth = (np.arange(len(inputs)), examples.targets)
    # The weights' gradients are far larger than the linear term's; this scale evens them out.
    scale = 1 / np.sqrt(WEIGHT_PULL + len(inputs))

    def unpack(values: Floats) -> tuple[Floats, Floats]:
        return start + scale * values[:count], values[count:].reshape(shape)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights, linear = unpack(values)
        log_belief = log_softmax(np.tensordot(weights, terms, axes=1) + inputs @ linear)
        drift = weights - start
        penalty = (WEIGHT_PULL * drift @ drift + RIDGE * (linear**2).sum()) / 2
        error = np.exp(log_belief)
        error[truth] -= 1
        error *= examples.importance[:, None]
        by_weight = scale * (np.tensordot(terms, error, axes=2) + WEIGHT_PULL * drift)
        gradient = np.concatenate([by_weight, (inputs.T @ error + RIDGE * linear).ravel()])
        return float(penalty - log_belief[truth] @ examples.importance), gradient

    zeros = np.zeros(count + shape[0] * shape[1])
    options = {"maxiter": 200, "ftol": 1e-7}
    return unpack(optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options).x)
