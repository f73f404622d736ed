"""Comparing selectors on a project: by replay where the truth is known, on an audit, or by their picks alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.audit_comparison import places_in, score_places
from failrank.evaluation.audit_sample import known_before
from failrank.evaluation.comparison import Protocol, simulate, starting_rows
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import selector_named
from failrank.ranking.selector import Options, Signals
from failrank.records import Progress, is_failure, is_open, is_verdict, within
from failrank.state.auditing import AuditState
from failrank.state.cached_results import keep, kept
from failrank.state.derived import load_signals
from failrank.state.on_demand import OnDemandSignals
from failrank.state.partial import partial_notes
from failrank.state.truth import load_truth
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

# Those that need no on-demand signal, without TestRank's variants.
DEFAULT_SELECTORS = ("failrank", "testrank", "deepgini", "maxp", "margin", "entropy", "mcp", "random")
DEFAULT_BUDGET, DEFAULT_PICKS = 500, 50
_MIN_FAILURES = 5

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    selectors: Sequence[str]  # or ["all"], for those that the project can use
    mode: Literal["replay", "audit", "picks"]
    truth_file: str | None  # in place of the project's own truth
    protocol: Protocol
    options: Options

    @classmethod
    def from_values(cls, values: Json) -> "Request":
        """The inverse of `dataclasses.asdict`."""
        parts: Json = {"protocol": Protocol(**values["protocol"]), "options": Options(**values["options"])}
        return cls(**values | parts)


def compare(folder: ProjectFolder, request: Request, progress: Progress, module: object = None) -> Json:
    version = folder.versions.current()
    signals = load_signals(folder, progress, version)
    on_demand = OnDemandSignals(folder, signals, version, module, retrained_vote=request.mode == "picks")
    names, notes = on_demand.choose(request.selectors, request.options)
    run = {"replay": _replays, "audit": _on_audit, "picks": _picks}[request.mode]
    result = run(folder, request, names, signals, on_demand, progress)
    options = {name: int(value) for name, value in asdict(request.options).items()}
    return options | result | {"version": version, "notes": [*partial_notes(folder), *notes, *result["notes"]]}


def _replays(
    folder: ProjectFolder,
    request: Request,
    names: list[str],
    signals: Signals,
    on_demand: OnDemandSignals,
    progress: Progress,
) -> Json:
    file = Path(request.truth_file) if request.truth_file else None
    truth, options, protocol = load_truth(folder, file, folder.usable()), request.options, request.protocol
    known = is_verdict(truth.codes)
    items = int(known.sum()) - int(protocol.start)
    if items < 1:
        raise FailrankError(f"start: must be fewer than the {known.sum():,} items that have a true label")
    protocol = replace(protocol, budget=min(protocol.budget, items))
    wrong = known & (truth.codes != signals.predicted)
    seeds = range(options.seed, options.seed + protocol.seeds)
    failures = np.mean([wrong.sum() - wrong[starting_rows(truth.codes, protocol.start, seed)].sum() for seed in seeds])
    results = []
    for place, name in enumerate(names, start=1):
        own = within(f"Selector {place} of {len(names)}", progress)
        given = on_demand.signals_for(name, options, own)
        results.append(simulate(selector_named(name), given, options, truth.codes, protocol, own))
    return {
        "mode": "replay",
        **{name: int(value) for name, value in asdict(protocol).items()},
        "truth": file.name if file else None,
        "items": items,
        "failures": float(failures),
        "selectors": results,
        "notes": truth.notes,
    }


def _on_audit(
    folder: ProjectFolder,
    request: Request,
    names: list[str],
    signals: Signals,
    on_demand: OnDemandSignals,
    progress: Progress,
) -> Json:
    """Each audit judges the orders that follow from the labels before it, so no selector has seen its answers."""
    answers = LabelLog(folder.database, len(folder.names)).answers()
    audit_state = AuditState(folder, answers)
    if not ((parts := audit_state.parts) and audit_state.is_representative):
        raise FailrankError(
            f"has no audit labels to compare on, or too many gaps. {audit_state.next_step()}", path=folder.path
        )
    rows = np.concatenate([part.rows for part in parts])
    wrong = is_failure(audit_state.codes[rows], signals.predicted[rows])
    if (failures := len(np.unique(rows[wrong]))) < _MIN_FAILURES:
        raise FailrankError(
            f"a comparison needs {_MIN_FAILURES} failures in the audit, and it has {failures}; label more audit images",
            path=folder.path,
        )
    places = {}
    for name in names:
        ranker = Ranker(selector_named(name)(on_demand.signals_for(name, request.options, progress), request.options))
        found = []
        for done, part in enumerate(parts):
            progress(f"Ranking by {name}", done, len(parts))
            frame = ~np.isin(np.arange(len(folder.names)), part.audit.outside)
            frame[part.audit.pool_size :] = False
            found.append(places_in(ranker.rank(known_before(part.audit, answers), len(frame), frame).rows, part.rows))
        places[name] = np.concatenate(found)
    gaps = int(is_open(audit_state.codes[audit_state.counted_rows]).sum())
    return {
        "mode": "audit",
        "labels": int(is_verdict(audit_state.codes[audit_state.counted_rows]).sum()),
        "failures": failures,
        "selectors": score_places(places, np.concatenate([part.share * part.stands_for for part in parts]), wrong),
        "notes": [f"Audit images that were skipped or passed over take no part: {gaps:,}."] * bool(gaps),
    }


def _picks(
    folder: ProjectFolder,
    request: Request,
    names: list[str],
    signals: Signals,
    on_demand: OnDemandSignals,
    progress: Progress,
) -> Json:
    """Each selector's queue under the project's labels. Those labels were hunted, so nothing here is scored."""
    answers, usable = LabelLog(folder.database, len(folder.names)).answers(), folder.usable()
    picks = []
    for name in names:
        given = on_demand.signals_for(name, request.options, progress)
        progress(f"Ranking by {name}", 0, 0)
        ranking = Ranker(selector_named(name)(given, request.options)).rank(answers, request.protocol.budget, usable)
        picks.append(
            [
                {
                    "item": folder.names[row],
                    "score": float(ranking.scores[row]),
                    "predicted": folder.classes[signals.predicted[row]],
                }
                for row in ranking.rows
            ]
        )
    chosen = [{pick["item"] for pick in queue} for queue in picks]
    results = [
        {
            "selector": name,
            "picks": queue,
            "overlap": {b: len(own & other) for b, other in zip(names, chosen, strict=True)},
        }
        for name, queue, own in zip(names, picks, chosen, strict=True)
    ]
    labels = int(is_verdict(answers.codes).sum())
    return {"mode": "picks", "budget": len(picks[0]), "labels": labels, "selectors": results, "notes": []}


def keep_comparison(folder: ProjectFolder, result: Json) -> None:
    keep(folder, f"comparison-{result['mode']}", result)


def kept_comparison(folder: ProjectFolder, mode: str) -> Json | None:
    """The pages' latest result in this mode: "replay", "audit", "picks" or "rounds"."""
    return kept(folder, f"comparison-{mode}")
