"""The work on each batch of images, which is the same on this machine and on a cluster's."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from failrank.devices import torch_device
from failrank.errors import FailrankError
from failrank.images.scale import PixelRanges
from failrank.inference.feeding import Batch, input_batches
from failrank.inference.input_needs import lane_batch_size
from failrank.inference.lanes import lanes_for
from failrank.records import Floats
from failrank.store.journal import Digests

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder

# Of log-probabilities. Another order of summing moves them by about 1e-5.
_LAYOUT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Networks:
    """They give "probs" and "embeddings": the encoder's, or with `keep_features` the classifier's own."""

    classifier: "Classifier | None"
    encoder: "Encoder | None"
    keep_features: bool
    ranges: PixelRanges = None

    @property
    def present(self) -> list[Any]:
        return [network for network in (self.classifier, self.encoder) if network is not None]

    @property
    def name(self) -> str:
        return " with ".join(network.name for network in self.present)

    @cached_property
    def reference_outputs(self) -> dict[str, Floats]:
        """What they give for a fixed picture, which tells them from other networks. Machines agree on it."""
        outputs = self._outputs(self._reference_inputs(), mixed=False)
        # In logs, or a model that is sure of the picture would look like any other that is.
        return {kind: _logs(rows[0]) if kind == "probs" else rows[0] for kind, (_, rows) in outputs.items()}

    def run(
        self, root: Path, names: Sequence[str], known: Digests, threads: int | None = None
    ) -> Generator[Batch, None, None]:
        """The batches come in order."""
        present = self.present
        channels_last = bool(names) and self._takes_channels_last  # This also runs a user's model, as lanes need.
        lanes = lanes_for(present, len(names))
        size = lane_batch_size(present) if lanes else None

        def computed(networks: list[Any], fed: tuple[Batch, list[Any]]) -> Batch:
            batch, inputs = fed
            if inputs:
                for kind, (network, values) in self._with(networks)._outputs(inputs).items():
                    batch.outputs[kind] = _finite(values, network, list(batch.fresh))
            return batch

        feeding = input_batches(root, names, present, known, threads, True, self.ranges, size, channels_last)
        with closing(feeding) as batches:
            yield from lanes.map(computed, batches) if lanes else (computed(present, fed) for fed in batches)

    def _with(self, networks: list[Any]) -> "Networks":
        """`networks` take the place of `present`."""
        return replace(self, classifier=self.classifier and networks[0], encoder=self.encoder and networks[-1])

    def _reference_inputs(self) -> list[Any]:
        picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8))
        # A user's model may fail on a batch of one.
        counts = (2 if network is self.classifier else 1 for network in self.present)
        return [
            net.prepare(picture)[None].repeat(count, 1, 1, 1) for net, count in zip(self.present, counts, strict=True)
        ]

    @cached_property
    def _takes_channels_last(self) -> bool:
        """A CPU convolves faster in that memory layout, but a model that calls `view` may fail on it."""
        if self.classifier is None or torch_device().type != "cpu":
            return False
        try:
            probs, _ = self.classifier.predict(_channels_last(self._reference_inputs()[0]), mixed=False)
        except FailrankError:
            return False
        return bool(np.abs(_logs(probs[0]) - self.reference_outputs["probs"]).max() < _LAYOUT_TOLERANCE)

    def _outputs(self, inputs: list[Any], mixed: bool = True) -> dict[str, tuple[str, Floats]]:
        """Each with the name of the network that gave it."""
        arrays = {}
        if self.classifier is not None:
            probs, features = self.classifier.predict(inputs[0], mixed)
            arrays["probs"] = (self.classifier.name, probs)
            if self.keep_features:
                arrays["embeddings"] = (self.classifier.name, features)
        if self.encoder is not None:
            arrays["embeddings"] = (self.encoder.name, self.encoder.embed(inputs[-1], mixed))
        return arrays


def _logs(probs: Floats) -> Floats:
    return np.asarray(np.log(probs + np.float32(1e-30)))


def _channels_last(images: Any) -> Any:
    return images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _finite(values: Floats, network: str, names: list[str]) -> Floats:
    if len(values) != len(names):
        raise FailrankError(f"returned {len(values)} rows for {len(names)} images", path=network)
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise FailrankError(f"returned NaN or infinity for {names[wrong[0]]}", path=network)
    return values
