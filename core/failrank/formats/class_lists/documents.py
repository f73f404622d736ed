"""Class names in JSON, in YAML, or as Python prints them: a list, or a mapping either way round."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import yaml

from failrank.errors import FailrankError, cause_of
from failrank.formats import limits
from failrank.formats.cells import Row
from failrank.formats.class_lists.numbering import by_number, is_numbering, numbers_in
from failrank.formats.class_lists.tables import names_of_table

# Where a model's or a dataset's settings keep the names, the likeliest first.
_KEYS = (
    *("id2label", "names", "classes", "class_names", "label_names", "labels", "categories"),
    *("label2id", "class_to_idx"),
)
_MAX_FIELDS = 20
# What the parsers let through for a bad escape, a huge number, a list as a key, or deep brackets.
_PARSER_FAULTS = (ValueError, OverflowError, TypeError, RecursionError)
_MAX_SLOW_TEXT = 5_000_000  # YAML is parsed at about a megabyte in five seconds.
_BRACKETED = re.compile(r"(?:(?://|#)[^\n]*\n\s*)*+(?:\w+ *= *)?([\[{(].*)", re.DOTALL)
# More than the first bracket, with which a name such as "[other]" begins too.
_SURELY_BRACKETED = re.compile(r"""[\[{][\s\[{]*+(["'][^"'\n]+["']\s*[,:\]]|[0-9]+\s*:)""")
_PRINTED_ARRAY = re.compile(r"\[(?:\s*+'[^'\\]*+')++\s*\]")
_YAML_KEY = re.compile(rf"^({'|'.join(_KEYS)}) *: *($|[\[{{#&*])", re.MULTILINE)


class _Pairs(dict[Any, Any]):
    """A mapping that remembers a repeated key, which a dict would drop in silence."""

    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class _Loader(yaml.BaseLoader):
    """The base loader builds no objects, and leaves `no` and `007` as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> _Pairs:
        return _Pairs(self.construct_pairs(node, deep))


def names_of_document(path: Path, lines: list[str], text: str) -> list[str] | None:
    """None if the text is no such document. `lines` are its lines that are not blank."""
    document = _parsed(path, lines, text)
    if isinstance(document, set):
        raise FailrankError("is a set, which has no order; list the names in the model's order", path=path)
    if isinstance(document, Mapping):
        document = next((document[key] for key in _KEYS if isinstance(document.get(key), list | dict)), document)
    if not isinstance(document, Mapping | list | tuple):
        return None
    limits.check_classes(path, len(document))
    if isinstance(document, Mapping):
        return names_of_mapping(path, document)
    if document and all(isinstance(entry, Mapping) for entry in document):
        keys = list(islice(document[0], _MAX_FIELDS))
        return _names_of_rows(path, [keys, *([entry.get(key) for key in keys] for entry in document)], header=0)
    if document and all(isinstance(entry, list | tuple) for entry in document):
        return _names_of_rows(path, (entry[:_MAX_FIELDS] for entry in document), header=None)
    return [_text(entry) for entry in document]


def names_of_mapping(origin: Path | str, mapping: Mapping[Any, Any]) -> list[str]:
    limits.check_classes(origin, len(mapping))
    pairs = mapping.pairs if isinstance(mapping, _Pairs) else list(mapping.items())
    keys = [_text(key) for key, _ in pairs]
    # Keras pairs each name with its WordNet id.
    values = [_text(value[1] if isinstance(value, list | tuple) and len(value) == 2 else value) for _, value in pairs]
    by_key = numbers_in(keys)
    by_value = numbers_in(values)
    # Folders named by digits give {"0": 0, "1": 1, "10": 2}, where only the types tell the names from the numbers.
    has_named_keys = all(isinstance(key, str) and isinstance(value, Integral) for key, value in pairs)
    if by_value and (not by_key or (is_numbering(by_value) and (has_named_keys or not is_numbering(by_key)))):
        return by_number(origin, by_value, keys)
    if by_key:
        return by_number(origin, by_key, values)
    raise FailrankError(
        "needs numbers mapped to names, names mapped to numbers, or a list under 'names' or 'id2label'", path=origin
    )


def _names_of_rows(path: Path, entries: Iterable[Iterable[object]], header: int | None) -> list[str]:
    rows = [Row(number, list(map(_text, entry)), "entry") for number, entry in enumerate(entries)]
    return names_of_table(path, rows, header)


def _text(value: object) -> str:
    """What is neither text nor a number is no name."""
    with suppress(ValueError):  # An integer of thousands of digits
        return str(value) if isinstance(value, str | float | Integral) else ""
    return ""


def _parsed(path: Path, lines: list[str], text: str) -> object:
    text = "\n".join(text.splitlines()) if "\r" in text else text
    bracketed = _BRACKETED.fullmatch(text.strip())
    filled = [line for line in lines if not line.startswith(("#", "---"))]
    is_listed = bool(filled) and all(line.startswith("- ") for line in filled)
    is_yaml = is_listed or path.suffix.lower() in (".yaml", ".yml") or _YAML_KEY.search(text)
    if not (bracketed or is_yaml):
        return None
    is_sure = bracketed and _SURELY_BRACKETED.match(bracketed[1])
    fault = None
    if bracketed:
        text = bracketed[1]
        limits.check_json(path, text)
        try:
            return json.loads(text, object_pairs_hook=_Pairs)
        except (ValueError, RecursionError) as error:
            fault = f"not valid JSON or Python: {cause_of(error)}"
        if _PRINTED_ARRAY.fullmatch(text):
            return text.split("'")[1::2]
        if not (is_sure or is_yaml or ("," in text and text[-1] in "]})")):
            return None
    if len(text) > _MAX_SLOW_TEXT:
        raise FailrankError(f"larger than the limit of {_MAX_SLOW_TEXT // 1_000_000} MB of YAML or Python", path=path)
    if bracketed:
        with suppress(SyntaxError, MemoryError, *_PARSER_FAULTS), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About backslashes
            return ast.literal_eval(text)
    try:
        _check_aliases(path, text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, *_PARSER_FAULTS) as error:
        if not (is_sure or is_yaml):
            return None
        raise FailrankError(fault or _yaml_fault(error), path=path) from error


def _check_aliases(path: Path, text: str) -> None:
    """Each alias can stand for nearly the whole file."""
    if "&" in text and text.count("*") * len(text) > limits.MAX_TEXT_BYTES:
        aliases = sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(text, _Loader))
        limits.check_text(path, aliases * len(text))


def _yaml_fault(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: not valid YAML: {error.problem!s:.200}"
    return f"not valid YAML: {cause_of(error)}"
