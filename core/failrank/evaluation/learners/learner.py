"""The caller's data and learner, behind one form: a DataFrame of features, and labels as codes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from failrank.errors import FailrankError, cause_of
from failrank.records import Ints

FitPredict = Callable[[Any, Any, Any], Any]

FOLDS = 4
_LEAST_ROWS = 2 * FOLDS


@dataclass(frozen=True)
class Split:
    """The arguments of one call."""

    train: pd.DataFrame
    codes: Ints
    test: pd.DataFrame

    def with_rows(self, rows: Ints) -> "Split":
        return replace(self, train=self.train.iloc[rows], codes=self.codes[rows])

    def with_numbers(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Split":
        """Change the numeric features of both parts. Whole numbers become floats, so that none overflows."""

        def changed(table: pd.DataFrame) -> pd.DataFrame:
            numbers = numbers_of(table)
            return pd.concat([change(numbers), table.drop(columns=numbers.columns)], axis=1)[table.columns]

        return replace(self, train=changed(self.train), test=changed(self.test))


def numbers_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.select_dtypes(["number", "bool"], exclude="timedelta").astype(float)


class Learner:
    """It hands `fit_predict` fresh copies, of the kind that the caller gave, so that it may change them."""

    def __init__(self, fit_predict: FitPredict, features: Any, labels: Any) -> None:
        if not callable(fit_predict):
            raise FailrankError("fit_predict must be a function of X_train, y_train and X_test that returns labels")
        self._fit_predict = fit_predict
        self._given_features = features
        self._given_labels = labels
        self._table = _table_of(features)
        self._codes, self._labels = _codes_of(labels, len(self._table))
        self.classes = len(self._labels)
        self.has_spare_label = (spare := _spare_label(self._labels)) is not None
        self._labels += [spare] * self.has_spare_label
        self._trainable = _as_array(self._labels)

    def splits(self, random: np.random.Generator) -> list[tuple[Split, Ints]]:
        """Each with the rows that it holds out. Every class stays in every training set, in the caller's order."""
        order = np.lexsort((random.random(len(self._codes)), self._codes))
        order = order[np.bincount(self._codes)[self._codes[order]] > 1]
        splits: list[tuple[Split, Ints]] = []
        for fold in range(FOLDS):
            held_out = np.sort(order[fold::FOLDS])
            rest = np.setdiff1d(np.arange(len(self._codes)), held_out)
            splits.append((Split(self._table.iloc[rest], self._codes[rest], self._table.iloc[held_out]), held_out))
        return splits

    def predict(self, split: Split) -> Ints:
        """A label that is not in `y` gets a code too, since giving one may be the bug."""
        train = self._as_features(split.train)
        answer = self._fit_predict(train, self._as_labels(split.codes), self._as_features(split.test))
        predicted = np.array(answer, dtype=object)
        if predicted.shape not in ((len(split.test),), (len(split.test), 1)):
            given = "None" if answer is None else f"the shape {predicted.shape}"
            raise FailrankError(f"fit_predict must return a label for each of {len(split.test):,} rows, not {given}")
        labels = predicted.ravel().tolist()
        code_of = {label: code for code, label in enumerate(self._labels)}
        codes = [code_of.setdefault(label, len(code_of)) for label in labels]
        self._labels = list(code_of)
        return np.array(codes, dtype=np.int64)

    def label(self, code: int) -> Any:
        label = self._labels[code]
        return label.item() if isinstance(label, np.generic) else label

    def _as_features(self, table: pd.DataFrame) -> Any:
        if isinstance(self._given_features, pd.DataFrame):
            return table.reset_index(drop=True).copy()
        if isinstance(self._given_features, list | tuple):
            return table.to_numpy(dtype=object).tolist()
        return np.array(table.to_numpy(), order="C")

    def _as_labels(self, codes: Ints) -> Any:
        labels = self._trainable[codes]
        given = self._given_labels
        if isinstance(given, pd.Series):
            return pd.Series(labels, name=given.name, dtype="category" if given.dtype == "category" else None)
        return labels.tolist() if isinstance(given, list | tuple) else labels


def _table_of(features: Any) -> pd.DataFrame:
    if not isinstance(features, pd.DataFrame):
        is_list = isinstance(features, list | tuple)
        array = np.array(features, dtype=object if is_list else None)
        if array.ndim != 2:
            raise FailrankError("X must be a dense table, with a row for each sample and rows of one length")
        features = pd.DataFrame(array).infer_objects()
    if len(features) < _LEAST_ROWS or features.shape[1] == 0:
        raise FailrankError(f"X needs at least {_LEAST_ROWS} rows and a feature; its shape is {features.shape}")
    if not features.columns.is_unique:
        raise FailrankError("X has two columns of one name")
    return features.reset_index(drop=True).copy()


def _codes_of(labels: Any, rows: int) -> tuple[Ints, list[Any]]:
    values = np.array(labels, dtype=object)
    if values.shape not in ((rows,), (rows, 1)):
        raise FailrankError(f"y must have a label for each of the {rows:,} rows of X; its shape is {values.shape}")
    try:
        codes, classes = pd.factorize(values.ravel(), sort=True)
    except TypeError as error:
        raise FailrankError(f"y must hold numbers or strings: {cause_of(error)}") from error
    if (codes < 0).any():
        raise FailrankError(f"y has no label in row {np.argmin(codes)}")
    if not 2 <= len(classes) <= rows // 2:
        raise FailrankError(f"y needs two classes or more, and two rows a class on average; it has {len(classes):,}")
    return codes.astype(np.int64), list(classes)


def _spare_label(labels: list[Any]) -> Any:
    """A label of the same kind for a new class, if there is one."""
    if all(isinstance(label, str) for label in labels):
        return f"{labels[-1]} (new)"
    return labels[-1] + 1 if np.array(labels).dtype.kind in "iuf" else None


def _as_array(labels: list[Any]) -> Any:
    """NumPy would make strings of numbers that stand among strings."""
    array = np.array(labels)
    return array if array.tolist() == labels else np.array(labels, dtype=object)
