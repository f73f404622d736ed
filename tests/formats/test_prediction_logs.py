"""The tables that other tools write give the prediction that the model made."""

import json

import numpy as np
import pandas as pd
import pytest

from failrank import FailrankError
from failrank.formats.embeddings import read_embeddings
from failrank.formats.names import ItemMatcher
from failrank.formats.predictions.reading import read_predictions

ITEMS = ["a.png", "b.png", "c.png", "d.png"]
CLASSES = ["cat", "dog"]
DOG = np.array([0.1, 0.8, 0.7, 0.4])
PROBS = np.column_stack([1 - DOG, DOG])
RANKS = np.argsort(-PROBS, axis=1)
NAMES = np.array(CLASSES)[RANKS]
SORTED = -np.sort(-PROBS, axis=1)
TRUTH = np.eye(2, dtype=int)[[1, 1, 0, 0]]
TOP = {"confidence": SORTED[:, 0]}
RANKED = [list(zip(*row, strict=True)) for row in zip(NAMES.tolist(), SORTED.tolist(), strict=True)]

LOGS = {
    "timm": {"index": RANKS[:, 0], "prob": SORTED[:, 0]},
    "timm top-k": {"index_0": RANKS[:, 0], "index_1": RANKS[:, 1], "prob_0": SORTED[:, 0], "prob_1": SORTED[:, 1]},
    "timm lists": {"index": RANKS.tolist(), "prob": SORTED.tolist()},
    "lists of names": {"labels": NAMES.tolist(), "scores": SORTED.tolist()},
    "pipeline": {"output": [[{"label": name, "score": p} for name, p in row] for row in RANKED]},
    "ragged": {"output": [[{"label": n, "score": p} for n, p in row[: at % 2 + 1]] for at, row in enumerate(RANKED)]},
    "custom vision": {"predictions": [[{"probability": p, "tagName": name} for name, p in row] for row in RANKED]},
    "by class": {"probs": [dict(row) for row in RANKED]},
    "unnamed labels": {"label": [f"LABEL_{index}" for index in RANKS[:, 0]], "score": SORTED[:, 0]},
    "unknown header": {"site": ["x", "x", "y", "y"], "breed": NAMES[:, 0], **TOP},
    "subject": {"label": ["dog"] * 4, "predicted_at": ["now"] * 4, "predicted_breed": NAMES[:, 0], **TOP},
    "ids": {"prediction_id": ["u1", "u2", "u3", "u4"], "model": ["v1", "v2"] * 2, "label": NAMES[:, 0], **TOP},
    "runner-up": {"pred": NAMES[:, 0], "conf": SORTED[:, 0], "pred2": NAMES[:, 1], "conf2": SORTED[:, 1]},
    "one-hot truth": {"cat": TRUTH[:, 0], "dog": TRUTH[:, 1], "p_cat": 1 - DOG, "p_dog": DOG},
    "numbered truth": {"label_0": TRUTH[:, 0], "label_1": TRUTH[:, 1], "prob_0": 1 - DOG, "prob_1": DOG},
    "truth and top": {"cat": TRUTH[:, 0], "dog": TRUTH[:, 1], "pred": NAMES[:, 0], **TOP},
    "truth vector": {"y_true": TRUTH.tolist(), "y_pred": PROBS.tolist()},
    "camel case": {"probDog": DOG, "probCat": 1 - DOG},
    "units": {"dog (%)": 100 * DOG, "cat (%)": 100 - 100 * DOG},
    "submission": {"target": DOG},
    "first class": {"is_cat": 1 - DOG},
    "one class's chance": {"pred": ["cat"] * 4, "prob_dog": DOG},
    "percent and truth": {"label": ["dog", "dog", "cat", "cat"], "score": 100 * DOG},
    "counter": {"index": range(4), "score": DOG},
}


def read(source, classes=None):
    return read_predictions(source, ItemMatcher(ITEMS), classes).matrix


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("container", ["memory", "csv", "jsonl", "parquet"])
def test_a_log_gives_the_models_probabilities(tmp_path, log, container):
    source = table = pd.DataFrame({"filename": ITEMS, **LOGS[log]})
    if container == "jsonl":
        table.to_json(source := tmp_path / "p.jsonl", orient="records", lines=True)
    elif container != "memory":
        getattr(table, f"to_{container}")(source := tmp_path / f"p.{container}", index=False)
    matrix = read(source, CLASSES)
    assert matrix.names == ITEMS
    np.testing.assert_allclose(matrix.values, PROBS, atol=1e-6)


@pytest.mark.parametrize("log", ["timm", "pipeline", "subject", "ids", "truth vector"])
def test_a_log_reads_the_same_without_class_names(log):
    np.testing.assert_allclose(read(pd.DataFrame({"filename": ITEMS, **LOGS[log]})).values, PROBS, atol=1e-6)


def test_a_batch_prediction_has_its_file_and_its_answer_in_inner_objects(tmp_path):
    lines = [
        {"instance": {"content": f"gs://b/{item}"}, "prediction": {"displayNames": names, "confidences": scores}}
        for item, names, scores in zip(ITEMS, NAMES.tolist(), SORTED.tolist(), strict=True)
    ]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, lines[::-1])))
    matrix = read(tmp_path / "p.jsonl")
    assert matrix.names == [f"gs://b/{item}" for item in ITEMS[::-1]]
    np.testing.assert_allclose(matrix.values, PROBS[::-1], atol=1e-6)


def test_two_columns_that_could_be_the_class_need_the_class_names():
    with pytest.raises(FailrankError, match="'site' and 'breed' could each"):
        read(pd.DataFrame({"filename": ITEMS, **LOGS["unknown header"]}))


def test_a_stray_name_under_an_unknown_header_is_an_error():
    with pytest.raises(FailrankError, match="unknown class 'dgo'"):
        read(pd.DataFrame({"file": ITEMS, "breed": ["cat", "dgo", "dog", "cat"], **TOP}), CLASSES)


def test_a_label_that_may_be_the_truth_gets_a_note():
    table = pd.DataFrame({"file": ITEMS[:2], "label": CLASSES, "score": [0.9, 0.8]})
    assert "'true_label'" in read_predictions(table, ItemMatcher(ITEMS), CLASSES).notes[0]
    assert read(table.rename(columns={"label": "true_label"}), CLASSES).values.argmax(axis=1).tolist() == [1, 1]


def test_low_scores_beside_one_class_are_the_chance_of_the_other():
    table = pd.DataFrame({"file": ITEMS[:2], "pred": "cat", "score": [0.1, 0.3]})
    np.testing.assert_allclose(read(table, CLASSES).values, [[0.9, 0.1], [0.7, 0.3]], atol=1e-6)


def test_a_rare_class_is_kept_whatever_its_name_and_a_latency_is_not():
    columns = {"cat": 0.99 - DOG, "dog": DOG, "true frog": 0.01, "latency": 0.004, "camera": [3, 4, 5, 6]}
    assert read(pd.DataFrame(columns)).columns == ["cat", "dog", "true frog"]


def test_many_classes_may_be_rounded_to_thousandths():
    row = [0.9011] + [0.000099] * 999
    assert read(pd.DataFrame([row, row[::-1]]).round(3)).values.argmax(axis=1).tolist() == [0, 999]


def test_a_multi_label_table_is_called_so():
    with pytest.raises(FailrankError, match="multi-label"):
        read(pd.DataFrame({"cat": DOG, "dog": DOG}))


def test_a_label_is_no_dimension_of_an_embedding():
    table = pd.DataFrame({"file": ITEMS, "label": TRUTH[:, 0], "x": DOG, "y": 1 - DOG})
    np.testing.assert_allclose(read_embeddings(table, ItemMatcher(ITEMS)).values, PROBS[:, ::-1], atol=1e-6)
