import gzip
import operator
import sys
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failrank.errors import FailrankError
from failrank.formats import deadline, vnnlib_boxes, vnnlib_syntax
from failrank.formats.vnnlib import read_property

NAMES = ["X_0", "X_1", "Y_0", "Y_1"]
DECLARED = "".join(f"(declare-const {name} Real)\n" for name in NAMES)
COMPARISONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "=": operator.eq}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def read(folder, content):
    path = folder / "p.vnnlib"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_property(path)


def applied(names, operands, least, most):
    return st.builds(
        lambda name, rest: (name, *rest), st.sampled_from(names), st.lists(operands, min_size=least, max_size=most)
    )


# Halves and powers of two, so that no rounding blurs a tie.
factors = st.sampled_from([-2.0, -1.0, 0.5, 2.0])
terms = st.recursive(
    st.sampled_from([*NAMES, "X_0", "X_1", -1.0, 0.0, 0.5, 1.0]),
    lambda inner: (
        applied(["+", "-"], inner, 1, 3)
        | st.tuples(st.just("*"), factors, inner)
        | st.tuples(st.sampled_from("*/"), inner, factors)
    ),
    max_leaves=3,
)
formulas = st.recursive(
    applied(list(COMPARISONS), terms, 2, 3),
    lambda inner: applied(["and", "or", "=>"], inner, 2, 3) | applied(["not"], inner, 1, 1),
    max_leaves=4,
)


def written(part):
    return f"({' '.join(map(written, part))})" if isinstance(part, tuple) else str(part)


def value_of(part, point):
    if not isinstance(part, tuple):
        return point.get(part, part)
    name, values = part[0], [value_of(each, point) for each in part[1:]]
    if name in COMPARISONS:
        return all(COMPARISONS[name](*pair) for pair in pairwise(values))
    if name in ARITHMETIC:
        return -values[0] if name == "-" and len(values) == 1 else reduce(ARITHMETIC[name], values)
    return {"and": all(values), "or": any(values), "not": not values[0], "=>": values[-1] or not all(values[:-1])}[name]


@settings(max_examples=60)
@given(st.lists(formulas, min_size=1, max_size=2))
def test_the_boxes_agree_with_the_formula(tmp_path_factory, assertions):
    prop = read(tmp_path_factory.getbasetemp(), DECLARED + "".join(f"(assert {written(a)})\n" for a in assertions))
    assert all((box.lower <= box.upper).all() and box.clauses for box in prop.boxes)
    for point in np.random.default_rng(0).integers(-3, 4, (40, 4)) / 2:
        expected = all(value_of(each, dict(zip(NAMES, point, strict=True))) for each in assertions)
        assert any(box.is_violated_by(point[:2], point[2:]) for box in prop.boxes) == expected


def test_clauses_share_their_box_and_empty_boxes_go(tmp_path):
    prop = read(
        tmp_path,
        DECLARED + "(assert (<= (- 0.5) X_0 1e1))"
        "(assert (or (and (<= X_0 0) (>= 2 X_1)) (and (>= (* 2 X_0) 6)) (>= X_0 11)))"
        "(assert (or (and (<= Y_0 Y_1) (< Y_0 3)) (>= Y_0 7)))",
    )
    assert [(box.lower.tolist(), box.upper.tolist(), len(box.clauses)) for box in prop.boxes] == [
        ([-0.5, -np.inf], [0, 2], 2),
        ([3, -np.inf], [10, np.inf], 2),
    ]
    clause = prop.boxes[0].clauses[0]
    assert (clause.on_outputs.tolist(), clause.limits.tolist()) == ([[1, -1], [1, 0]], [0, 3])
    assert clause.strict.tolist() == [False, True]
    assert clause.on_inputs.shape == (2, 2) and clause.on_inputs.strides == (0, 0)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_as_they_are_saved(tmp_path, encoding, packed):
    text = (
        '; café (\r\n(set-logic QF_LRA)(set-info :source |a ; b (|)(echo ")")\r\n(declare-fun X_0 () Real)\r\n'
        "(declare-const Y_0 Real)\r\n(assert (<= X_0 2.5E-1)) ; )\r\n(check-sat)"
    )
    prop = read(tmp_path, gzip.compress(text.encode(encoding)) if packed else text.encode(encoding))
    assert (prop.inputs, prop.outputs, prop.boxes[0].upper.tolist()) == (1, 1, [0.25])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (DECLARED, "has no assertion"),
        (b"\x08\x07\x12\x00\x00onnx", "binary file"),
        (gzip.compress(DECLARED.encode(), mtime=0)[:-12], "ended before"),
        ("network,property", "line 1: expected a VNN-LIB command"),
        ("(vnnlib-version <2.0>)\n(declare-network f)", "VNN-LIB 2"),
        ("(declare-const X_0 Int)", "must be of a Real"),
        ("(declare-const speed Real)", "not 'speed'"),
        ("(declare-const X_0 Real)(assert true)", "Y_0 is not declared"),
        (DECLARED + "(declare-const X_3 Real)(assert true)", "X_2 is not declared"),
        (DECLARED + "(declare-const X_1 Real)", "line 5: X_1 is declared twice"),
        (DECLARED + "(assert\n(<= X_2 1))", "line 6: 'X_2' is not declared"),
        (DECLARED + "(assert (<= X_0 0,5))", "'0,5' is neither"),
        (DECLARED + "(assert (<= X_0 nan))", "'nan' is neither"),
        (DECLARED + "(assert (<= X_0 1e999))", "too large"),
        (DECLARED + "(assert (<= (* X_0 X_1) 1))", "not linear"),
        (DECLARED + "(assert (<= (/ 1 X_1) 1))", "not linear"),
        (DECLARED + "(assert (<= (/ X_1 0) 1))", "division by zero"),
        (DECLARED + "(assert (<= (abs X_1) 1))", "'abs' is not supported"),
        (DECLARED + "(assert (<= X_1))", "two or more"),
        (DECLARED + "(assert ())", "must be followed"),
        (DECLARED + "(push 1)", "'push' is not supported"),
        (DECLARED + "(assert (<= X_0 1)\n(assert (<= X_1 1))", "line 5: a bracket is never closed"),
        (DECLARED + "(assert (<= X_0 1)))", "line 5: a closing bracket"),
        (DECLARED + "(assert " + "(not " * 5000, "nested deeper"),
        (DECLARED + ("(assert (or" + " (<= Y_0 1)" * 50 + "))") * 9, "more cases than the limit"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused(tmp_path, content, cause):
    with pytest.raises(FailrankError, match=rf"p\.vnnlib: .*{cause}") as caught:
        read(tmp_path, content)
    assert "\n" not in str(caught.value)


def test_the_deepest_nesting_allowed_is_read(tmp_path):
    depth = vnnlib_syntax.MAX_DEPTH // 2 - 1
    prop = read(
        tmp_path, DECLARED + "(assert " + "(or (<= Y_0 0) (and (<= Y_1 0) " * depth + "true" + "))" * depth + ")"
    )
    assert len(prop.boxes[0].clauses) == depth + 1


@pytest.mark.parametrize(
    ("module", "limit"), [(vnnlib_syntax, "MAX_BYTES"), (vnnlib_boxes, "MAX_CONDITIONS"), (vnnlib_boxes, "MAX_NUMBERS")]
)
def test_sizes_are_limited(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(FailrankError, match="than the limit"):
        read(tmp_path, gzip.compress(f"{DECLARED}(assert (or (<= Y_0 0) (<= Y_1 0)))".encode()))


@pytest.mark.parametrize(
    "assertion",
    [
        "true)" + "(assert (<= X_0 1))" * 1000 + "(assert true",
        "(and" + " (<= Y_0 1)" * 1000 + ")",
        "(or" + " false" * 1000 + ")",
        "(<=" + " X_0 Y_0" * 500 + ")",
        *(f"(<= 0 ({name} X_0" + " 1" * 1000 + "))" for name in "+-*/"),
        "(or" + "".join(f" (= X_0 {value})" for value in range(500)) + ")",
        "(and" + " (or (<= Y_0 1) (<= Y_1 1))" * 8 + ")",
    ],
    ids=lambda assertion: assertion[:12],
)
def test_reading_never_goes_long_without_a_look_at_the_clock(tmp_path, monkeypatch, assertion):
    (path := tmp_path / "p.vnnlib").write_text(f"{DECLARED}(assert {assertion})")
    calls = [0]  # between looks, which stands for the time without depending on the machine

    def count(frame, event, argument):
        calls[-1] += event == "call"

    monkeypatch.setattr(deadline, "monotonic", lambda: calls.append(0) or len(calls))
    sys.setprofile(count)
    try:
        read_property(path, 1e9)
    finally:
        sys.setprofile(None)
    assert max(calls) < 1000
    with pytest.raises(deadline.OutOfTime):
        read_property(path, len(calls) + 100)
