"""Indexing on a Ray cluster. Workers are sent the networks, and read the images at the same path as this machine."""

import math
import os
import pickle
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from failrank import devices
from failrank.errors import FailrankError, cause_of
from failrank.files import content_digest
from failrank.images.decode import UnreadableImage, read_image
from failrank.images.scale import PixelRanges
from failrank.inference.feeding import Batch
from failrank.inference.input_needs import batch_size
from failrank.inference.loading import is_unicode
from failrank.inference.networks import Networks
from failrank.inference.ray_connection import connected
from failrank.records import Floats
from failrank.store.journal import Digests

_MAX_BATCHES_IN_A_TASK = 16
_TASKS_FOR_A_WORKER = 4
# Ray's own default tries for ever, even if it is a file that kills each worker.
_RETRIES = 5
# A share of the reference outputs' length. A GPU's rounding moves them far less than a changed network would.
_REFERENCE_TOLERANCE = 0.05


def run_on_cluster(
    address: str, networks: Networks, root: Path, names: Sequence[str], known: Digests
) -> Generator[Batch, None, None]:
    """As `Networks.run`, in no fixed order."""
    with connected(address), _reporting(address):
        import ray

        count, resources = _workers(address, ray.nodes())
        size = batch_size(networks.present, on_gpu="num_gpus" in resources)
        size *= min(math.ceil(len(names) / (size * count * _TASKS_FOR_A_WORKER)), _MAX_BATCHES_IN_A_TASK)
        if not names:
            return
        task = _Task(
            ray.put(_packed(networks)),
            ray.put(known),
            networks.reference_outputs,
            root.absolute(),
            resources["num_cpus"],
        )
        # Pickled, since Arrow refuses a name that is not valid Unicode.
        rows = [{"names": pickle.dumps(names[start : start + size])} for start in range(0, len(names), size)]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        # With a GPU, Ray would otherwise start a new process for each task.
        with warnings.catch_warnings(action="ignore"):  # `max_retries` goes in Ray 2.64, which the extra excludes.
            dataset = dataset.map_batches(task.run, batch_size=1, max_calls=0, max_retries=_RETRIES, **resources)
        for bundle in dataset.iter_internal_ref_bundles():
            for block in ray.get(list(bundle.block_refs)):
                for result in block["result"].to_pylist():
                    yield from _checked(pickle.loads(result), root, networks.ranges)


@contextmanager
def _reporting(address: str) -> Iterator[None]:
    import ray

    try:
        yield
    except ray.data.exceptions.ExecutionTimeoutError as error:
        seconds = ray.data.DataContext.get_current().execution_no_progress_timeout_s
        advice = "see with `ray status` whether its workers are free, and run the same command to go on"
        raise FailrankError(f"the cluster made no progress for {seconds:,g} s; {advice}", path=address) from error
    except (ray.exceptions.RayError, ray.data.exceptions.SystemException, TimeoutError) as error:
        cause = cause_of(getattr(error, "cause", None) or error)
        raise FailrankError(f"the cluster's workers failed: {cause}", path=address) from error


def _workers(address: str, nodes: list[dict[str, Any]]) -> tuple[int, dict[str, int]]:
    """How many run at once, and what each takes: a GPU with its share of the cores, or else one core."""
    nodes = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not nodes:
        raise FailrankError("the cluster has no node with a CPU to work on", path=address)
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1]
    if not with_gpus or os.environ.get(devices.VARIABLE) == "cpu":
        return sum(int(node["CPU"]) for node in nodes), {"num_cpus": 1}
    cores = max(min(int(node["CPU"] // node["GPU"]) for node in with_gpus), 1)
    return sum(int(node["GPU"]) for node in with_gpus), {"num_cpus": cores, "num_gpus": 1}


def _packed(networks: Networks) -> bytes:
    from failrank.models.shipping import packed

    try:
        return packed(replace(networks))  # Without what it has found out on this machine.
    except Exception as error:
        raise FailrankError(f"cannot be sent to the cluster: {cause_of(error)}", path=networks.name) from error


def _checked(result: list[Batch] | FailrankError, root: Path, ranges: PixelRanges) -> list[Batch]:
    """A file that only a worker fails on must not be set aside. One file of each batch is compared, too."""
    if isinstance(result, FailrankError):
        raise result
    advice = "the images must be at the same path on every node"
    for batch in result:
        for name, reason in batch.unreadable.items():
            if is_unicode(name) and _is_readable(root / name, ranges):
                raise FailrankError(f"the cluster's workers cannot read it ({reason}); {advice}", path=root / name)
        for name, digest in list((batch.fresh | batch.known).items())[:1]:
            if content_digest(root / name) != digest:
                raise FailrankError(f"the cluster's workers see another file there; {advice}", path=root / name)
    return result


def _is_readable(path: Path, ranges: PixelRanges) -> bool:
    try:
        read_image(path, at_least=1, ranges=ranges)
    except UnreadableImage:
        return False
    return True


@dataclass(frozen=True)
class _Task:
    """It runs on the workers. `networks` and `known` refer to Ray's object store, so each node fetches them once."""

    networks: Any
    known: Any
    reference_outputs: dict[str, Floats]
    root: Path
    cores: int

    def run(self, rows: dict[str, Any]) -> dict[str, list[bytes]]:
        import ray

        result: list[Batch] | FailrankError
        try:
            networks = _unpacked(self.networks, self.cores)
            for kind, ours in self.reference_outputs.items():
                gap = np.linalg.norm(networks.reference_outputs[kind] - ours)
                if not gap <= _REFERENCE_TOLERANCE * np.linalg.norm(ours) + 1e-3:
                    raise FailrankError("gives other results on the cluster's workers than here", path=networks.name)
            result = list(networks.run(self.root, pickle.loads(rows["names"][0]), ray.get(self.known), self.cores))
        except FailrankError as error:
            result = error
        return {"result": [pickle.dumps(result)]}


@lru_cache(1)
def _unpacked(reference: Any, cores: int) -> Networks:
    import ray
    import torch

    # Ray hides the GPUs that it has not given to this worker.
    devices.use_device("auto" if ray.get_gpu_ids() else "cpu")
    torch.set_num_threads(cores)
    content = ray.get(reference)
    try:
        networks: Networks = pickle.loads(content)
    except Exception as error:
        raise FailrankError(f"model: cannot be loaded on the cluster's workers: {cause_of(error)}") from error
    return networks
