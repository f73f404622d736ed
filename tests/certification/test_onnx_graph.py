"""Every ONNX operator that bounds follow, against ONNX Runtime, and the refusal of all else by its name."""

from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

from failrank import FailrankError, verify
from failrank.certification.building import Unsupported
from failrank.certification.onnx_graph import _OPERATORS, OnnxGraph
from failrank.certification.tracing import trace

SHAPE = (1, 2, 5, 6)
F = np.float32


def noise(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(F)


def step(operator, *inputs, outputs=("y",), **attributes):
    """An input is a value's name, or a constant."""
    return operator, inputs, outputs, attributes


def model_of(*steps, opset=19, shape=SHAPE):
    nodes, weights = [], []
    for operator, inputs, outputs, attributes in steps:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                weights.append(numpy_helper.from_array(np.array(each), f"c{len(weights)}"))
            names.append(each if isinstance(each, str) else weights[-1].name)
        nodes.append(helper.make_node(operator, names, list(outputs), **attributes))
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "net", [source], [helper.make_empty_tensor_value_info("y")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def one(operator, *constants, opset=19, shape=SHAPE, **attributes):
    return model_of(step(operator, "x", *constants, **attributes), opset=opset, shape=shape)


def scaled_by(*steps, opset=19):
    """The steps compute the constant c."""
    return model_of(*steps, step("Cast", "c", outputs="f", to=TensorProto.FLOAT), step("Mul", "x", "f"), opset=opset)


def assert_same(model, traced=True):
    inputs = noise(*(side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim))
    graph = OnnxGraph(model)
    ours = graph(torch.tensor(inputs)).numpy()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": inputs})
    np.testing.assert_allclose(ours, expected, atol=1e-4, strict=True, err_msg=str(model.graph.node))
    if traced:
        network = trace(graph, torch.rand(inputs.shape))
        np.testing.assert_allclose(network(torch.tensor(inputs).flatten()), expected.ravel(), atol=1e-4)


NORM = noise(2), noise(2), noise(2), F([0.5, 2])
LAYERS = [
    *(one(name) for name in ("Neg", "Relu", "Sigmoid", "Tanh", "Identity", "GlobalAveragePool", "GlobalMaxPool")),
    *(one(name, noise(5, 1)) for name in ("Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "PRelu")),
    *(one("MatMul", noise(*shape)) for shape in ((6, 4), (6,))),
    *(
        one("Gemm", noise(3, 3), *bias, shape=(3, 3), transA=a, transB=b, alpha=0.5, beta=-2.0)
        for a, b, bias in product((0, 1), (0, 1), ([], [noise(3, 1)]))
    ),
    one("Conv", noise(4, 1, 2, 2), noise(4), pads=[0, 1, 2, 0], group=2),
    one("BatchNormalization", *NORM, epsilon=0.3, momentum=0.5, training_mode=0),
    one("BatchNormalization", *NORM, opset=7, spatial=1),
    one("LeakyRelu"),
    one("LeakyRelu", alpha=1.5),
    *(one("Clip", *limits) for limits in ([], [F(0.1)], ["", F(0.1)], [F(-0.2), F(0.3)], [F(0.3), F(-0.2)])),
    one("Clip", opset=9, max=0.2),
    one("Dropout", F(0.5), False, seed=1),
    one("Dropout", opset=9, ratio=0.5),
    *(
        one(name, *axes, keepdims=keep, noop_with_empty_axes=noop)
        for name in ("ReduceMean", "ReduceSum", "ReduceMax")
        for axes, keep, noop in (([], 1, 0), ([], 1, 1), ([[-1, 1]], 0, 1))
    ),
    *(one(name, opset=11, axes=[2]) for name in ("ReduceMean", "ReduceSum", "ReduceMax")),
    *(one("Flatten", axis=axis) for axis in (0, 2, -1, 4)),
    one("Reshape", [0, -1, 3]),
    one("Reshape", [-1, 3], allowzero=1),
    one("Squeeze"),
    one("Squeeze", [-2], shape=(1, 1, 3)),
    one("Squeeze", opset=11, axes=[1], shape=(1, 1, 3)),
    one("Unsqueeze", [-1, 0]),
    one("Unsqueeze", opset=11, axes=[3, 1]),
    one("Transpose"),
    one("Transpose", perm=[0, 2, 3, 1]),
    one("Expand", [2, 1, 1, 1, 1]),
    one("Concat", noise(1, 2, 1, 6), "x", axis=-2),
    one("Split", outputs="ay", axis=2, num_outputs=2),
    one("Split", [1, 5], outputs="ay", axis=-1),
    one("Split", outputs="ay", opset=11, axis=3, split=[2, 4]),
    one("Split", outputs="aby", opset=13, axis=3),
    one("Slice", [4, 1], [-99, 5], [3, 2], [-2, 1]),
    one("Slice", [-99], [-99], [-1], [-1]),
    one("Slice", [0, 1], [2**63 - 1, 9]),
    one("Slice", opset=9, starts=[-3], ends=[-1], axes=[2]),
    one("Gather", [[-1, 0]], axis=2),
    one("Gather", -2, axis=-1),
    one("Pad", [0, 0, 1, -1, 0, 0, 0, 2], F(0.5)),
    one("Pad", [1, 0, 2, 3], "", [-1, 1]),
    one("Pad", opset=9, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0),
    *(one("Pad", [0, 1, 2, 0, 0, 0, 1, 3], mode=mode) for mode in ("edge", "reflect", "wrap")),
    model_of(step("Cast", "x", outputs="d", to=TensorProto.DOUBLE), step("Cast", "d", to=TensorProto.FLOAT)),
    *(
        scaled_by(step("Cast", value, outputs="c", to=getattr(TensorProto, name)))
        for value, name in ((F(-0.5), "BOOL"), (F(-2.7), "INT32"), (3 - 1e-12, "INT64"), (np.float16(0.1), "FLOAT"))
    ),
    scaled_by(step("Div", -7, 2, outputs="c")),
    scaled_by(step("Sub", 1e9 + 1, 1e9, outputs="c")),
    scaled_by(step("Clip", 9, "", 7, outputs="a"), step("Div", "a", 2, outputs="c")),
    *(scaled_by(step("Shape", "x", outputs="c", start=start, end=end)) for start, end in ((-1, 9), (1, -2))),
    *(
        scaled_by(step("Constant", outputs="c", **{name: value}))
        for name, value in (("value", numpy_helper.from_array(noise(6))), ("value_float", 0.5), ("value_ints", [3]))
    ),
    scaled_by(step("ConstantOfShape", [5, 1], outputs="c")),
    scaled_by(step("ConstantOfShape", [6], outputs="c", value=numpy_helper.from_array(np.array([3])))),
]


@pytest.mark.parametrize("model", LAYERS, ids=lambda model: model.graph.node[0].op_type)
def test_a_layer_gives_what_onnx_runtime_gives(model):
    assert_same(model)


def test_every_operator_is_compared():
    compared = {node.op_type for model in LAYERS for node in model.graph.node}
    assert compared | {"Softmax", "LogSoftmax", "MaxPool", "AveragePool"} == set(_OPERATORS)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_softmax_takes_its_axes_as_its_opset_says(operator):
    for opset, attributes in product((11, 13), ({}, {"axis": 2}, {"axis": -3})):
        assert_same(one(operator, opset=opset, **attributes), traced=False)


def random_windows(operator, random):
    rank = random.integers(1, 3)
    kernel = random.integers(1, 5, rank)
    opset = int(random.choice([11, 19, 22]))
    attributes = {"kernel_shape": kernel.tolist(), "strides": random.integers(1, 5, rank).tolist()}
    if random.random() < 0.3:
        attributes["auto_pad"] = str(random.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
    else:
        pads = random.integers(0, kernel, (2, rank))
        attributes["pads"] = pads[[0, random.integers(2)]].ravel().tolist()
    if random.random() < 0.3 and (operator != "AveragePool" or opset >= 19):
        attributes["dilations"] = random.integers(1, 3, rank).tolist()
    if operator != "Conv":
        attributes["ceil_mode"] = int(random.integers(2))
    if operator == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(2))
    weights = [noise(3, 2, *kernel)] if operator == "Conv" else []
    return one(operator, *weights, opset=opset, shape=(1, 2, *random.integers(4, 9, rank).tolist()), **attributes)


@pytest.mark.parametrize("operator", ["Conv", "MaxPool", "AveragePool"])
def test_windows_lie_where_onnx_runtime_puts_them(operator):
    random = np.random.default_rng(0)
    refusals = []
    for case in range(200):
        try:
            assert_same(random_windows(operator, random), traced=case % 8 == 0)
        except Unsupported as error:
            refusals.append(str(error))
        except RuntimeException as error:  # It cannot run every pooling whose strides are over its kernel.
            refusals.append(str(error))
    assert len(refusals) < 50
    assert all(f"layer: {operator} with" in each or "must be non-negative" in each for each in refusals)


def with_function(model):
    body = [helper.make_node("Abs", ["x"], ["y"])]
    model.functions.append(helper.make_function("", "Relu", ["x"], ["y"], body, model.opset_import))
    return model


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (one("Relu", domain="mine"), "Relu of the domain mine"),
        (with_function(one("Relu")), "Relu as the file's own function"),
        (one("Relu", opset=99), "Relu of opset 99"),
        (one("Add", noise(6), opset=6, broadcast=1), "Add with the attribute broadcast"),
        (one("MaxPool", kernel_shape=[2, 2], ceil_mode=2), "MaxPool with ceil_mode = 2"),
        (one("MaxPool", kernel_shape=[2, 2], outputs="ay"), "MaxPool with a use of its second output"),
        (one("MaxPool", kernel_shape=[1, 2], dilations=[1, 2], pads=[0, 1, 0, 0]), "dilation and uneven padding"),
        (one("MaxPool", kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER"), "MaxPool with SAME_UPPER"),
        (one("AveragePool", kernel_shape=[2, 2], pads=[1] * 4, auto_pad="VALID"), "both pads and auto_pad"),
        (one("BatchNormalization", *NORM, training_mode=1), "training_mode = 1"),
        (one("BatchNormalization", *NORM, opset=7, spatial=0), "spatial = 0"),
        (one("BatchNormalization", *NORM, opset=9, outputs="yabcd"), "BatchNormalization in training mode"),
        (
            model_of(
                step("ReduceMax", "x", [0, 2, 3], outputs="m", keepdims=0),
                step("BatchNormalization", "x", "m", *NORM[1:]),
            ),
            "batch norm whose weights or statistics depend on the input",
        ),
        (one("Dropout", F(0.5), True), "Dropout in training mode"),
        (one("Pad", [0, 0, 0, -1, 0, 0, 0, 2], mode="wrap"), "Pad in the mode wrap that crops"),
        (one("Slice", [3], [2**63 - 1], [3], [-1]), "Slice backwards"),
        (one("Cast", to=TensorProto.INT64), "Cast to INT64"),
        (scaled_by(step("Cast", F(0.3), outputs="c", to=TensorProto.BFLOAT16)), "Cast to BFLOAT16"),
        (scaled_by(step("Cast", 300, outputs="c", to=TensorProto.UINT8)), "Cast to UINT8 of a value outside"),
        (scaled_by(step("Add", np.float16(2048), np.float16(1), outputs="c")), "Add in FLOAT16"),
        (scaled_by(step("Identity", np.array(["1"], dtype=object), outputs="c")), "a constant in STRING"),
        (scaled_by(step("Constant", outputs="c", value_string="1")), "Constant with the attribute value_string"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_not_known_is_refused_by_name(model, named):
    with pytest.raises(Unsupported, match=f"^has an unsupported layer: .*{named}"):
        trace(OnnxGraph(model), torch.rand(SHAPE))


def verify_mean(folder, shape, steps, weights, open_inputs):
    """The output is 0 but where the mean of 16 values is near 1, so sampled outputs do not show a misreading."""
    last = step("Flatten", "p", outputs="f"), step("Gemm", "f", weights, F([-0.9]), outputs="g"), step("Relu", "g")
    (folder / "net.onnx").write_bytes(model_of(*steps, *last, shape=shape).SerializeToString())
    lines = [f"(declare-const X_{i} Real) (assert (<= 0 X_{i} {int(i in open_inputs)}))" for i in range(np.prod(shape))]
    (folder / "p.vnnlib").write_text("\n".join([*lines, "(declare-const Y_0 Real) (assert (>= Y_0 0.05))"]))
    return verify(folder / "net.onnx", folder / "p.vnnlib")


def test_a_dilated_average_is_not_proved_to_be_a_plain_one(tmp_path):
    pool = step("AveragePool", "x", outputs="p", kernel_shape=[2], dilations=[2], strides=[3])
    result = verify_mean(
        tmp_path, (1, 1, 48), [pool], np.full((16, 1), F(1 / 16)), [i for i in range(48) if i % 3 != 1]
    )
    assert result["verdict"] == "violated"


def test_weights_cast_to_half_precision_are_refused(tmp_path):
    steps = [
        step("Identity", "x", outputs="p"),
        step("Cast", np.full((16, 1), F(1 / 16)), outputs="h", to=TensorProto.FLOAT16),
        step("Cast", "h", outputs="w", to=TensorProto.FLOAT),
    ]
    with pytest.raises(FailrankError, match=r"net\.onnx: has an unsupported layer: Cast to FLOAT16"):
        verify_mean(tmp_path, (1, 16), steps, "w", range(16))
