"""Telling a model file's kind by its content, without loading any of it."""

import zipfile
from pathlib import Path
from typing import Literal

from failrank.errors import FailrankError, cause_of

FileKind = Literal["exported", "torchscript", "onnx"]

MODEL_SUFFIXES = (".pt2", ".pt", ".pth", ".ts", ".onnx", ".safetensors", ".ckpt", ".bin")
_PICKLE_START = b"\x80"
_ONNX_START = b"\x08"
_BYTES_SEARCHED = 1 << 20


def model_file_kind(path: Path) -> FileKind:
    """A file that holds no model is refused, with what to do about it."""
    try:
        with path.open("rb") as stream:
            start = stream.read(_BYTES_SEARCHED)
        if is_safetensors(start):
            raise _only_weights(path)
        if start.startswith(b"PK"):
            return _archive_kind(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise FailrankError(f"cannot be read, or is damaged: {cause_of(error)}", path=path) from error
    if start.startswith(_PICKLE_START):
        raise _pickled(path, start)
    if start.startswith(b"version https://git-lfs"):
        raise FailrankError("is a Git LFS pointer; fetch the file itself with `git lfs pull`", path=path)
    if start.startswith(_ONNX_START):
        return "onnx"
    raise _unsupported(path)


def is_safetensors(start: bytes) -> bool:
    """Such a file begins with the length of its JSON header."""
    return start[4:9] == b"\0\0\0\0{"


def _archive_kind(path: Path) -> FileKind:
    with zipfile.ZipFile(path) as archive:
        members = {name.split("/", 1)[-1]: name for name in archive.namelist()}
        if "archive_format" in members:
            return "exported"
        if "serialized_exported_program.json" in members:
            raise FailrankError("was saved by torch 2.7 or older; export it again with a newer torch", path=path)
        if "constants.pkl" in members:
            return "torchscript"
        if "data.pkl" in members:
            with archive.open(members["data.pkl"]) as stream:
                raise _pickled(path, stream.read(_BYTES_SEARCHED))
    raise _unsupported(path)


def _pickled(path: Path, pickle: bytes) -> FailrankError:
    if b"torch.nn.modules" not in pickle:
        return _only_weights(path)
    return FailrankError(
        "is a pickled module, which could run any code, so it is not opened; if you trust it, "
        "load it in a function and pass file.py:factory, or save it with torch.export.save",
        path=path,
    )


def _only_weights(path: Path) -> FailrankError:
    return FailrankError(
        "holds weights but no architecture; pass it as --weights, with timm:NAME, torchvision:NAME, "
        "a Hugging Face name or file.py:factory as --model",
        path=path,
    )


def _unsupported(path: Path) -> FailrankError:
    return FailrankError(
        "not a supported model file (.pt2, TorchScript or ONNX); load it in a function and pass file.py:factory",
        path=path,
    )
