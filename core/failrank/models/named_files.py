"""The files that a model is made of, found without running any of it."""

import ast
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from failrank.models.file_kinds import MODEL_SUFFIXES

_DATA_SUFFIXES = (*MODEL_SUFFIXES, ".npz", ".pkl")


def files_of(path: Path) -> set[Path]:
    """Of a model's folder, its Python file, or its own file with the weights that ONNX keeps beside it."""
    if path.is_dir():
        return {file for file in path.iterdir() if file.suffix in (*MODEL_SUFFIXES, ".json")}
    if path.suffix != ".py":
        return {file for file in path.parent.iterdir() if file.name in (path.name, f"{path.name}.data")}
    found = {path}
    sources = [path]
    while sources:
        source = sources.pop()
        nodes = _nodes(source)
        modules = {file for file in _imported(nodes, source, path.parent) if file.is_file()} - found
        found |= modules | set(_named(nodes, source))
        sources += modules
    return found


def _nodes(source: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source.read_bytes())))
    except (OSError, SyntaxError, ValueError):  # Running it will say why.
        return []


def _imported(nodes: list[ast.AST], source: Path, root: Path) -> Iterator[Path]:
    """Where each import would lie if it were the user's own, beside the model's file."""
    for node in nodes:
        if isinstance(node, ast.Import):
            base = root
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(source.parents):
            base = source.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            for depth in range(1, len(parts) + 1):
                module = base.joinpath(*parts[:depth])
                yield from (module.with_suffix(".py"), module / "__init__.py")


def _named(nodes: list[ast.AST], source: Path) -> Iterator[Path]:
    """Files of weights whose names stand in the source, in its folder, the working one, or one that it names."""
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    starts = (source.parent, Path.cwd())
    folders = {*starts, *(path for path in _existing(starts, texts) if path.is_dir())}
    yield from (path for path in _existing(folders, texts) if path.suffix in _DATA_SUFFIXES)
    for config in _existing(folders - set(starts), ["config.json"]):
        yield from files_of(config.parent)


def _existing(folders: Iterable[Path], texts: Collection[str]) -> Iterator[Path]:
    for folder, text in product(folders, texts):
        with suppress(OSError, RuntimeError):  # Most texts are no paths at all.
            if (path := folder / Path(text).expanduser()).exists():
                yield path
