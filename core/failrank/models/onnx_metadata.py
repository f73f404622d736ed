"""What an ONNX file's metadata says of its model, under the keys that Ultralytics writes."""

import ast
import warnings
from dataclasses import replace

from failrank.models.input_form import InputForm
from failrank.models.loaded import Loaded
from failrank.models.onnx_file import OnnxModule
from failrank.models.own_names import listed_names
from failrank.records import MAX_INPUT_SIDE


def with_metadata(name: str, module: OnnxModule, form: InputForm, notes: list[str]) -> Loaded:
    metadata = module.session.get_modelmeta().custom_metadata_map
    labels = listed_names(_literal(metadata.get("names", "")))
    if "names" in metadata and labels is None:
        notes.append(f"The names in the metadata of {name} are not one for each class index, so they are not used.")
    sides = _literal(metadata.get("imgsz", ""))
    match [sides, sides] if isinstance(sides, int) else sides:
        case [int(height), int(width)] if 0 < min(height, width) <= max(height, width) <= MAX_INPUT_SIDE:
            form = replace(form, size=form.size or (width, height))
    return Loaded(name, module, labels=labels, form=form, crop=1.0 if metadata.get("task") == "classify" else None)


def _literal(text: str) -> object:
    """Each value is written as Python prints it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
