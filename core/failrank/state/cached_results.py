"""Results that a job leaves in the project's cache, for a page or a later run."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from failrank.files import atomic_write
from failrank.results import AddedVersion, CachedMutationScore, CachedReport, Comparison, SimulationResult, SyncResult
from failrank.store.folder import ProjectFolder

Result = TypeVar("Result")


@dataclass(frozen=True)
class CachedResult(Generic[Result]):
    """The place of one result, which is stored as JSON."""

    name: str
    # Such a result holds only until a sync renames or removes items, also if its job ends after that sync.
    names_items: bool = False
    # It holds only until the pool is embedded again. So do those that name items, which the context chose.
    from_context: bool = False
    # It holds only for the classes as they were then, and their names. So do those that name items.
    of_classes: bool = False

    def put(self, folder: ProjectFolder, result: Result) -> None:
        with atomic_write(self._path(folder)) as stream:
            stream.write(json.dumps(result).encode())

    def get(self, folder: ProjectFolder) -> Result | None:
        try:
            result: Result = json.loads(self._path(folder).read_bytes())
        except (OSError, ValueError):
            return None
        return result

    def _path(self, folder: ProjectFolder) -> Path:
        name = f"{self.name}-{folder.naming}" if self.names_items and folder.naming else self.name
        classes = folder.class_list
        if (self.of_classes or self.names_items) and (classes.key or classes.names != classes.first_names):
            name += f"-{hashlib.sha256(ascii((classes.key, classes.names)).encode()).hexdigest()[:8]}"
        home = folder.cache if self.from_context or self.names_items else folder.model_cache
        return home.path(name).with_suffix(".json")


SYNC = CachedResult[SyncResult]("sync-changes")  # Format 3 left one with fewer keys as "sync".
ADDED_VERSION = CachedResult[AddedVersion]("added-version")
# A sync deletes those whose names begin with "report" or "comparison". The number rises when a page needs a new key.
REPORT = CachedResult[CachedReport]("report4", names_items=True)
# Each has the names that a large failure group lists, and all its rows.
GROUP_ROWS = CachedResult[list[tuple[list[str], list[int]]]]("report-groups", names_items=True)
COMPARISONS = {
    mode: CachedResult[Comparison](f"comparison-{mode}", names_items=True) for mode in ("replay", "audit", "picks")
}
# Each holds the `Answers.digest` of the labels that its comparison began with.
COMPARED_LABELS = {
    mode: CachedResult[str](f"comparison-{mode}-labels", from_context=True, of_classes=True) for mode in COMPARISONS
}
SIMULATION = CachedResult[SimulationResult]("comparison-rounds", from_context=True, of_classes=True)


def mutation_score_of(predictor_key: str) -> CachedResult[CachedMutationScore]:
    return CachedResult(f"mutation-score-{predictor_key}", of_classes=True)
