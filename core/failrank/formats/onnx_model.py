"""Reading an ONNX file's graph."""

import gzip
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError, cause_of

_MAX_BYTES = 500_000_000


def read_onnx(path: Path) -> Any:
    """The ModelProto, also from a .gz file."""
    import onnx

    if not path.is_file():
        raise FailrankError(f"{'is a folder, not an ONNX file' if path.is_dir() else 'no such file'}", path=path)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise FailrankError(f"is too large: the limit is {_MAX_BYTES // 1_000_000} MB", path=path)
        model = onnx.load_model_from_string(content)
        if not (model.graph.input and model.graph.output):
            raise ValueError("it has no graph")
        onnx.load_external_data_for_model(model, str(path.parent))
    except FailrankError:
        raise
    except Exception as error:
        raise FailrankError(f"cannot be loaded as ONNX: {cause_of(error)}", path=path) from error
    return model
