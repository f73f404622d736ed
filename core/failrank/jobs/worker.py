"""The process behind a Job: runs one task and reports on standard output, one JSON object a line."""

import _thread
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.generation.plan import Generation
from failrank.jobs.background import GRACE_SECONDS, yield_to_labeling
from failrank.ranking.selector import Options
from failrank.state import cached_results as kept
from failrank.state import committee, derived, maps, promotion, recipe
from failrank.state import on_demand as on_demand
from failrank.state.model_checks import MODEL_CHECK, inspect_model
from failrank.state.partial import check_complete
from failrank.store.folder import ProjectFolder
from failrank.training.plan import Training
from failrank.workflows.certify.request import Certification
from failrank.workflows.compare import comparing
from failrank.workflows.ingest import creation, demo
from failrank.workflows.ingest.sync.syncing import sync_project
from failrank.workflows.report.building import build_report
from failrank.workflows.retrain.request import Simulation


def _run(task: str, arguments: dict[str, Any], report: Callable[..., None]) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        report(stage=stage, done=done, total=total)

    path = Path(arguments.pop("path"))
    if task == "create":
        creation.create_project(path, recipe.Recipe(**arguments), progress)
    elif task == "demo":
        demo.create_demo(path, progress)
    elif task == "rebuild":
        derived.get_ready_to_rank(ProjectFolder(path), progress)
    elif task == "sync":
        changes = sync_project(path, None, {}, None, progress)
        kept.keep(ProjectFolder(path), "sync", changes)
    elif task == MODEL_CHECK:
        kept.keep(folder := ProjectFolder(path), MODEL_CHECK, inspect_model(folder, progress))
    elif task == "map":
        maps.compute_map(ProjectFolder(path), arguments["method"], progress)
    elif task == "signals":
        folder = ProjectFolder(path)
        version = folder.versions.current()
        signals = on_demand.OnDemandSignals(folder, derived.load_signals(folder, progress, version), version)
        signals.signals_for(arguments["selector"], Options(**arguments["options"]), progress)
    elif task == "compare":
        folder = ProjectFolder(path)
        comparing.keep_comparison(folder, comparing.compare(folder, comparing.Request.from_values(arguments), progress))
    elif task == "report":
        folder = ProjectFolder(path)
        kept.keep(folder, "report", {"state": arguments["state"], **build_report(folder, progress)})
    elif task == "round":
        check_complete(ProjectFolder(path), "retraining")
        progress("Loading PyTorch", 0, 0)
        from failrank.workflows.retrain.real_round import retrain

        training = Training(**arguments.pop("training"))
        retrain(ProjectFolder(path), training, progress=progress, watch=lambda curve: report(curve=curve), **arguments)
    elif task == "promote":
        promotion.promote(ProjectFolder(path), arguments["version"], progress)
    elif task == "simulate":
        from failrank.workflows.retrain.learning_curves import simulate_rounds

        check_complete(folder := ProjectFolder(path), "retraining")
        comparing.keep_comparison(folder, simulate_rounds(folder, Simulation.from_values(arguments), progress))
    elif task == "generate":
        progress("Loading PyTorch", 0, 0)
        from failrank.workflows.stress.running import generate

        generate(ProjectFolder(path), Generation(**arguments), progress)
    elif task == "certify":
        progress("Loading PyTorch", 0, 0)
        from failrank.workflows.certify.images import certify

        certify(ProjectFolder(path), Certification(**arguments), progress)
    elif task == "add_model":
        notes = committee.add_model(folder := ProjectFolder(path), recipe.Recipe(**arguments), progress)
        kept.keep(folder, task, {"notes": notes})
    else:
        raise FailrankError(f"unknown task {task!r}")


def _stop_when_closed(descriptor: int) -> None:
    os.read(descriptor, 1)
    _thread.interrupt_main()  # Lets the task clean up.
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def main() -> int:
    # The user's model code may print or read, so the pipes move out of its way.
    reports, lifeline = os.fdopen(os.dup(1), "w", buffering=1), os.dup(0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.argv[1] != "create":  # Labeling waits for that one.
        yield_to_labeling()

    def report(**fields: object) -> None:
        print(json.dumps(fields), file=reports)

    try:
        threading.Thread(target=_stop_when_closed, args=[lifeline], daemon=True).start()
        _run(sys.argv[1], json.loads(sys.argv[2]), report)
    except FailrankError as error:
        report(error=str(error))
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
