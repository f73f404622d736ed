"""ONNX files, run by onnxruntime behind a torch module."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from failrank.errors import FailrankError, cause_of
from failrank.models.input_form import InputForm

_FLOATS = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}
_INPUT_TYPES = _FLOATS | {"tensor(uint8)": torch.uint8}
_ONLY_FATAL = 4


class OnnxModule(nn.Module):
    def __init__(self, session: Any, output: str) -> None:
        super().__init__()
        self._session, self._input, self._output = session, session.get_inputs()[0].name, output

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        (scores,) = self._session.run([self._output], {self._input: images.detach().contiguous().numpy()})
        # A convolutional head leaves (N, C, 1, 1).
        return torch.from_numpy(scores).squeeze(tuple(range(2, scores.ndim)))


def load_onnx(path: Path) -> tuple[nn.Module, InputForm]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _ONLY_FATAL
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise FailrankError(f"{path}: cannot be loaded as ONNX: {cause_of(error)}") from error
    if len(inputs := session.get_inputs()) != 1:
        raise FailrankError(f"{path}: takes {len(inputs)} inputs, but must take only the images")
    if inputs[0].type not in _INPUT_TYPES:
        raise FailrankError(f"{path}: takes {inputs[0].type}, but images come as floats or as uint8")
    shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
    form = InputForm.declared(str(path), shape or [None] * 4, _INPUT_TYPES[inputs[0].type])
    if not (scores := [output.name for output in session.get_outputs() if output.type in _FLOATS]):
        raise FailrankError(f"{path}: gives no class scores; export it with its logits or probabilities as an output")
    named = (name for name in scores if any(word in name.lower() for word in ("logit", "prob")))
    return OnnxModule(session, next(named, scores[0])), form
