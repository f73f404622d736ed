"""ONNX files, run by onnxruntime behind a torch module."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from failrank.devices import is_out_of_memory, torch_device
from failrank.errors import FailrankError, cause_of
from failrank.models.input_form import InputForm
from failrank.models.placement import note_once

_FLOATS = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}
_INPUT_TYPES = _FLOATS | {"tensor(uint8)": torch.uint8}
_ONLY_FATAL = 4
_CUDA = "CUDAExecutionProvider"


class OnnxModule(nn.Module):
    """It has no weights for torch to move. ONNX Runtime uses the GPU itself, if it was built for CUDA."""

    chooses_its_device = True

    def __init__(self, name: str, source: Path | bytes, output: str = "") -> None:
        import onnxruntime

        super().__init__()
        self._name = name
        self._source = source
        self.output = output
        device = torch_device()
        cause = None
        wanted = device.type == "cuda" and _CUDA in onnxruntime.get_available_providers()
        try:
            self.session = (
                open_session(source, (_CUDA, {"device_id": device.index or 0})) if wanted else open_session(source)
            )
        except Exception as error:
            if not wanted:
                raise
            self.session = open_session(source)
            cause = cause_of(error)
        if device.type != "cpu" and not self._on_gpu:
            self._note(cause or f"this ONNX Runtime cannot use {device}")

    @property
    def file(self) -> Path:
        assert isinstance(self._source, Path), "only a copy on a cluster has none"
        return self._source

    @property
    def _on_gpu(self) -> bool:
        return _CUDA in self.session.get_providers()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        try:
            return self._scores(self.session, images)
        except Exception as error:
            if not self._on_gpu or (is_out_of_memory(error) and self._can_shrink(images)):
                raise
            session = open_session(self._source)
            scores = self._scores(session, images)
            self.session = session
            self._note(cause_of(error))
            return scores

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, and the machine that unpickles it may lack the file."""
        content = self._source.read_bytes() if isinstance(self._source, Path) else self._source
        return OnnxModule, (self._name, content, self.output)

    def _scores(self, session: Any, images: torch.Tensor) -> torch.Tensor:
        (scores,) = session.run([self.output], {session.get_inputs()[0].name: images.detach().contiguous().numpy()})
        # A convolutional head leaves (N, C, 1, 1).
        return torch.from_numpy(scores).squeeze(tuple(range(2, scores.ndim)))

    def _can_shrink(self, images: torch.Tensor) -> bool:
        return len(images) > 1 and self.session.get_inputs()[0].shape[:1] != [len(images)]

    def _note(self, cause: str) -> None:
        note_once(f"{self._name} runs on the CPU: {cause}")


def open_session(source: Path | bytes, *preferred: tuple[str, dict[str, int]]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = _ONLY_FATAL
    providers = [*preferred, "CPUExecutionProvider"]
    # Its own fallback prints to stdout.
    return onnxruntime.InferenceSession(source, options, providers=providers, enable_fallback=False)


def load_onnx(path: Path) -> tuple[OnnxModule, InputForm]:
    try:
        module = OnnxModule(path.name, path)
    except FailrankError:
        raise
    except Exception as error:
        raise FailrankError(f"cannot be loaded as ONNX: {cause_of(error)}", path=path) from error
    session = module.session
    if len(inputs := session.get_inputs()) != 1:
        raise FailrankError(f"takes {len(inputs)} inputs, but must take only the images", path=path)
    if inputs[0].type not in _INPUT_TYPES:
        raise FailrankError(f"takes {inputs[0].type}, but images come as floats or as uint8", path=path)
    shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
    form = InputForm.declared(str(path), shape or [None] * 4, _INPUT_TYPES[inputs[0].type])
    if not (scores := [output.name for output in session.get_outputs() if output.type in _FLOATS]):
        raise FailrankError("gives no class scores; export it with its logits or probabilities as an output", path=path)
    named = (name for name in scores if any(word in name.lower() for word in ("logit", "prob")))
    module.output = next(named, scores[0])
    return module, form
