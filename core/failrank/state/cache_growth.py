"""Keeping a project's cache in step with a pool that grows, or is embedded again."""

from collections.abc import Sequence

from failrank.projection.layout import METHODS
from failrank.records import Progress
from failrank.state.derived import output_names
from failrank.state.maps import extend_map, map_name
from failrank.state.on_demand import OF_THE_MODEL
from failrank.state.signals import CONTEXT, build_graph, get_ready_to_rank
from failrank.store.folder import ProjectFolder


def prepare_growth(folder: ProjectFolder, names: Sequence[str], progress: Progress) -> None:
    """Before these items are added, so that no reader waits. Their probabilities and embeddings are on disk."""
    grown = folder.grown_by(names)
    if not names or any(grown.home_of(name).get(name) is None for name in output_names(folder)):
        return  # A cache that was deleted is computed whole afterwards.
    context = build_graph(grown, progress)[0]
    if grown.versions.current() == 0:
        get_ready_to_rank(grown, progress)
    for method in METHODS:
        extend_map(folder, method, context)


def drop_outgrown(folder: ProjectFolder) -> None:
    """Delete what was cached for a smaller pool than this."""
    folder.cache.drop_shorter(spared=[map_name(method) for method in METHODS])
    folder.cached_sets.drop_shorter()


def drop_other_contexts(folder: ProjectFolder) -> None:
    """Delete what was cached for an earlier context, or for one that was never finished."""
    folder.forget_other_contexts(lasting=("probs", *OF_THE_MODEL), results=("report", "comparison", CONTEXT))
