import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from failrank.certification.trees import model as tree_model
from failrank.certification.trees import ranges as tree_ranges
from failrank.certification.trees import verifier as tree_verifier
from failrank.certification.trees.verifier import is_tree_ensemble, verify_trees
from failrank.errors import FailrankError
from failrank.formats.vnnlib import read_property

THRESHOLDS = np.float32([-1, 0.1, 0.7])
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def model_of(nodes, inputs=2, dtype=np.float32, opset=3):
    source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [None, inputs])
    graph = helper.make_graph(nodes, "trees", [source], [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def trees_node(trees, classes=None, source="x", result="y", doubles=False, **attributes):
    """A tree is (mode, feature, threshold, tree if true, tree if false), or a list of each output's weight."""
    nodes, votes = [], []

    def add(tree_id, tree):
        nodes.append(row := [tree_id, len(nodes), "LEAF", 0, 0.0, 0, 0])
        if isinstance(tree, list):
            votes.extend((tree_id, row[1], output, float(weight)) for output, weight in enumerate(tree))
        else:
            row[2:] = *tree[:3], add(tree_id, tree[3]), add(tree_id, tree[4])
        return row[1]

    for tree_id, tree in enumerate(trees):
        add(tree_id, tree)
    prefix = "class" if classes else "target"
    names = [f"nodes_{name}" for name in "treeids nodeids modes featureids values truenodeids falsenodeids".split()]  # noqa: SIM905
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    attributes |= zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True)
    for name in {"nodes_values", f"{prefix}_weights", "base_values"} & attributes.keys() if doubles else ():
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(attributes.pop(name)))
    if classes:
        operator, results, attributes["classlabels_int64s"] = "Classifier", ["label", result], list(range(classes))
    else:
        operator, results, attributes["n_targets"] = "Regressor", [result], max(attributes["target_ids"]) + 1
    return helper.make_node(f"TreeEnsemble{operator}", [source], results, domain="ai.onnx.ml", **attributes)


def random_tree(random, depth, outputs, draw):
    if depth == 0:
        return list(draw(outputs))
    children = [random_tree(random, random.integers(depth), outputs, draw) for _ in range(2)]
    return str(random.choice(MODES)), int(random.integers(2)), float(random.choice(THRESHOLDS)), *children


def stump(feature, threshold, left, right):
    return "BRANCH_LEQ", feature, threshold, left, right


@pytest.fixture(scope="module")
def verify(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "p.vnnlib"

    def run(model, assertion, outputs=1, inputs=2, seconds=60):
        names = [f"X_{i}" for i in range(inputs)] + [f"Y_{i}" for i in range(outputs)]
        path.write_text("".join(f"(declare-const {name} Real)" for name in names) + f"(assert {assertion})")
        run.prop = read_property(path)
        return verify_trees(Path("trees.onnx"), model, run.prop, time.monotonic() + seconds)

    # Few probes and samples, for speed and so that z3 has to find most counterexamples.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_model, "_PROBES", 10)
        patch.setattr(tree_verifier, "_SAMPLES", 1)
        yield run


def within(box, points):
    lower, upper = np.array([box["lower"], box["upper"]], dtype=float)
    return ~((points < lower) | (points > upper)).any(axis=1)


def check_by_brute_force(model, prop, verdict, dtype=np.float32):
    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString())

    def violates(point):
        outputs = session.run(["y"], {"x": point[None].astype(dtype)})[0][0]
        outputs = np.array(list(outputs.values())) if isinstance(outputs, dict) else outputs
        return any(box.is_violated_by(point, outputs) for box in prop.boxes)

    marks = np.array([*THRESHOLDS, 0.5, -2], dtype=dtype)
    axis = np.sort([*marks, *np.nextafter(marks, dtype(-9)), *np.nextafter(marks, dtype(9))]).astype(float)
    points = np.array(list(product(axis, axis)))
    bad = np.array([violates(point) for point in points])
    assert (verdict.verdict == "violated") == bad.any()
    if not bad.any():
        return
    details = json.loads(json.dumps(verdict.details, allow_nan=False))
    assert violates(verdict.counterexample) and details["complete"] and details["grown"]
    assert (np.any([within(box, points) for box in details["ranges"]], axis=0) == bad).all()
    tightest = {"lower": points[bad].min(axis=0), "upper": points[bad].max(axis=0)}
    assert (within(details["hull"], points) == within(tightest, points)).all()
    for box, (side, outwards), feature in product(details["ranges"], [("lower", -9), ("upper", 9)], range(2)):
        if (end := box[side][feature]) is not None:
            wider = box | {side: list(box[side])}
            wider[side][feature] = float(np.nextafter(dtype(end), dtype(outwards)))
            assert not bad[within(wider, points)].all()


BOUNDS = ["true", "(<= -2 X_0 0.5)", "(and (< X_0 0.5) (> X_1 -1))", "(or (<= X_0 -1) (>= X_1 0.5))"]


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_regressors_agree_with_brute_force(verify, seed):
    random = np.random.default_rng(seed)
    dtype, is_exact = random.choice([np.float32, np.float64]), random.random() < 0.5
    draw = (lambda size: random.integers(-2, 3, size) / 2) if is_exact else (lambda size: random.normal(size=size))
    aggregate = str(random.choice(["SUM", "SUM", "AVERAGE", "MIN", "MAX"]))
    trees = [random_tree(random, 3, 2, draw) for _ in range(3)]
    node = trees_node(trees, doubles=dtype is np.float64, aggregate_function=aggregate, base_values=list(draw(2)))
    model = model_of([node], dtype=dtype)
    outputs = ["(>= Y_0 1)", "(< Y_0 Y_1)", "(and (> Y_0 0) (<= (+ Y_0 (* 2 Y_1)) 1))", "(or (> Y_0 2) (= Y_1 0.5))"]
    verdict = verify(model, f"(and {random.choice(BOUNDS)} {random.choice(outputs)})", outputs=2)
    assert verdict.verdict != "unknown" or is_exact
    check_by_brute_force(model, verify.prop, verdict, dtype)


@pytest.mark.parametrize(
    ("classes", "scores", "transform", "base"),
    [
        (2, 1, "NONE", []),
        (2, 1, "LOGISTIC", [0.3]),
        (2, 2, "SOFTMAX", []),
        (3, 3, "NONE", []),
        (3, 3, "SOFTMAX", [0.1, 0.2, -0.3]),
        (3, 3, "LOGISTIC", []),
    ],
)
def test_classifiers_as_scikit_learn_exports_them(verify, classes, scores, transform, base):
    random = np.random.default_rng(classes + scores)
    draw = (lambda size: random.random(size) / 3) if transform == "NONE" else (lambda size: random.normal(size=size))
    trees = [random_tree(random, 3, scores, draw) for _ in range(3)]
    node = trees_node(trees, classes, result="p", post_transform=transform, base_values=base or None)
    zipped = helper.make_node("ZipMap", ["p"], ["y"], domain="ai.onnx.ml", classlabels_int64s=list(range(classes)))
    model = model_of([node, zipped])
    conditions = ["(>= Y_0 Y_1)", "(and (<= X_0 0.5) (> Y_1 Y_0))"]
    if (classes, transform) != (3, "SOFTMAX"):
        conditions += ["(>= Y_1 0.6)", "(< Y_0 0.4)", "(> Y_1 0.9999)"]
    for condition in conditions:
        verdict = verify(model, condition, outputs=classes)
        assert verdict.verdict != "unknown"
        check_by_brute_force(model, verify.prop, verdict)


def test_the_newer_operator_with_a_set_of_values(verify):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype=dtype))

    node = helper.make_node(
        "TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, tree_roots=[0],
        nodes_modes=tensor([0, 6], np.uint8), nodes_featureids=[0, 1], nodes_splits=tensor([0.7, 0]),
        nodes_truenodeids=[1, 1], nodes_trueleafs=[0, 1], nodes_falsenodeids=[0, 2], nodes_falseleafs=[1, 1],
        membership_values=tensor([3, 5, np.nan]), leaf_targetids=[0, 0, 0], leaf_weights=tensor([1, 5, 2]),
    )  # fmt: skip
    ranges = verify(model_of([node], opset=5), "(> Y_0 2)").details["ranges"]
    assert sorted(ranges, key=lambda box: box["lower"][1]) == [
        {"lower": [None, member], "upper": [float(np.float32(0.7)), member]} for member in (3, 5)
    ]


def test_rounding_is_never_taken_for_a_proof(verify):
    # The sum is 1, but single precision loses the 1 beside 2^24.
    model = model_of([trees_node([stump(0, 0.0, [weight], [weight]) for weight in (2**24, 1, -(2**24))])])
    assert verify(model, "(<= Y_0 0.5)").verdict == "violated"
    assert verify(model, "(>= Y_0 0.5)").verdict == "unknown"
    assert verify(model, "(>= Y_0 100)").verdict == "holds"


def test_probabilities_that_round_to_a_tie_violate(verify):
    for transform, scores in (("LOGISTIC", [30, 40, 0]), ("SOFTMAX", [-300, -200, 0])):
        model = model_of([trees_node([stump(0, 0.0, [0, 1, 0], scores)], 3, post_transform=transform)])
        assert verify(model, "(>= Y_0 Y_1)", outputs=3).counterexample[0] > 0


def test_a_fixed_input_means_the_number_that_it_rounds_to(verify):
    verdict = verify(model_of([trees_node([stump(0, 0.1, [1], [0])])]), "(and (= X_0 0.1) (>= Y_0 1))")
    assert verdict.counterexample[0] == 0.1
    assert verdict.details["hull"] == {"lower": [float(np.float32(0.1)), None], "upper": [float(np.float32(0.1)), None]}


def test_conditions_that_weigh_inputs(verify, monkeypatch):
    monkeypatch.setattr(tree_ranges, "MAX_RANGES", 2)
    model = model_of([trees_node([stump(0, 0.5, [0.3], [2])])])
    assert verify(model, "(and (<= 0 X_0 1) (<= 0 X_1 1) (< Y_0 1) (> (+ X_0 X_1) 1.5))").verdict == "holds"
    details = verify(model, "(and (<= 0 X_0 1) (<= 0 X_1 1) (> (+ X_0 X_1) (+ Y_0 1)))").details
    assert len(details["ranges"]) == 2 and not details["complete"]
    assert all(sum(box["lower"]) > 1.3 and box["upper"] == [0.5, 1] for box in details["ranges"])
    assert details["hull"] == {"lower": pytest.approx([0.3, 0.8], abs=1e-5), "upper": [0.5, 1]}


def test_the_hull_does_not_need_all_the_ranges(verify, monkeypatch):
    monkeypatch.setattr(tree_ranges, "MAX_RANGES", 1)
    tree = stump(0, 1.0, [0], stump(0, 2.0, [1], stump(0, 3.0, [0], stump(0, 4.0, [1], [0]))))
    details = verify(model_of([trees_node([tree])]), "(> Y_0 0)").details
    assert len(details["ranges"]) == 1 and not details["complete"]
    assert details["hull"] == {"lower": [1 + 2**-23, None], "upper": [4, None]}


def test_a_time_out_is_unknown(verify):
    assert verify(model_of([trees_node([stump(0, 0.0, [0], [1])])]), "(> Y_0 5)", seconds=0).verdict == "unknown"


STUMPS = [stump(0, 0.0, [0, 1, 2], [1, 0, 0])]


@pytest.mark.parametrize(
    ("nodes", "options", "cause"),
    [
        ([trees_node(STUMPS)], {"outputs": 2}, "3 outputs, but the property declares 2 and 2"),
        ([trees_node(STUMPS)], {"inputs": 5}, "has 2 inputs"),
        ([trees_node(STUMPS, post_transform="PROBIT")], {}, "PROBIT is not supported"),
        ([trees_node(STUMPS, 3, post_transform="SOFTMAX")], {}, "can only compare two outputs"),
        ([trees_node(STUMPS, result="s"), helper.make_node("Exp", ["s"], ["y"])], {}, "Exp after the trees"),
        ([helper.make_node("Abs", ["x"], ["a"]), trees_node(STUMPS, source="a")], {}, "Abs before the trees"),
        (
            [trees_node(STUMPS, result="s"), helper.make_node("Cast", ["s"], ["y"], to=TensorProto.INT64)],
            {},
            "Cast after the trees",
        ),
        ([trees_node(STUMPS, scale=2.0)], {}, "TreeEnsembleRegressor with the attribute scale"),
        ([trees_node(STUMPS, aggregate_function="MEDIAN")], {}, "aggregate function MEDIAN is not supported"),
        ([helper.make_node("TreeEnsemble", ["x"], ["y"], domain="mine")], {}, "TreeEnsemble of the domain mine"),
        (
            [helper.make_node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", tree_roots=[-1], nodes_modes=[0])],
            {},
            "the value -1 of tree_roots",
        ),
        (
            [helper.make_node("Identity", ["x"], ["a"], domain="mine"), trees_node(STUMPS, source="a")],
            {},
            "domain mine",
        ),
        ([trees_node(STUMPS, result="s"), helper.make_node("Flatten", ["s"], ["y"], domain="mine")], {}, "domain mine"),
        ([trees_node(STUMPS, result="s"), trees_node(STUMPS, source="s")], {}, "has 2 tree ensembles"),
        ([trees_node([stump(0, 0.0, [0, 1, np.inf], [1, 0, 0])])], {}, "not finite"),
        ([trees_node([stump(7, 0.0, [0, 1, 2], [1, 0, 0])])], {}, "ONNX Runtime cannot"),
        ([helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml")], {}, "incomplete"),
    ],
)
def test_refusals(verify, nodes, options, cause):
    model = model_of(nodes)
    assert is_tree_ensemble(model)
    with pytest.raises(FailrankError, match=rf"^trees\.onnx: .*{cause}"):
        verify(model, "(>= Y_0 0.5)", **({"outputs": 3} | options))


def test_a_function_that_takes_a_known_name_is_not_proved_to_be_that_operator(verify):
    constant = helper.make_node("Constant", [], ["zero"], value_float=0.0)
    body = [constant, helper.make_node("Max", ["s", "zero"], ["y"])]
    model = model_of([trees_node(STUMPS, result="s"), helper.make_node("Identity", ["s"], ["y"])])
    model.functions.append(helper.make_function("", "Identity", ["s"], ["y"], body, model.opset_import))
    with pytest.raises(FailrankError, match="Identity as the file's own function"):
        verify(model, "(>= Y_0 0.5)", outputs=3)


def test_a_network_is_not_a_tree_ensemble():
    assert not is_tree_ensemble(model_of([helper.make_node("Relu", ["x"], ["y"])]))


def test_importing_needs_neither_torch_nor_z3():
    code = "import sys, failrank.certification.trees.verifier; print({'torch', 'z3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
