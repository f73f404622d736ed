"""The coverage that a search reaches, for each source by itself and for all together."""

import numpy as np
from numpy.typing import NDArray

from failrank.generation.subject import Activity
from failrank.generation.two_way import TwoWayCoverage
from failrank.records import Floats, Mask
from failrank.results import SearchCoverage, TwoWayShares


class CoverageTrace:
    """What one batch's sources activate, and then each call's images, of which there is one for each source."""

    def __init__(self, sources: Activity) -> None:
        self.sources = sources
        self._covered = sources.active
        self._packed: list[NDArray[np.uint8]] = []
        self.own: list[Floats] = []  # by call: how many neurons each source and its results have activated so far
        self.joint: list[Mask] = []  # by call: those that any has
        self.add(sources.active)

    def add(self, active: Mask) -> Mask:
        """Returns the sources whose coverage it raised."""
        raised = (active & ~self._covered).any(axis=1)
        self._covered = self._covered | active
        self._packed.append(np.packbits(active, axis=1))
        self.own.append(self._covered.sum(axis=1))
        self.joint.append(np.asarray(self._covered.any(axis=0)))
        return np.asarray(raised)

    def of_source(self, place: int) -> Mask:
        """(calls + 1, neurons)."""
        rows = np.array([packed[place] for packed in self._packed])
        return np.unpackbits(rows, axis=1, count=self._covered.shape[1]).astype(bool)


class RunCoverage:
    """Sums up the traces of a run's batches."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        self._widths = widths
        self._own: list[Floats] = []
        self._joint = np.array(False)
        self._own_pairs: list[float] = []
        self._pairs_of_sources = TwoWayCoverage(widths)
        self._pairs = TwoWayCoverage(widths)

    def add(self, trace: CoverageTrace) -> None:
        self._own.append(np.array(trace.own))
        self._joint = self._joint | np.array(trace.joint)
        self._pairs_of_sources.add(trace.sources.active)
        for place in range(len(trace.sources.active)):
            active = trace.of_source(place)
            own = TwoWayCoverage(self._widths)
            own.add(active)
            self._pairs.add(active)
            self._own_pairs.append(own.share() or 0)

    def figures(self) -> SearchCoverage | None:
        if (neurons := sum(self._widths)) == 0:
            return None
        return {
            "neurons": neurons,
            "per_source": (np.hstack(self._own).mean(axis=1) / neurons).tolist(),
            "all_sources": self._joint.mean(axis=1).tolist(),
            "two_way": self._two_way(),
        }

    def _two_way(self) -> TwoWayShares | None:
        before = self._pairs_of_sources.share()
        after = self._pairs.share()
        if before is None or after is None:
            return None
        # One image shows one of each pair's four combinations.
        return {"per_source": [1 / 4, float(np.mean(self._own_pairs))], "all_sources": [before, after]}
