"""The work on each batch of images, which is the same on this machine and on a cluster's."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from failrank.errors import FailrankError
from failrank.jobs.feeding import Batch, input_batches
from failrank.records import Floats
from failrank.store.journal import Digests

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier
    from failrank.models.encoder import Encoder


@dataclass(frozen=True)
class Networks:
    """They give "probs" and "embeddings": the encoder's, or with `keep_features` the classifier's own."""

    classifier: "Classifier | None"
    encoder: "Encoder | None"
    keep_features: bool

    @property
    def present(self) -> list[Any]:
        return [network for network in (self.classifier, self.encoder) if network is not None]

    @property
    def name(self) -> str:
        return " with ".join(network.name for network in self.present)

    def witness(self) -> dict[str, Floats]:
        """What they give for a fixed picture, which tells them from other networks. In full precision, so that
        all machines agree.
        """
        picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8))
        inputs = [network.prepare(picture)[None].repeat(2, 1, 1, 1) for network in self.present]
        outputs = self._outputs(inputs, mixed=False)
        # In logs, or a model that is sure of the picture would look like any other that is.
        return {kind: np.log(rows[0] + 1e-30) if kind == "probs" else rows[0] for kind, (_, rows) in outputs.items()}

    def run(
        self, root: Path, names: Sequence[str], known: Digests, threads: int | None = None
    ) -> Generator[Batch, None, None]:
        with closing(input_batches(root, names, self.present, known, threads)) as batches:
            for batch, inputs in batches:
                for kind, (network, values) in self._outputs(inputs).items() if inputs else ():
                    batch.outputs[kind] = _finite(values, network, list(batch.fresh))
                yield batch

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


def _finite(values: Floats, network: str, names: list[str]) -> Floats:
    if len(values) != len(names):
        raise FailrankError(f"{network}: returned {len(values)} rows for {len(names)} images")
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise FailrankError(f"{network}: returned NaN or infinity for {names[wrong[0]]}")
    return values
