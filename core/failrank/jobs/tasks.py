"""The table of long tasks. `Workspace.run` runs one in place, and `Workspace.start` in a worker.

A task's function is imported when it is run if its module imports torch.
"""

from pathlib import Path
from typing import Any

from failrank.generation.plan import Generation
from failrank.jobs.task import Context, NoRequest, Task
from failrank.results import CertifyResult, Comparison, MutationScore, Report, SimulationResult, SyncResult
from failrank.state import cached_results as cached
from failrank.state.maps import compute_map
from failrank.state.model_checks import inspect_model, model_check
from failrank.state.on_demand import OnDemandSignals
from failrank.state.promotion import promote
from failrank.state.signals import get_ready_to_rank, load_signals
from failrank.state.version_pair import score_version
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.preconditions import check_can_certify
from failrank.workflows.certify.request import Certification
from failrank.workflows.compare.comparing import compare
from failrank.workflows.compare.request import ComparisonRequest, Scoring
from failrank.workflows.explore.request import MapRequest
from failrank.workflows.explore.text_indexing import TextIndexing, index_for_text
from failrank.workflows.explore.text_plan import check_has_images
from failrank.workflows.ingest.attaching import attach
from failrank.workflows.ingest.creation import create_project
from failrank.workflows.ingest.demo import create_demo
from failrank.workflows.ingest.embedding import check_can_embed, embed_project
from failrank.workflows.ingest.request import Attachment, Embedding, Recipe, SyncRequest
from failrank.workflows.ingest.sync.syncing import sync_project
from failrank.workflows.ingest.versions.adding import add_version, check_can_add
from failrank.workflows.ingest.versions.request import MorePredictions, NewVersion
from failrank.workflows.ingest.versions.saved import check_can_complete, complete_version
from failrank.workflows.label.request import SignalRequest
from failrank.workflows.report.building import build_report
from failrank.workflows.report.document import write_report
from failrank.workflows.report.request import ReportRequest
from failrank.workflows.retrain.model_export import export_model
from failrank.workflows.retrain.preconditions import check_can_retrain, check_version
from failrank.workflows.retrain.request import ModelExport, Promotion, Round, Simulation
from failrank.workflows.stress.preconditions import check_can_generate
from failrank.workflows.stress.request import MutationTest, check_can_mutate


def _sync(context: Context, request: SyncRequest) -> SyncResult:
    """A sync in place leaves its result too, as `status` offers the predictions that it did not use."""
    changes = sync_project(context.predictor, request, context.progress)
    cached.SYNC.put(context.folder, changes)
    return changes


def _compute_signals(context: Context, request: SignalRequest) -> None:
    signals = load_signals(context.folder, context.progress, context.predictor.version)
    OnDemandSignals(context.predictor, signals).signals_for(request.selector, request.options, context.progress)


def _cache_comparison(folder: ProjectFolder, request: ComparisonRequest, comparison: Comparison) -> None:
    cached.COMPARISONS[request.mode].put(folder, comparison)
    cached.COMPARED_LABELS[request.mode].put(folder, request.labels)


def _score(context: Context, request: Scoring) -> None:
    for version in request.versions:
        score_version(context.predictor.of_version(context.folder.versions.check(version)), context.progress)


def _report(context: Context, request: ReportRequest) -> Report:
    report = build_report(context.folder, context.progress)
    if request.html:
        write_report(context.folder, report, Path(request.html))
    return report


def _retrain(context: Context, request: Round) -> int:
    from failrank.workflows.retrain.real_round import retrain

    return retrain(context.predictor, request, context.progress, context.watch)


def _simulate(context: Context, request: Simulation) -> SimulationResult:
    from failrank.workflows.retrain.learning_curves import simulate_rounds

    return simulate_rounds(context.predictor, request, context.progress)


def _generate(context: Context, request: Generation) -> int:
    from failrank.workflows.stress.running import generate

    return generate(context.predictor, request, context.progress)


def _certify(context: Context, request: Certification) -> CertifyResult:
    from failrank.workflows.certify.images import certify

    return certify(context.predictor, request, context.progress)


def _mutation_score(context: Context, request: MutationTest) -> MutationScore:
    from failrank.workflows.stress.mutation_testing import mutation_score

    labels = context.folder.label_log().answers().digest()
    result = mutation_score(context.predictor, request, context.progress)
    cached.mutation_score_of(context.predictor.key).put(context.folder, {**result, "labels": labels})
    return result


CREATE = Task(
    "create",
    Recipe,
    run=lambda context, recipe: create_project(context.path, recipe, context.progress),
    blocks_labeling=True,
)
DEMO = Task("demo", NoRequest, run=lambda context, _: create_demo(context.path, context.progress))
SYNC = Task("sync", SyncRequest, run=_sync, writes=True)
EMBED = Task(
    "embed",
    Embedding,
    run=lambda context, request: embed_project(context.path, request, context.progress),
    check=check_can_embed,
    writes=True,
)
ATTACH = Task(
    "attach", Attachment, run=lambda context, request: attach(context.predictor, request, context.progress), writes=True
)
ADD_VERSION = Task(
    "add_version",
    NewVersion,
    run=lambda context, request: add_version(context.path, request, context.progress),
    check=check_can_add,
    cache=lambda folder, _, added: cached.ADDED_VERSION.put(folder, added),
    writes=True,
)
COMPLETE_VERSION = Task(
    "complete_version",
    MorePredictions,
    run=lambda context, request: complete_version(context.predictor, request),
    check=check_can_complete,
    writes=True,
)
CHECK_MODEL = Task(
    "check_model",
    NoRequest,
    run=lambda context, _: inspect_model(context.folder, context.progress),
    cache=lambda folder, _, inspection: model_check(folder).put(folder, inspection),
)
REBUILD = Task("rebuild", NoRequest, run=lambda context, _: get_ready_to_rank(context.folder, context.progress))
SIGNALS = Task("signals", SignalRequest, run=_compute_signals)
MAP = Task(
    "map", MapRequest, run=lambda context, request: compute_map(context.folder, request.method, context.progress)
)
TEXT_INDEX = Task(
    "text_index",
    TextIndexing,
    run=lambda context, request: index_for_text(context.path, request.model, context.progress),
    check=lambda predictor, _: check_has_images(predictor.folder),
    writes=True,
)
COMPARE = Task(
    "compare",
    ComparisonRequest,
    run=lambda context, request: compare(context.predictor, request, context.progress),
    cache=_cache_comparison,
)
REPORT = Task(
    "report",
    ReportRequest,
    run=_report,
    cache=lambda folder, request, report: cached.REPORT.put(folder, {"state": request.state, **report}),
    automatic=True,
)
RETRAIN = Task("retrain", Round, run=_retrain, check=check_can_retrain, imports_torch=True, writes=True)
SIMULATE = Task(
    "simulate",
    Simulation,
    run=_simulate,
    check=check_can_retrain,
    cache=lambda folder, _, curves: cached.SIMULATION.put(folder, curves),
    imports_torch=True,
)
PROMOTE = Task(
    "promote",
    Promotion,
    run=lambda context, request: promote(context.predictor.of_version(int(request.version)), context.progress),
    check=check_version,
    writes=True,
)
SCORE = Task("score", Scoring, run=_score, writes=True)
EXPORT_MODEL = Task(
    "export_model",
    ModelExport,
    run=lambda context, request: export_model(
        context.predictor.of_version(int(request.version)), Path(request.out), context.progress
    ),
    check=check_version,
)
GENERATE = Task("generate", Generation, run=_generate, check=check_can_generate, imports_torch=True, writes=True)
CERTIFY = Task("certify", Certification, run=_certify, check=check_can_certify, imports_torch=True, writes=True)
MUTATION = Task("mutation", MutationTest, run=_mutation_score, check=check_can_mutate, imports_torch=True)

BY_NAME: dict[str, Task[Any, Any]] = {task.name: task for task in list(vars().values()) if isinstance(task, Task)}
