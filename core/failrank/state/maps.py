"""A project's cached maps, which follow its pool as it grows."""

import numpy as np

from failrank.projection.layout import MAX_LAID_OUT, METHODS, lay_out, place
from failrank.records import Floats, Progress
from failrank.state.cached_results import keep, kept
from failrank.state.derived import CONTEXT, load_signals
from failrank.store.folder import ProjectFolder

_MAP_GROWTH = 4


def cached_map(folder: ProjectFolder, method: str) -> Floats | None:
    positions = folder.cache.leading_rows(map_name(method))
    return positions if positions is not None and len(positions) == len(folder.names) else None


def map_is_outgrown(folder: ProjectFolder, method: str) -> bool:
    """Whether so much of it was only placed that it should be laid out anew."""
    laid_out = (kept(folder, map_name(method)) or {}).get("rows", len(folder.names))
    return bool(len(folder.names) >= (_MAP_GROWTH * laid_out if folder.waiting else laid_out + 1))


def any_map(folder: ProjectFolder) -> tuple[str, Floats | None]:
    """The first map that exists, or else the method to compute one with."""
    maps = ((method, cached_map(folder, method)) for method in METHODS)
    return next((found for found in maps if found[1] is not None), ("umap", None))


def compute_map(folder: ProjectFolder, method: str, progress: Progress) -> None:
    context = load_signals(folder, progress).context
    if not extend_map(folder, method, context) or map_is_outgrown(folder, method):
        positions = lay_out(context, method, progress)
        if folder.was_synced():  # The pool grew meanwhile, and its map must not give way to a shorter one.
            positions = _with_the_rest(positions, load_signals(ProjectFolder(folder.path), progress).context)
        folder.cache.put(map_name(method), positions)
        keep(folder, map_name(method), {"rows": len(context)})


def map_name(method: str) -> str:
    return f"{CONTEXT}-{method}"


def extend_map(folder: ProjectFolder, method: str, context: Floats) -> bool:
    """To all the rows of `context`. False if there is no map."""
    positions = folder.cache.leading_rows(map_name(method))
    if positions is not None and len(positions) < len(context):
        if kept(folder, map_name(method)) is None:  # Format 1 did not note it.
            keep(folder, map_name(method), {"rows": len(positions)})
        folder.cache.put(map_name(method), _with_the_rest(positions, context))
    return positions is not None


def _with_the_rest(positions: Floats, context: Floats) -> Floats:
    anchors = np.sort(np.random.default_rng(0).permutation(len(positions))[:MAX_LAID_OUT])
    return np.concatenate([positions, place(context[len(positions) :], context[anchors], positions[anchors])])
