"""Changes to a learner's data, and what each should leave of its predictions.

They are those of Murphy, Kaiser, Hu and Wu (2008) and of Xie, Ho, Murphy, Kaiser, Xu and Chen (2011), and two on the
test rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from failrank.evaluation.learners.learner import Learner, Split, numbers_of
from failrank.records import Ints

ANY = -1  # in place of a code, where nothing is expected or was predicted
# One for each fold. Powers of two round nothing.
_FACTORS = (8.0, 0.125, 64.0, 0.25)


@dataclass(frozen=True)
class Source:
    """A call and its predictions, which a relation starts from."""

    split: Split
    predicted: Ints
    learner: Learner
    fold: int
    seed: int

    def random(self) -> np.random.Generator:
        """It starts anew each time, so that a relation makes the same change when it is tried again."""
        return np.random.default_rng([self.seed, self.fold])

    @property
    def chosen(self) -> int:
        """The class that a relation singles out. The folds take turns."""
        order = np.random.default_rng(self.seed).permutation(self.learner.classes)
        return int(order[self.fold % len(order)])

    def chosen_stay(self) -> Ints:
        return np.where(self.predicted == self.chosen, self.predicted, ANY)

    def others_stay(self) -> Ints:
        return np.where(self.predicted == self.chosen, ANY, self.predicted)


@dataclass(frozen=True)
class FollowUp:
    split: Split
    expected: Ints  # for each test row of the source
    rows: Ints | None = None  # the source's test rows that it has, if not all in order

    def predict(self, learner: Learner) -> Ints:
        predicted = np.full(len(self.expected), ANY)
        predicted[slice(None) if self.rows is None else self.rows] = learner.predict(self.split)
        return predicted


Change = Callable[[Source], FollowUp | None]  # None if it does not apply to the data


def _order(source: Source, count: int) -> Ints:
    """By fold: reversed, turned by one either way, and at random. So the first and the last each change places."""
    places = np.arange(count)
    return (places[::-1], np.roll(places, 1), np.roll(places, -1), source.random().permutation(count))[source.fold]


def permute_rows(source: Source) -> FollowUp:
    return FollowUp(source.split.with_rows(_order(source, len(source.split.codes))), source.predicted)


def permute_labels(source: Source) -> FollowUp:
    classes = source.learner.classes
    renamed = np.append(_order(source, classes), np.arange(classes, source.predicted.max() + 1))
    return FollowUp(replace(source.split, codes=renamed[source.split.codes]), renamed[source.predicted])


def _permute_features(source: Source) -> FollowUp | None:
    split = source.split
    if len(order := _order(source, split.train.shape[1])) == 1:
        return None
    return FollowUp(Split(split.train.iloc[:, order], split.codes, split.test.iloc[:, order]), source.predicted)


def _on_numbers(source: Source, change: Callable[[pd.DataFrame], pd.DataFrame]) -> FollowUp | None:
    if numbers_of(source.split.train).empty:
        return None
    return FollowUp(source.split.with_numbers(change), source.predicted)


def _scale(source: Source) -> FollowUp | None:
    return _on_numbers(source, lambda numbers: numbers * _FACTORS[source.fold])


def _shift(source: Source) -> FollowUp | None:
    """By turns to the middle, which makes values negative, and far from zero."""
    known = numbers_of(source.split.train)
    offsets = (10 * known.std() * source.random().uniform(1, 2, known.shape[1])) if source.fold % 2 else -known.median()
    return _on_numbers(source, lambda numbers: numbers + offsets.fillna(0))


def _negate(source: Source) -> FollowUp | None:
    return _on_numbers(source, lambda numbers: -numbers)


def _scale_features(source: Source) -> FollowUp | None:
    return _on_numbers(source, lambda numbers: numbers * source.random().choice([0.5, 1, 2], numbers.shape[1]))


def _with_feature(split: Split, in_training: object, in_test: object) -> Split:
    columns = split.train.columns
    name = columns.max() + 1 if columns.dtype.kind in "iu" else f"{max(map(str, columns))}_added"
    train = split.train.copy()
    test = split.test.copy()
    train[name] = in_training
    test[name] = in_test
    return Split(train, split.codes, test)


def _add_constant_feature(source: Source) -> FollowUp:
    return FollowUp(_with_feature(source.split, 1.0, 1.0), source.predicted)


def _add_informative_feature(source: Source) -> FollowUp:
    marks = ((codes == source.chosen).astype(float) for codes in (source.split.codes, source.predicted))
    return FollowUp(_with_feature(source.split, *marks), source.chosen_stay())


def _on_test_rows(source: Source, rows: Ints) -> FollowUp:
    expected = np.where(np.isin(np.arange(len(source.predicted)), rows), source.predicted, ANY)
    return FollowUp(replace(source.split, test=source.split.test.iloc[rows]), expected, rows)


def _permute_test_rows(source: Source) -> FollowUp:
    return _on_test_rows(source, _order(source, len(source.predicted)))


def _remove_test_rows(source: Source) -> FollowUp:
    """Those of one class stay, since a random half would have the same mean and spread as the whole."""
    code = source.chosen if source.chosen in source.predicted else source.predicted[0]
    return _on_test_rows(source, np.flatnonzero(source.predicted == code))


def _with_more(split: Split, rows: pd.DataFrame, code: int) -> Split:
    codes = np.append(split.codes, np.full(len(rows), code))
    return Split(pd.concat([split.train, rows], ignore_index=True), codes, split.test)


def _add_predicted_rows(source: Source) -> FollowUp:
    rows = source.split.test[source.predicted == source.chosen]
    return FollowUp(_with_more(source.split, rows, source.chosen), source.chosen_stay())


def _duplicate_class(source: Source) -> FollowUp:
    rows = source.split.train[source.split.codes == source.chosen]
    return FollowUp(_with_more(source.split, rows, source.chosen), source.chosen_stay())


def _copy_class(source: Source) -> FollowUp | None:
    if not source.learner.has_spare_label:
        return None
    rows = source.split.train[source.split.codes == source.chosen]
    return FollowUp(_with_more(source.split, rows, source.learner.classes), source.others_stay())


def _half_of_chosen(source: Source) -> Ints:
    return source.random().permutation(np.flatnonzero(source.split.codes == source.chosen))[1::2]


def _split_class(source: Source) -> FollowUp | None:
    if not source.learner.has_spare_label:
        return None
    codes = source.split.codes.copy()
    codes[_half_of_chosen(source)] = source.learner.classes
    return FollowUp(replace(source.split, codes=codes), source.others_stay())


def _remove_class(source: Source) -> FollowUp | None:
    if source.learner.classes == 2:
        return None
    return FollowUp(source.split.with_rows(np.flatnonzero(source.split.codes != source.chosen)), source.others_stay())


def _remove_rows(source: Source) -> FollowUp:
    rows = np.delete(np.arange(len(source.split.codes)), _half_of_chosen(source))
    return FollowUp(source.split.with_rows(rows), source.others_stay())


@dataclass(frozen=True)
class LearnerRelation:
    change: Change
    exempt: str = ""  # the learners that break it and are right to


_ORDERED = "a learner with a fixed random seed"
_UNCENTRED = "a learner of counts, of angles or with no intercept"
_SMOOTHED = "a learner that scales or smooths by the variance of all rows, as GaussianNB's var_smoothing does"

# The data say the same as before, so these are required unless the caller chooses.
INVARIANCES = {
    "permute_rows": LearnerRelation(permute_rows, f"{_ORDERED}, or one that learns row by row"),
    "permute_labels": LearnerRelation(permute_labels, f"{_ORDERED}, or with weights or an order for the classes"),
    "permute_features": LearnerRelation(_permute_features, f"{_ORDERED}, or a tree with two equally good splits"),
    "scale": LearnerRelation(_scale, "a learner with a penalty, a bandwidth or a step size in the features' units"),
    "shift": LearnerRelation(_shift, _UNCENTRED),
    "negate": LearnerRelation(_negate, f"{_ORDERED}, or one of counts"),
    "add_constant_feature": LearnerRelation(_add_constant_feature, f"{_ORDERED}, or {_UNCENTRED}"),
    "permute_test_rows": LearnerRelation(_permute_test_rows),
    "remove_test_rows": LearnerRelation(_remove_test_rows, "a transductive learner"),
}
RELATIONS = INVARIANCES | {
    "scale_features": LearnerRelation(_scale_features),
    "add_informative_feature": LearnerRelation(_add_informative_feature),
    "add_predicted_rows": LearnerRelation(_add_predicted_rows),
    "duplicate_class": LearnerRelation(_duplicate_class, _SMOOTHED),
    "copy_class": LearnerRelation(_copy_class, _SMOOTHED),
    "split_class": LearnerRelation(_split_class),
    "remove_class": LearnerRelation(_remove_class, _SMOOTHED),
    "remove_rows": LearnerRelation(_remove_rows),
}
SETS = {
    "all": list(RELATIONS),
    "knn": [*INVARIANCES, "add_informative_feature", "add_predicted_rows", "duplicate_class", "split_class"],
    "naive_bayes": [*INVARIANCES, "add_informative_feature", "duplicate_class", "copy_class", "remove_class"],
}
