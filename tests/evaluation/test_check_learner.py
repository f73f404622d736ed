"""`check_learner` on scikit-learn's classifiers, and on small ones with planted bugs."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from failrank import FailrankError, check_learner

IRIS = load_iris(return_X_y=True)
WINE = load_wine(return_X_y=True)


def fitted(model):
    return lambda train, labels, test: model.fit(train, labels).predict(test)


def knn(train, labels, test, k=5, vote=lambda near: np.bincount(near).argmax()):
    return [vote(near) for near in labels[cdist(test, train).argsort(kind="stable")[:, :k]]]


def bayes(train, labels, test, spread_of=lambda label: label):
    classes = np.unique(labels)
    means = np.array([train[labels == label].mean(axis=0) for label in classes])
    spreads = np.array([train[labels == spread_of(label)].std(axis=0) + 1e-9 for label in classes])
    return classes[(((test[:, None] - means) / spreads) ** 2 / 2 + np.log(spreads)).sum(axis=2).argmin(axis=1)]


@pytest.mark.parametrize(("data", "seed"), [(IRIS, 0), (IRIS, 1), (WINE, 2)])
@pytest.mark.parametrize(("model", "relations"), [(KNeighborsClassifier(), "knn"), (GaussianNB(), "naive_bayes")])
def test_scikit_learn_keeps_the_relations_that_hold_for_it(model, relations, data, seed):
    result = check_learner(fitted(model), *data, relations=relations, seed=seed)
    assert [outcome.held for outcome in result.relations.values()] == [True] * 13
    assert result.deterministic
    assert result.relations["permute_rows"].checked == len(data[1])


def test_by_default_a_relation_that_knn_need_not_keep_is_shown_and_fails_nothing():
    result = check_learner(knn, *WINE)
    assert result and result.passed
    assert {name for name, outcome in result.relations.items() if not outcome.held} == {
        *("scale_features", "copy_class", "remove_class", "remove_rows")
    }
    assert check_learner(knn, *WINE, relations=["scale", "remove_class"]).broken == ["remove_class"]


def standardised(rows):
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


BUGS = {
    "drops the last rows": (lambda a, y, b: knn(a[:-9], y[:-9], b), "permute_rows"),
    "sorts the labels alone": (lambda a, y, b: knn(a, np.sort(y), b), "permute_rows"),
    "skips the last feature": (lambda a, y, b: knn(a[:, :-1], y, b[:, :-1]), "permute_features"),
    "averages the labels": (lambda *data: knn(*data, vote=lambda near: round(near.mean())), "permute_labels"),
    "gives a class a vote": (lambda *data: knn(*data, vote=lambda v: np.bincount([0, *v]).argmax()), "permute_labels"),
    "uses one class's spread": (lambda *data: bayes(*data, spread_of=lambda _: 0), "permute_labels"),
    "truncates to integers": (lambda a, y, b: bayes(a.astype(int), y, b.astype(int)), "scale"),
    "loses the sign": (lambda a, y, b: knn(abs(a), y, abs(b)), "shift"),
    "standardises the test rows apart": (lambda a, y, b: knn(standardised(a), y, standardised(b)), "remove_test_rows"),
    "sorts its answers": (lambda *data: sorted(knn(*data)), "permute_test_rows"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught_with_an_example(bug):
    learner, relation = BUGS[bug]
    result = check_learner(learner, *WINE, relations=relation)
    outcome = result.relations[relation]
    assert not result and result.broken == [relation]
    assert outcome.example.after != outcome.example.expected
    assert f"{outcome.changed} of {outcome.checked} predictions changed" in str(result)
    assert f"row {outcome.example.row} got {outcome.example.after}, not {outcome.example.expected}" in str(result)


def test_an_example_names_the_row_of_x():
    def odd_one(train, labels, test):
        return np.where((test[:, 0] > 0.1) & (abs(test[:, 0] - 1) > 0.1), "b", "a")

    result = check_learner(odd_one, np.eye(12)[:, [7]], list("ab" * 6), relations="scale")
    assert vars(result.relations["scale"].example) == {"row": 7, "before": "a", "expected": "a", "after": "b"}


def first_in_the_data(train, labels, test):
    return [Counter(labels[np.sort(near)]).most_common(1)[0][0] for near in cdist(test, train).argsort()[:, :5]]


@pytest.mark.parametrize(
    ("learner", "data", "relation"),
    [
        (knn, WINE, "permute_labels"),
        (lambda *data: knn(*data, k=2), WINE, "permute_labels"),
        (lambda *data: knn(*data, k=12), WINE, "permute_labels"),
        (first_in_the_data, WINE, "permute_rows"),
        (lambda *data: knn(*data, k=1), (IRIS[0].round(), IRIS[1]), "permute_rows"),
    ],
)
def test_a_tie_of_votes_or_of_distances_is_counted_and_is_no_bug(learner, data, relation):
    outcome = check_learner(learner, *data, relations=relation).relations[relation]
    assert outcome.held and outcome.ties > 0


def test_a_random_learner_is_called_random_and_its_bug_still_shows():
    random = np.random.default_rng(0)

    def bagged(train, labels, test):
        rows = random.integers(len(train), size=len(train))
        return knn(train[rows], labels[rows], test)

    result = check_learner(bagged, *IRIS, relations=["permute_rows", "permute_labels", "scale"])
    assert result and not result.deterministic and "not deterministic" in str(result)
    assert 0 < result.relations["scale"].unstable < 50
    assert not check_learner(lambda a, y, b: bagged(a, np.sort(y), b), *IRIS, relations="permute_rows")
    guessing = check_learner(lambda _, y, test: random.choice(y, len(test)), *IRIS, relations="permute_rows")
    assert guessing.relations["permute_rows"].held is None
    assert str(guessing).startswith("No verdict")


@pytest.mark.parametrize("kind", [np.ndarray, list, pd.DataFrame])
def test_the_learner_gets_the_kind_that_was_given_and_may_spoil_it(kind):
    features = IRIS[0][::5].copy()
    labels = np.array(["setosa", "versicolor", "virginica"])[IRIS[1][::5]]
    if kind is list:
        features, labels = features.tolist(), labels.tolist()
    elif kind is pd.DataFrame:
        features = pd.DataFrame(features, np.arange(30)[::-1], list("abcd")).assign(kind="iris")
        labels = pd.Series(labels, features.index, dtype="category")
    before = repr((features, labels))

    def spoiling(train, labels, test):
        assert type(train) is type(test) is kind
        numbers = (np.array(rows.drop(columns="kind") if kind is pd.DataFrame else rows) for rows in (train, test))
        predicted = bayes(next(numbers), np.array(labels), next(numbers))
        for given in (train, labels, test):
            values = given.iloc if kind is pd.DataFrame else given
            values[0] = values[-1]
        return predicted

    result = check_learner(spoiling, features, labels)
    assert result and result.deterministic
    assert [name for name, outcome in result.relations.items() if outcome.error or not outcome.checked] == []
    assert repr((features, labels)) == before


def test_an_error_on_changed_data_breaks_that_relation_alone():
    def positive(train, labels, test):
        if (train < 0).any():
            raise ValueError("negative values")
        return bayes(train, labels, test)

    result = check_learner(positive, *IRIS, relations=["negate", "scale"])
    assert result.broken == ["negate"]
    assert "raised ValueError: negative values" in str(result)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"fit_predict": GaussianNB()}, "fit_predict must be a function"),
        ({"fit_predict": lambda *_: None}, "a label for each of 38 rows, not None"),
        ({"fit_predict": lambda *data: np.eye(3)[knn(*data)]}, r"not the shape \(38, 3\)"),
        ({"fit_predict": lambda *data: np.add(knn(*data), 0.5)}, "must return labels of y, not 0.5"),
        ({"X": [[1, 2], [3]] * 75}, "X must be a dense table"),
        ({"X": IRIS[0][:3]}, "at least 8 rows"),
        ({"y": IRIS[1][1:]}, "a label for each of the 150 rows"),
        ({"y": [0, None] * 75}, "no label in row 1"),
        ({"y": np.linspace(0, 1, 150)}, "two rows a class"),
        ({"relations": ["scale", "rotate"]}, "no relation 'rotate'; choose from permute_rows"),
        ({"relations": []}, "relations is empty"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(changes, reason):
    with pytest.raises(FailrankError, match=reason):
        check_learner(**{"fit_predict": knn, "X": IRIS[0], "y": IRIS[1]} | changes)


def test_it_needs_no_torch():
    code = (
        "import sys, failrank; failrank.check_learner(lambda a, y, b: [0] * len(b), [[0], [1]] * 4, [0, 1] * 4);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
