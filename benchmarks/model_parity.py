"""Each kind of model's probabilities in a project, against its own library's pipeline on the same photos.

Needs the extra `vision`, and downloads three models from Hugging Face.
"""

import argparse
import csv
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from PIL import Image

from failrank import Project
from failrank.store.folder import ProjectFolder

_TIMM = "resnet18.a1_in1k"
_MEAN = [0.485, 0.456, 0.406]
_STD = [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Case:
    title: str
    spec: str | Path
    logits: Callable[[Image.Image], Any]
    options: dict[str, Any] = field(default_factory=dict)


def hub_case(name: str) -> Case:
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return Case(f"`{name}`", name, lambda photo: model(**processor(photo, return_tensors="pt")).logits)


def cases(scratch: Path) -> Iterator[Case]:
    yield from map(hub_case, ("microsoft/resnet-50", "google/vit-base-patch16-224"))

    model = timm.create_model(_TIMM, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for spec in (f"timm:{_TIMM}", f"timm/{_TIMM}"):
        yield Case(f"`{spec}`", spec, lambda photo: model(transform(photo)[None]))

    # torchvision's ResNet names its weights as timm's does.
    resnet = torchvision.models.resnet18().eval()
    preset = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    resnet.load_state_dict(model.state_dict())
    torch.save({"state_dict": torch.nn.DataParallel(resnet).state_dict()}, scratch / "own.pth")
    title = "`torchvision:resnet18` with `--weights`"
    own = {"weights": scratch / "own.pth"}
    yield Case(title, "torchvision:resnet18", lambda photo: resnet(preset(photo)[None]), own)
    yield from file_cases(resnet, scratch)


def file_cases(module: torch.nn.Module, scratch: Path) -> Iterator[Case]:
    steps = torchvision.transforms
    transform = steps.Compose([steps.Resize((224, 224)), steps.ToTensor(), steps.Normalize(_MEAN, _STD)])
    flags = {"mean": _MEAN, "std": _STD}
    example = torch.zeros(1, 3, 224, 224)

    torch.export.save(torch.export.export(module, (example.repeat(8, 1, 1, 1),)), path := scratch / "net.pt2")
    program = torch.export.load(path).module()
    yield Case("`.pt2`, batch of 8", path, lambda photo: program(transform(photo).repeat(8, 1, 1, 1))[:1], flags)

    torch.jit.trace(module, example).save(path := scratch / "net.pt")  # type: ignore[no-untyped-call]
    traced = torch.jit.load(path)  # type: ignore[no-untyped-call]
    yield Case("TorchScript, traced", path, lambda photo: traced(transform(photo)[None]), flags)

    torch.onnx.export(module, (example,), path := scratch / "net.onnx", input_names=["x"], dynamo=False)
    import onnxruntime  # After failrank, which turns its telemetry off.

    session = onnxruntime.InferenceSession(path)
    yield Case(
        "ONNX, batch of 1", path, lambda photo: session.run(None, {"x": transform(photo)[None].numpy()})[0], flags
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos, with labels.csv: file name, ImageNet index")
    photos = parser.parse_args().photos
    with (photos / "labels.csv").open() as stream:
        index_of = {name: int(index) for name, index in list(csv.reader(stream))[1:]}
    warnings.simplefilter("ignore")
    print("| Model | Largest difference | Same class | Accuracy |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases(Path(scratch))):
            project = Project.create(Path(scratch, str(number)), photos, case.spec, encoder="none", **case.options)
            ours = np.asarray(ProjectFolder(project.path).home_of("probs").get("probs"))
            with torch.no_grad():
                logits = [case.logits(Image.open(photos / item).convert("RGB")) for item in project.items]
            theirs = torch.cat([torch.as_tensor(row) for row in logits]).softmax(dim=1).numpy()
            same = np.sum(ours.argmax(axis=1) == theirs.argmax(axis=1))
            accuracy = np.mean(ours.argmax(axis=1) == [index_of[item] for item in project.items])
            difference = np.abs(ours - theirs).max()
            print(f"| {case.title} | {difference:.1e} | {same} of {len(ours)} | {accuracy:.0%} |", flush=True)


if __name__ == "__main__":
    main()
