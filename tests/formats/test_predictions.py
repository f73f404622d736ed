"""Saved predictions read the same in every form, and what is ambiguous says why."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from failrank import FailrankError
from failrank.formats.embeddings import read_embeddings
from failrank.formats.names import ItemMatcher
from failrank.formats.predictions.reading import read_predictions

ITEMS = ["a.png", "b.png", "c.png"]
CLASSES = ["cat", "dog", "bird"]
PROBS = np.array([[0.7, 0.2, 0.1], [0.05, 0.9, 0.05], [0.25, 0.15, 0.6]])
TABLE = pd.DataFrame(PROBS, index=ITEMS, columns=CLASSES)


@pytest.fixture
def read(tmp_path):
    def read(source, classes=None, **options):
        if isinstance(source, str):
            (tmp_path / "p.csv").write_text(source.replace(" / ", "\n"))
            source = tmp_path / "p.csv"
        return read_predictions(source, ItemMatcher(ITEMS), classes, **options)

    return read


def as_table(predictions):
    matrix = predictions.matrix
    return pd.DataFrame(matrix.values, index=matrix.names, columns=matrix.columns)


def assert_table(predictions, expected=TABLE):
    pd.testing.assert_frame_equal(as_table(predictions).sort_index(), expected, check_dtype=False, atol=1e-6)


WITH_ITEMS = TABLE.rename_axis("filename").reset_index()
FORMS = {
    "index": TABLE,
    "column": WITH_ITEMS,
    "prefixes": TABLE.add_prefix("prob_").assign(entropy=[0.8, 0.4, 0.9], label=[0, 1, 1]),
    "brackets": TABLE.rename(columns="P({})".format),
    "suffixes": TABLE.add_suffix(" score"),
    "further columns": WITH_ITEMS.assign(fold=0, pred=CLASSES, confidence=PROBS.max(axis=1), note="x"),
    "percent": 100 * TABLE,
    "logits": (np.log(TABLE) + 3).add_prefix("logit_"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("container", ["memory", "csv", "semicolons", "xlsx", "parquet", "jsonl"])
def test_a_column_for_each_class_goes_by_its_names(tmp_path, read, form, container):
    table = FORMS[form].iloc[[2, 0, 1]]
    path = tmp_path / "predictions"
    match container:
        case "csv":
            table.to_csv(path)
        case "semicolons":
            path.write_text("Run 7\n\n" + table.to_csv(sep=";", decimal=","), "utf-16")
        case "xlsx":
            table.to_excel(path := path.with_suffix(".xlsx"))
        case "parquet":
            table.to_parquet(path)
        case "jsonl":
            (table if "filename" in table else table.reset_index(names="file")).to_json(
                path, orient="records", lines=True
            )
    source = table if container == "memory" else path
    assert_table(read(source))
    assert_table(read(source, CLASSES[::-1]), TABLE[CLASSES[::-1]])
    assert not read(source).is_partial


@pytest.mark.parametrize("headers", [["0", "1", "2"], ["p1", "p2", "p3"], ["class_0", "class_1", "class_2"]])
def test_numbered_columns_go_by_their_numbers(read, headers):
    table = TABLE.set_axis(headers, axis=1).iloc[:, [1, 2, 0]]
    assert_table(read(table.to_csv(), CLASSES))


def test_a_column_of_vectors(tmp_path, read):
    table = pd.DataFrame({"path": ITEMS, "width": 640, "probs": list(PROBS)})
    table.to_parquet(tmp_path / "p.parquet")
    for source in (table, tmp_path / "p.parquet", table.to_csv(), table.assign(probs=PROBS.tolist()).to_csv()):
        assert_table(read(source, CLASSES))
    assert read_embeddings(tmp_path / "p.parquet", ItemMatcher(ITEMS)).values == pytest.approx(PROBS)


def test_tables_without_items_keep_their_rows(read):
    plain = pd.DataFrame(PROBS)
    for source in (plain, plain.set_axis([2, 0, 1]), plain.to_csv(), plain.to_csv(index=False, header=False)):
        matrix = read(source).matrix
        assert (matrix.names, matrix.columns) == (None, None)
        assert matrix.values == pytest.approx(PROBS)


def test_an_npz_names_its_classes(tmp_path, read):
    np.savez(tmp_path / "p.npz", probs=PROBS[:, ::-1], classes=CLASSES[::-1], files=ITEMS)
    assert_table(read(tmp_path / "p.npz", CLASSES))


def test_other_names_for_the_same_columns_get_a_note(read):
    predictions = read(TABLE.set_axis(["n01", "dog", "n03"], axis=1), CLASSES)
    assert_table(predictions)
    assert "'n01' is 'cat'" in predictions.notes[0]


def test_rounding_and_empty_rows(read):
    thirds = pd.DataFrame(np.full((3, 30), 0.03), index=ITEMS)
    thirds.loc["b.png"] = np.nan
    assert read(thirds.to_csv()).matrix.names == ["a.png", "c.png"]


TOP = pd.DataFrame([[0.7, 0.15, 0.15], [0.05, 0.9, 0.05], [0.2, 0.2, 0.6]], index=ITEMS, columns=CLASSES)


@pytest.mark.parametrize(
    "text",
    [
        "filename,label,confidence / a.png,cat,0.7 / b.png,dog,0.9 / c.png,bird,0.6",
        "t,image,label,pred,conf,blur_score / 1,a.png,dog,Cat,70%,3 / 2,b.png,dog,dog,90%,1 / 3,c.png,cat,bird,60%,2",
        "path;class_id;probability / a.png;0;0,7 / b.png;1;0,9 / c.png;2;0,6 / a.png;0;0,7",
        "file,top1_class,top1_prob / a.png,cat,70 / b.png,dog,90 / c.png,bird,60",
        "file,pred_idx,pred_name,score / a.png,1,cat,.7 / b.png,2,dog,.9 / c.png,3,bird,.6 / d.png,,,",
    ],
)
def test_top_1_and_a_confidence(read, text):
    predictions = read(text, CLASSES)
    assert_table(predictions, TOP)
    assert predictions.is_partial


def test_the_classes_of_a_top_1_table(read):
    text = "file,pred,conf / a.png,dog,0.7 / b.png,cat,0.9"
    assert read(text, otherwise=CLASSES).matrix.columns == CLASSES
    alone = read(text, otherwise=["x", "y"])
    assert alone.matrix.columns == ["cat", "dog"]
    assert "the 2 that p.csv shows" in alone.notes[0]
    assert "count from zero" in read("file,pred,conf / a.png,1,0.7 / b.png,2,0.9", CLASSES).notes[0]


def test_the_likeliest_classes_side_by_side_or_row_by_row(read):
    classes = [*CLASSES, "fox"]
    wide = "file,label_1,prob_1,label_2,prob_2 / a.png,dog,0.9,cat,0.1 / b.png,fox,0.5,bird,0.3"
    long = "file,label,score / a.png,dog,0.9 / b.png,bird,0.3 / a.png,cat,0.1 / b.png,fox,0.5"
    for text in (wide, long):
        assert read(text, classes).matrix.values == pytest.approx(np.array([[0.1, 0.9, 0, 0], [0.1, 0.1, 0.3, 0.5]]))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(3, 9), st.lists(st.tuples(st.integers(0, 8), st.floats(0, 1, width=32)), min_size=1, max_size=3))
def test_a_top_1_row_keeps_its_class_and_its_confidence(count, rows):
    codes = [code % count for code, _ in rows]
    table = pd.DataFrame({"pred": codes, "confidence": [share for _, share in rows]}, index=ITEMS[: len(rows)])
    values = read_predictions(table, ItemMatcher(ITEMS), [f"k{code}" for code in range(count)]).matrix.values
    assert values.argmax(axis=1).tolist() == codes
    assert values.max(axis=1) == pytest.approx(table["confidence"].to_numpy(), abs=1e-6)
    assert ((values > values.min(axis=1, keepdims=True)).sum(axis=1) == 1).all()


SCORES = np.array([0.1, 0.8, 0.4])


@pytest.mark.parametrize(
    "source",
    [
        SCORES,
        SCORES[:, None],
        pd.Series(SCORES, index=ITEMS),
        "file,score / a.png,0.1 / b.png,0.8 / c.png,0.4",
        "file,fold,prediction / a.png,1,0.1 / b.png,1,0.8 / c.png,2,0.4",
        "file,p_cat / a.png,0.9 / b.png,0.2 / c.png,0.6",
        "file,dog / a.png,0.1 / b.png,0.8 / c.png,0.4",
        "file,label,score / a.png,dog,0.1 / b.png,dog,0.8 / c.png,cat,0.4",
        "file,label,score / a.png,cat,0.1 / b.png,dog,0.8 / c.png,cat,0.4",
        "file,label,confidence / a.png,cat,0.9 / b.png,dog,0.8 / c.png,cat,0.6",
        pd.DataFrame({"logit": np.log(SCORES / (1 - SCORES))}, index=ITEMS),
    ],
)
def test_a_single_score_is_a_model_of_two_classes(read, source):
    predictions = read(source, ["cat", "dog"])
    assert predictions.matrix.values == pytest.approx(np.column_stack([1 - SCORES, SCORES]), abs=1e-6)
    assert not predictions.is_partial


def test_logits_equal_scipy(tmp_path, read):
    logits = np.random.default_rng(0).normal(0, 30, (3, 3))
    np.savez(tmp_path / "all.npz", logits=logits)
    np.savez(tmp_path / "one.npz", logits=logits[:, 0])
    assert read(tmp_path / "all.npz").matrix.values == pytest.approx(softmax(logits, axis=1), abs=1e-6)
    assert read(tmp_path / "one.npz").matrix.values[:, 1] == pytest.approx(expit(logits[:, 0]), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,pred / a.png,cat", "has no confidence beside 'pred'"),
        ("file,note / a.png,hello", "holds no predictions"),
        ("file,cat,dog,bird", "no row below its header"),
        ("file,cat,dog,bird / a.png,.9,.8,.1", "line 2 sums to 1.8, so these are not probabilities"),
        (
            "file,cat,dog,bird / a.png,1,0,0 / b.png,1,0,0 / c.png,.5,oops,0",
            "line 4: 'oops' under 'dog' is not a number",
        ),
        ("file,cat,dog,bird / a.png,1,0,0 / b.png,1,,0", "line 3: a value is missing"),
        ("file,dog,cat,finch / a.png,1,0,0", "'finch' is none of the classes"),
        ("file,pred,conf / a.png,cat,.9 / b.png,fox,.9", "line 3: unknown class 'fox'"),
        ("file,pred,conf / a.png,1,.9 / b.png,3,.9", "line 3: unknown class '3'; numbers count from zero"),
        ("file,pred,conf / a.png,cat,.9 / b.png,dog,", "line 3: has a class and no confidence"),
        ("file,pred,conf / a.png,cat,12.5", "line 2: the confidence 12.5 is not from 0 to 1"),
        ("file,pred,conf / a.png,cat,.9 / a.png,dog,.8", "line 3: .* do not fit one prediction, with line 2"),
        ("file,pred,old_conf,new_conf / a.png,cat,.9,.8", "could each be the confidence"),
        ("file,score / a.png,2", "line 2 holds 2, but a single score"),
        ("file,score / a.png,.2", "fits two classes and not 3"),
    ],
)
def test_what_cannot_be_read_says_why(read, text, message):
    with pytest.raises(FailrankError, match=rf"p\.csv: .*{message}"):
        read(text, CLASSES)
