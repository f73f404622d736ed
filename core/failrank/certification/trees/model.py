"""An ONNX file that holds a tree ensemble: the real model, and a reading of it that the real model confirms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from failrank.certification.onnx_vocabulary import unknown_part
from failrank.certification.trees.ensemble import Ensemble, Unsupported
from failrank.certification.trees.grid import Grid, Ranks
from failrank.certification.trees.nodes import readings
from failrank.errors import cause_of
from failrank.formats.deadline import in_time
from failrank.records import Floats

if TYPE_CHECKING:
    import onnx

OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")

_FLOAT = 1
_DOUBLE = 11
_ONLY_FATAL = 4
_PROBES = 200
_MISREAD = "ONNX Runtime's outputs differ from what its trees seem to say, so nothing can be proved"


class TreeModel:
    def __init__(self, model: "onnx.ModelProto", inputs: int, outputs: int, deadline: float) -> None:
        nodes = [node for node in model.graph.node if node.op_type in OPERATORS]
        if len(nodes) != 1:
            raise Unsupported(f"has {len(nodes)} tree ensembles, but only one is supported")
        _check_known(model, nodes[0])
        source = _source(model, nodes[0])
        self._input = source.name
        self._output, self._labels = _result(model, nodes[0])
        self.grid = Grid(np.float32 if source.type.tensor_type.elem_type == _FLOAT else np.float64)
        try:
            candidates = readings(nodes[0].op_type, _attributes(nodes[0]), self.grid)
        except (LookupError, ValueError, TypeError) as error:
            raise Unsupported(f"its trees are incomplete or inconsistent ({cause_of(error)})") from error
        sizes = [dimension.dim_value for dimension in source.type.tensor_type.shape.dim] or [0, 0]
        self._shape = (1, inputs)[-len(sizes) :]
        width = sizes[-1] or max(inputs, candidates[0].feature.max() + 1)
        if (width, len(candidates[0].base)) != (inputs, outputs):
            raise Unsupported(
                f"has {width} inputs and {len(candidates[0].base)} outputs, "
                f"but the property declares {inputs} and {outputs}"
            )
        self._session = _session(model)
        for point in in_time(_probes(candidates[0], inputs), deadline):
            real = self._run(point)
            candidates = [each for each in candidates if each.explains(point, real)]
            if not candidates:
                raise Unsupported(_MISREAD)
        self.ensemble = candidates[0]

    def replay(self, point: Ranks) -> Floats:
        outputs = self._run(point)
        if not self.ensemble.explains(point, outputs):
            raise Unsupported(_MISREAD)
        return outputs

    def _run(self, point: Ranks) -> Floats:
        values = self.grid.values(point).astype(self.grid.dtype).reshape(self._shape)
        try:
            (result,) = self._session.run([self._output], {self._input: values})
        except Exception as error:
            raise Unsupported(f"ONNX Runtime cannot run it on one input: {_runtime_cause(error)}") from error
        if isinstance(result, list):
            result = [result[0][label] for label in self._labels]
        return np.array(result, dtype=np.float64).ravel()


def _session(model: "onnx.ModelProto") -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One thread adds the trees in one order, so inputs that reach the same leaves get the same outputs.
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        raise Unsupported(f"ONNX Runtime cannot load it: {_runtime_cause(error)}") from error


def _runtime_cause(error: Exception) -> str:
    """Without the C++ signature that comes before a failed check."""
    return cause_of(ValueError(str(error).rpartition(" was false. ")[2]))


def _attributes(node: "onnx.NodeProto") -> dict[str, Any]:
    import onnx

    found = {}
    for attribute in node.attribute:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == attribute.TENSOR:
            value = onnx.numpy_helper.to_array(value).ravel().tolist()
        elif attribute.type == attribute.STRINGS:
            value = [each.decode(errors="replace") for each in value]
        elif attribute.type == attribute.STRING:
            value = value.decode(errors="replace")
        if value != []:
            found[attribute.name.removesuffix("_as_tensor")] = value
    return found


def _check_known(model: "onnx.ModelProto", node: "onnx.NodeProto") -> None:
    if part := unknown_part(model, [node]):
        raise Unsupported(f"the node {part} is not supported")


def _source(model: "onnx.ModelProto", trees: "onnx.NodeProto") -> "onnx.ValueInfoProto":
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    sources = [source for source in graph.input if source.name not in constants]
    if len(sources) != 1 or (kind := sources[0].type.tensor_type.elem_type) not in (_FLOAT, _DOUBLE):
        raise Unsupported("must take one input, of float or double")
    names = list(trees.input)
    for node in reversed(graph.node):
        if set(names) & set(node.output):
            if node.op_type != "Identity" and not (node.op_type == "Cast" and _attributes(node).get("to") == kind):
                raise Unsupported(f"the node {node.op_type} before the trees is not supported")
            _check_known(model, node)
            names = list(node.input)
    if names != [sources[0].name]:
        raise Unsupported("its trees do not read its input")
    return sources[0]


def _result(model: "onnx.ModelProto", trees: "onnx.NodeProto") -> tuple[str, list[Any]]:
    """The output that has the scores, and their labels if it is a map."""
    graph = model.graph
    carriers: dict[str, list[Any]] = {name: [] for name in trees.output[-1:]}
    obstacles = []
    for node in graph.node:
        if carriers.keys() & set(node.input):
            if _keeps_values(graph, node):
                _check_known(model, node)
                attributes = _attributes(node)
                labels = attributes.get("classlabels_int64s") or attributes.get("classlabels_strings")
                if labels and len(set(labels)) < len(labels):
                    raise Unsupported("the node ZipMap with a label that is used twice is not supported")
                carriers[node.output[0]] = labels or carriers.get(node.input[0], [])
            else:
                obstacles.append(node.op_type)
    for output in graph.output:
        if output.name in carriers:
            return output.name, carriers[output.name]
    raise Unsupported(f"the node {obstacles[0]} after the trees is not supported" if obstacles else "gives no scores")


def _keeps_values(graph: "onnx.GraphProto", node: "onnx.NodeProto") -> bool:
    from onnx.numpy_helper import to_array

    if node.op_type == "Mul":  # LightGBM's converter multiplies by one.
        return any(each.name in node.input and to_array(each).ravel().tolist() == [1] for each in graph.initializer)
    if node.op_type == "Cast":
        return _attributes(node).get("to") in (_FLOAT, _DOUBLE)
    return node.op_type in ("Identity", "ZipMap", "Reshape", "Flatten")


def _probes(ensemble: Ensemble, inputs: int) -> Ranks:
    """Inputs on the thresholds and just beside them, where a misreading would show."""
    random = np.random.default_rng(0)
    points = np.zeros((_PROBES, inputs), dtype=np.int64)
    for feature in np.unique(ensemble.feature[(ensemble.feature >= 0) & (ensemble.feature < inputs)]):
        thresholds = ensemble.high[ensemble.feature == feature]
        points[:, feature] = random.choice(thresholds, _PROBES) + random.integers(-1, 2, _PROBES)
    return points.clip(-ensemble.grid.last, ensemble.grid.last)
