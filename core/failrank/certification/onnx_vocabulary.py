"""The ONNX domains, opsets, operators and attributes whose meaning is known. A proof must rest on no others."""

from collections import Counter
from typing import Any

_ML = "ai.onnx.ml"
_NEWEST_OPSETS = {"": 28, _ML: 5}

_WINDOW = "auto_pad dilations kernel_shape pads strides"
_BRANCHES = (
    "post_transform nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
    "nodes_truenodeids"
)
_BY_ID = (
    f"{_BRANCHES} base_values base_values_as_tensor nodes_hitrates_as_tensor nodes_nodeids nodes_treeids nodes_values "
    "nodes_values_as_tensor"
)
# Each attribute is either followed by the operator's reader, or changes nothing that the reader accepts.
_ATTRIBUTES = {
    "": {
        **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Neg", "Sum", "Max", "Min", "MatMul", "Expand", "Identity"), ""),
        **dict.fromkeys(("Relu", "PRelu", "Sigmoid", "Tanh", "GlobalAveragePool", "GlobalMaxPool"), ""),
        **dict.fromkeys(("Softmax", "LogSoftmax", "Flatten", "Concat", "Gather"), "axis"),
        **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax"), "axes keepdims noop_with_empty_axes"),
        **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
        "Gemm": "alpha beta transA transB",
        "Conv": f"{_WINDOW} group",
        "MaxPool": f"{_WINDOW} ceil_mode storage_order",
        "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
        "BatchNormalization": "epsilon momentum spatial training_mode",
        "LeakyRelu": "alpha",
        "Clip": "min max",
        "Dropout": "ratio seed",
        "Cast": "to saturate round_mode",
        "Constant": "value value_float value_floats value_int value_ints",
        "ConstantOfShape": "value",
        "Shape": "start end",
        "Reshape": "allowzero",
        "Transpose": "perm",
        "Split": "axis split num_outputs",
        "Slice": "starts ends axes",
        "Pad": "mode pads value",
    },
    _ML: {
        "TreeEnsembleRegressor": f"{_BY_ID} aggregate_function n_targets target_ids target_nodeids target_treeids "
        "target_weights target_weights_as_tensor",
        "TreeEnsembleClassifier": f"{_BY_ID} classlabels_int64s classlabels_strings class_ids class_nodeids "
        "class_treeids class_weights class_weights_as_tensor",
        "TreeEnsemble": f"{_BRANCHES} aggregate_function n_targets leaf_targetids leaf_weights membership_values "
        "nodes_falseleafs nodes_splits nodes_trueleafs tree_roots",
        "ZipMap": "classlabels_int64s classlabels_strings",
    },
}
_CHOICES: dict[str, tuple[str | int, ...]] = {
    **dict.fromkeys(("ceil_mode", "count_include_pad", "keepdims", "noop_with_empty_axes", "allowzero"), (0, 1)),
    "auto_pad": ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "mode": ("constant", "edge", "reflect", "wrap"),
    "spatial": (1,),
    "training_mode": (0,),
}


def opsets_of(model: Any, domain: str = "") -> set[int]:
    return {each.version for each in model.opset_import if _domain(each) == domain}


def unknown_part(model: Any, nodes: list[Any]) -> str | None:
    """The name of the first thing about these nodes of the model whose meaning is not known."""
    names = Counter(each.name for each in model.graph.initializer)
    names.update(name for node in model.graph.node for name in node.output if name)
    for node in nodes:
        if any(names[name] > 1 for name in node.output):
            return f"{node.op_type} with an output whose name is used twice"
        if part := _unknown_operator(model, node) or _unknown_attribute(node):
            return part
    return None


def _domain(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def _unknown_operator(model: Any, node: Any) -> str | None:
    domain = _domain(node)
    if node.op_type not in _ATTRIBUTES.get(domain, {}):
        return f"{node.op_type} of the domain {domain}" if domain else str(node.op_type)
    if any((_domain(each), each.name) == (domain, node.op_type) for each in model.functions):
        return f"{node.op_type} as the file's own function"
    opsets = opsets_of(model, domain)
    if len(opsets) > 1 or max(opsets, default=0) > _NEWEST_OPSETS[domain]:
        return f"{node.op_type} of opset {' and '.join(map(str, sorted(opsets)))}"
    return None


def _unknown_attribute(node: Any) -> str | None:
    known = _ATTRIBUTES[_domain(node)][node.op_type].split()
    for attribute in node.attribute:
        if attribute.name not in known:
            return f"{node.op_type} with the attribute {attribute.name}"
        value = attribute.s.decode(errors="replace") if attribute.type == attribute.STRING else attribute.i
        if attribute.name in _CHOICES and value not in _CHOICES[attribute.name]:
            return f"{node.op_type} with {attribute.name} = {value}"
    return None
