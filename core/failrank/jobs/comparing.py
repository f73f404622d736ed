"""Comparing selectors on a project: by replay where the truth is known, and by their picks where it is not."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from failrank.errors import FailrankError
from failrank.evaluation.comparison import Protocol, simulate, starting_rows
from failrank.files import atomic_write
from failrank.jobs.costly import CostlySignals
from failrank.jobs.derived import load_signals
from failrank.jobs.truth import load_truth
from failrank.ranking.ranker import Ranker
from failrank.ranking.registry import selector_named
from failrank.ranking.selector import Options, Signals
from failrank.records import Progress, is_verdict, within
from failrank.store.folder import ProjectFolder
from failrank.store.label_log import LabelLog

# Those that need no costly signal, without TestRank's variants.
USUAL_SELECTORS = ("failrank", "testrank", "deepgini", "maxp", "margin", "entropy", "mcp", "random")
USUAL_BUDGET, USUAL_PICKS = 500, 50

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    selectors: Sequence[str]  # or ["all"], for those that the project can use
    with_truth: bool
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
    costly = CostlySignals(folder, signals, version, module)
    names, notes = costly.choose(request.selectors, request.options)
    run = _replays if request.with_truth else _picks
    result = run(folder, request, names, signals, costly, progress)
    options = {name: int(value) for name, value in asdict(request.options).items()}
    return options | result | {"version": version, "notes": notes + result["notes"]}


def _replays(
    folder: ProjectFolder,
    request: Request,
    names: list[str],
    signals: Signals,
    costly: CostlySignals,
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
        given = costly.signals_for(name, options, own)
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


def _picks(
    folder: ProjectFolder,
    request: Request,
    names: list[str],
    signals: Signals,
    costly: CostlySignals,
    progress: Progress,
) -> Json:
    """Each selector's queue under the project's labels. Those labels were hunted, so nothing here is scored."""
    answers, usable = LabelLog(folder.database, len(folder.names)).answers(), folder.usable()
    picks = []
    for name in names:
        given = costly.signals_for(name, request.options, progress)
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
    with atomic_write(_kept_path(folder, result["mode"])) as stream:
        stream.write(json.dumps(result).encode())


def kept_comparison(folder: ProjectFolder, mode: str) -> Json | None:
    """The pages' latest result in this mode: "replay", "picks" or "rounds"."""
    try:
        result: Json = json.loads(_kept_path(folder, mode).read_bytes())
    except (OSError, ValueError):
        return None
    return result


def _kept_path(folder: ProjectFolder, mode: str) -> Path:
    return folder.cache.path(f"comparison-{mode}").with_suffix(".json")
