"""The head is a logistic regression that learns from any set of labels, and calibrates its own chances."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from failrank.ranking.blas import blas
from failrank.ranking.softmax_fit import Examples, fit_softmax, log_softmax
from failrank.records import NONE_OF_THESE, Floats, Ints, is_verdict, row_chunks

# Over the number of columns, since each label bears on a column less when there are many.
RIDGE = 2.5
# A label weighs as its class's count to this power, which keeps a class with one label from vanishing.
BALANCE = -0.5
# Multiplies the logits for the doubts. It is not the calibrated one, whose noise would reach the queue.
DOUBT_SURENESS = 1.5
FOLDS = 5
ENOUGH_HELD_OUT = 300
# Of each held-out label, against the pull of `fit_softmax` toward the usual calibration.
HELD_OUT_WEIGHT = 3.0
_BIAS_INPUT = 0.3
_STEPS = 40
# A column's mean p(1 - p) is about this over the number of columns.
_CURVATURE = 0.3
# Chances much smaller are denormal in single precision, and slow every product.
_LEAST_LOG = -40


@dataclass(frozen=True)
class Head:
    """The logits have a column for each of the K answers among the labels, and a last one for all other answers.

    No label is ever in the last column, so it takes the chance that is left far from the labels.
    """

    classes: int
    codes: Ints  # (K,), rising. NONE_OF_THESE is an answer too.
    weights: Floats  # (D, K + 1)
    bias: Floats  # (K + 1,)
    sureness: float = 1.0  # multiplies the logits
    unseen: float = 0.0  # is then added to the last

    @classmethod
    def fit(cls, inputs: Floats, labels: Ints, classes: int) -> "Head":
        """Learn from the rows of `inputs`, (N, D) and of unit length, that `labels` gives a class or NONE_OF_THESE."""
        rows = np.flatnonzero(is_verdict(labels))
        # The folds are dealt by content and not by row, so the order of the pool does not matter.
        rows = rows[np.argsort(inputs[rows, 0], kind="stable")]
        examples = np.asarray(inputs[rows], dtype=np.float32)
        # NumPy and SciPy each have threads that spin while the other works, which makes a fit five times as slow.
        with blas().limit(limits=1):
            head = cls._uncalibrated(examples, labels[rows], classes)
            sureness, share = head._calibration(examples, labels[rows])
        return replace(head, sureness=sureness, unseen=share * head._log_unseen_answers)

    def probabilities(self, inputs: Floats) -> Floats:
        """Return each class's chance, (rows, C). A class without a label has none, so a row sums to less than 1."""
        logits = self.sureness * self._logits(inputs)
        logits[:, -1] += self.unseen
        named = np.flatnonzero(self.codes != NONE_OF_THESE)
        chances = np.zeros((len(inputs), self.classes), dtype=np.float32)
        chances[:, self.codes[named]] = np.exp(log_softmax(logits)[:, named])
        return chances

    def doubts(self, inputs: Floats) -> Floats:
        """Return 1 less the likeliest answer's lead over the second, (rows,)."""
        doubts = np.ones(len(inputs))
        if len(self.codes) == 0:
            return doubts
        for rows in row_chunks(len(inputs), sum(self.weights.shape)):
            # A row for each answer, as NumPy is slow along a short last axis.
            logits = np.ascontiguousarray((inputs[rows] @ self.weights).T) + self.bias[:, None]
            logits *= DOUBT_SURENESS
            first = logits[0]
            second = np.full_like(first, -np.inf)
            for column in logits[1:]:
                second = np.maximum(second, np.minimum(first, column))
                first = np.maximum(first, column)
            doubts[rows] -= (1 - np.exp(second - first)) / np.exp(logits - first).sum(axis=0)
        return doubts

    def _logits(self, inputs: Floats) -> Floats:
        return np.asarray(inputs @ self.weights + self.bias)

    @property
    def _log_unseen_answers(self) -> float:
        """They are the classes without a label, "none of these", and a class that is yet to be named."""
        return float(np.log(self.classes + 2 - len(self.codes)))

    @classmethod
    def _uncalibrated(cls, examples: Floats, answers: Ints, classes: int) -> "Head":
        codes, targets, counts = np.unique(answers, return_inverse=True, return_counts=True)
        with_bias = np.hstack([examples, np.full((len(examples), 1), _BIAS_INPUT, dtype=np.float32)])
        weights = np.zeros((with_bias.shape[1], 1), dtype=np.float32)
        if len(codes):
            importance = counts[targets].astype(np.float32) ** BALANCE
            weights = _regression(with_bias, targets, importance / importance.mean(), len(codes) + 1)
        return cls(classes, codes, weights[:-1], _BIAS_INPUT * weights[-1])

    def _calibration(self, examples: Floats, answers: Ints) -> tuple[float, float]:
        """Fit the scale of the logits, and the weight of `_log_unseen_answers`, to labels that were held out.

        A held-out label that was the only one of its class shows how often an unseen class turns up.
        """
        folds = np.arange(len(answers)) % FOLDS
        count = min(FOLDS, -(-FOLDS * ENOUGH_HELD_OUT // len(answers))) if len(answers) >= FOLDS else 0
        held_out = np.flatnonzero(folds < count)
        held_out = held_out[:: len(held_out) // (FOLDS * ENOUGH_HELD_OUT) + 1]
        terms = np.zeros((2, len(held_out), len(self.codes) + 1), dtype=np.float32)
        terms[0] = _LEAST_LOG
        targets = np.empty(len(held_out), dtype=np.int64)
        for fold in range(count):
            head = self._uncalibrated(examples[folds != fold], answers[folds != fold], self.classes)
            places = np.flatnonzero(folds[held_out] == fold)
            truth = answers[held_out[places]]
            last = len(head.codes)
            terms[0, places, : last + 1] = head._logits(examples[held_out[places]])
            terms[1, places, last] = head._log_unseen_answers
            targets[places] = np.where(np.isin(truth, head.codes), head.codes.searchsorted(truth), last)
        scored = Examples(terms, np.empty((len(targets), 0)), targets, np.full(len(targets), HELD_OUT_WEIGHT))
        sureness, share = fit_softmax(scored, np.array([_usual_sureness(len(answers)), 1.0]))[0]
        return float(sureness), float(share)


def _usual_sureness(labels: int) -> float:
    """The penalty keeps the logits too small, most of all with few labels. Calibration is pulled toward this."""
    return 1.3 + 20 / (labels + 10)


def _regression(inputs: Floats, targets: Ints, importance: Floats, width: int) -> Floats:
    """Return the weights, (D, width), with the least penalised cross-entropy."""
    ridge = RIDGE / width
    # In this basis the loss is about equally curved in every direction, so a few steps are enough.
    curvature = (inputs.T * importance) @ inputs * (_CURVATURE / width) + ridge * np.eye(inputs.shape[1])
    basis = np.linalg.inv(np.linalg.cholesky(curvature)).T.astype(np.float32)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights = basis @ values.reshape(-1, width).astype(np.float32)
        loss = ridge * np.square(weights).sum(dtype=np.float64) / 2
        gradient = ridge * weights
        for rows in row_chunks(len(inputs), width):
            log_belief = log_softmax(inputs[rows] @ weights)
            truth = (np.arange(len(log_belief)), targets[rows])
            loss -= log_belief[truth].astype(np.float64) @ importance[rows]
            error = np.exp(np.maximum(log_belief, _LEAST_LOG))
            error[truth] -= 1
            gradient += inputs[rows].T @ (error * importance[rows, None])
        return float(loss), (basis.T @ gradient).ravel().astype(np.float64)

    options = {"maxiter": _STEPS, "ftol": 1e-5, "maxcor": 5}
    start = np.zeros(inputs.shape[1] * width)
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    return np.asarray(basis @ best.reshape(-1, width), dtype=np.float32)
