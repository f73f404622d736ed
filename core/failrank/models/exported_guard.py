"""Checking a .pt2 archive before torch opens it.

`torch.export.load` unpickles parts of one, loads its compiled libraries, and evaluates its size expressions as Python.
"""

import ast
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.utils._sympy import functions as torch_functions

from failrank.errors import FailrankError

_PROGRAM = "models/model.json"
_SAMPLE = "data/sample_inputs/model.pt"
_PLAIN_MEMBER = re.compile(
    r"archive_format|archive_version|byteorder|\.data/\w+|models/model\.json"
    r"|data/weights/(weight_\d+|model_weights_config\.json)|data/constants/(tensor_\d+|model_constants_config\.json)"
)
# An earlier form of the archive has its tensors written by torch.save.
_SAVED_TENSORS = re.compile(r"data/(weights|constants)/model\.pt")
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|higher_order|quantized_decomposed|torchvision)\.(?!from_file|save)"
    r"(_?[a-z]\w*|__i?(and|or|xor)__)(\.[A-Za-z]\w*)?|torch\.sym_\w+|math\.[a-z]\w*"
    r"|_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|eq|ne|lt|le|gt|ge|and_|or_|[lr]shift)"
)
_NAME = re.compile(r"[\w.\-@ ]*")
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.keyword)


def checked_archive(path: Path) -> io.BytesIO:
    """A new archive of only the parts that were checked, so that torch cannot read anything else."""
    checked = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(checked, "w") as target:
        members = {name.split("/", 1)[-1]: name for name in source.namelist() if not name.endswith("/")}
        if _PROGRAM not in members:
            raise _refused(path, "holds compiled code in place of a graph")
        for member, name in members.items():
            content = source.read(name)
            if member == _SAMPLE:
                content = b""
            elif _SAVED_TENSORS.fullmatch(member):
                _check_tensors(path, content)
            elif not _PLAIN_MEMBER.fullmatch(member):
                continue
            elif member.endswith(".json"):
                content = _checked_json(path, content)
            target.writestr(f"archive/{member}", content)
    checked.seek(0)
    return checked


def _check_tensors(path: Path, content: bytes) -> None:
    try:
        torch.load(io.BytesIO(content), weights_only=True)
    except Exception as error:
        raise _refused(path, "holds pickled objects") from error


def _checked_json(path: Path, content: bytes) -> bytes:
    document = json.loads(content)
    if "guards_code" in document:
        document["guards_code"] = []
    for key, value, holder in _fields(document):
        if (key == "use_pickle" and value) or (key == "path_name" and "_obj_" in value):
            raise _refused(path, "holds pickled objects")
        if key in ("target", "as_operator") and isinstance(value, str) and not _OPERATOR.fullmatch(value):
            raise _refused(path, f"calls {value!r:.60}, which is no tensor operation")
        if key == "expr_str" and not _is_arithmetic(value):
            raise _refused(path, "holds code in place of a size")
        if key.endswith(("name", "fqn")) and isinstance(value, str) and not _NAME.fullmatch(value):
            raise _refused(path, "holds code in place of a name")
        if key in ("in_spec", "out_spec"):
            if re.search("__enum__|default_factory_module", json.dumps(_unescaped(value))):
                raise _refused(path, "imports Python modules")
            # A Hugging Face output is a dictionary, and need not be known by its class.
            holder[key] = re.sub(r'"transformers\.[\w.]+"', '"builtins.dict"', value)
        if key == "forward_arg_names" and not all(name.isidentifier() for name in value or ()):
            raise _refused(path, "holds code in place of a name")
    return json.dumps(document).encode()


def _fields(node: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    if isinstance(node, dict):
        for key, value in list(node.items()):
            yield key, value, node
            yield from _fields(value)
    elif isinstance(node, list):
        for value in node:
            yield from _fields(value)


def _unescaped(node: Any) -> Any:
    """With the JSON inside its strings parsed too."""
    if isinstance(node, str) and node.lstrip().startswith(("[", "{")):
        return _unescaped(json.loads(node))
    if isinstance(node, dict):
        return {key: _unescaped(value) for key, value in node.items()}
    return [_unescaped(value) for value in node] if isinstance(node, list) else node


def _is_arithmetic(expression: str) -> bool:
    """Only numbers, symbols, and sympy's classes for expressions."""
    for node in ast.walk(ast.parse(expression, mode="eval")):
        if isinstance(node, ast.Call):
            name = getattr(node.func, "id", "")
            called = getattr(torch_functions, name, None) or getattr(sympy, name, None)
            plain = isinstance(called, type) and issubclass(called, sympy.Basic)
        elif isinstance(node, ast.Constant):
            plain = not isinstance(node.value, str) or bool(re.fullmatch(r"[a-z]+\d+|[\d.e+-]+", node.value))
        else:
            plain = isinstance(node, (*_SYNTAX, ast.Name, ast.Load))
        if not plain:
            return False
    return True


def _refused(path: Path, reason: str) -> FailrankError:
    return FailrankError(
        f"{reason}, so it is not opened; if you trust it, load it in a function and pass file.py:factory", path=path
    )
