"""This module fits a softmax over weighted terms plus a linear term to the labels, staying near its start."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import DTypeLike

from failrank.records import Floats, Ints

WEIGHT_PULL = 20.0
RIDGE = 0.4
# Past this many labels, steps follow the loss's curvature, in single precision. A quarter as many then get further.
MANY_LABELS = 2048
_STEPS = 200
_STEPS_IF_MANY = 50
_BLOCK = 1024
# Beliefs much smaller are denormal in single precision, and slow every product.
_LEAST_LOG = -40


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
    many = len(examples.targets) > MANY_LABELS
    if many:
        firsts = range(0, len(examples.targets), _BLOCK)
        blocks = [_centred(examples, slice(first, first + _BLOCK), np.float32) for first in firsts]
        weight_steps, linear_steps = _steps_by_curvature(blocks, start)
    else:
        blocks = [_centred(examples, slice(None), np.float64)]
        # The weights' gradients are far larger than the linear term's; this scale evens them out.
        weight_steps = np.eye(count) / np.sqrt(WEIGHT_PULL + len(examples.targets))
        linear_steps = np.eye(shape[0])
    precision = blocks[0].terms.dtype

    def unpack(values: Floats) -> tuple[Floats, Floats]:
        return start + weight_steps @ values[:count], linear_steps @ values[count:].reshape(shape)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights, linear = unpack(values)
        drift = weights - start
        loss = (WEIGHT_PULL * drift @ drift + RIDGE * (linear**2).sum()) / 2
        by_weight = WEIGHT_PULL * drift
        by_linear = RIDGE * linear
        weights = weights.astype(precision)
        linear = linear.astype(precision)
        for block in blocks:
            truth = (np.arange(len(block.targets)), block.targets)
            log_belief = log_softmax(np.tensordot(weights, block.terms, axes=1) + block.inputs @ linear)
            loss -= log_belief[truth].astype(np.float64) @ block.importance
            error = np.exp(np.maximum(log_belief, _LEAST_LOG) if many else log_belief)
            error[truth] -= 1
            error *= block.importance[:, None]
            by_weight += np.tensordot(block.terms, error, axes=2)
            by_linear += block.inputs.T @ error
        return float(loss), np.concatenate([weight_steps.T @ by_weight, (linear_steps.T @ by_linear).ravel()])

    zeros = np.zeros(count + shape[0] * shape[1])
    options = {"maxiter": _STEPS_IF_MANY if many else _STEPS, "ftol": 1e-7}
    return unpack(scipy.optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options).x)


def _centred(examples: Examples, rows: slice, precision: DTypeLike) -> Examples:
    terms: Floats = examples.terms[:, rows].astype(precision)
    # Shifting a row of logits changes nothing, and centred terms converge in fewer steps.
    terms -= terms.mean(axis=2, keepdims=True)
    inputs: Floats = examples.inputs[rows].astype(precision)
    return Examples(terms, inputs, examples.targets[rows], examples.importance[rows].astype(precision))


def _steps_by_curvature(blocks: list[Examples], start: Floats) -> tuple[Floats, Floats]:
    """Return the bases, (K, K) and (D, D), in which the loss at `start` is about equally curved in every direction."""
    of_weights = WEIGHT_PULL * np.eye(len(start))
    of_linear = RIDGE * np.eye(blocks[0].inputs.shape[1])
    for block in blocks:
        belief = np.exp(log_softmax(np.tensordot(start.astype(np.float64), block.terms, axes=1)))
        deviations = block.terms - (block.terms * belief).sum(axis=2, keepdims=True)
        spreads = (deviations * np.sqrt(belief * block.importance[:, None])).reshape(len(start), -1)
        of_weights += spreads @ spreads.T
        of_linear += (block.inputs.T * (block.importance * (belief * (1 - belief)).mean(axis=1))) @ block.inputs
    return np.linalg.inv(np.linalg.cholesky(of_weights)).T, np.linalg.inv(np.linalg.cholesky(of_linear)).T
