"""Handing a model version back: as weights for the user's own module, or as a Hugging Face folder."""

import shutil
import uuid
from pathlib import Path

from safetensors import SafetensorError, deserialize

from failrank.errors import FailrankError, cause_of
from failrank.files import atomic_write, back_up
from failrank.records import Progress, log_note
from failrank.state.predictor import Predictor
from failrank.store.folder import ProjectFolder


def is_hub_model(folder: ProjectFolder) -> bool:
    model = folder.settings.model
    return model is not None and model.kind == "hub"


def export_model(predictor: Predictor, out: Path, progress: Progress) -> None:
    """Nothing of the user's is lost: a file is backed up first, and a folder that holds anything is refused."""
    folder = predictor.folder
    if predictor.is_original:
        raise FailrankError("version 0 is your own model, unchanged; export a retrained version", path=folder.path)
    if out.resolve().is_relative_to(folder.versions.path):
        raise FailrankError("is among the project's own versions; choose another place", path=out)
    try:
        if out.suffix.lower() == ".safetensors":
            _export_weights(folder.versions.weights(predictor.version), out)
        elif is_hub_model(folder) and out.suffix.lower() not in (".pt", ".pth", ".bin", ".onnx", ".zip"):
            _export_pretrained(predictor, out, progress)
        else:
            raise FailrankError("the name must end in .safetensors, or be a folder for a Hugging Face model", path=out)
    except OSError as error:
        raise FailrankError(cause_of(error), path=error.filename or out) from error


def _export_weights(weights: Path, out: Path) -> None:
    content = weights.read_bytes()
    try:
        deserialize(content)  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise FailrankError(f"is damaged: {cause_of(error)}", path=weights) from error
    if out.is_file() and out.read_bytes() != content:
        log_note(f"{out} held other weights, so it is kept as {back_up(out)}")
    with atomic_write(out) as stream:
        stream.write(content)


def _export_pretrained(predictor: Predictor, out: Path, progress: Progress) -> None:
    from failrank.models.hub import save_pretrained
    from failrank.models.placement import CPU, move

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FailrankError("already exists; give a new or empty folder", path=out)
    model = predictor.folder.settings.model
    classifier = predictor.load(progress)
    assert model is not None
    move(classifier.module, CPU)
    draft = out.resolve().with_name(f".{uuid.uuid4().hex}.part")
    try:
        save_pretrained(classifier.module, classifier.name, draft)
        out.mkdir(exist_ok=True)
        for file in list(draft.iterdir()):
            file.rename(out / file.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if model.size or model.mean or model.std or model.bgr is not None:
        steps = "size, crop, channel order, mean and std"
        log_note(f"{out} has the model's own processor. Apply the {steps} that this project was made with.")
