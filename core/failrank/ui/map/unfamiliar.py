"""What the filter “Unfamiliar” shows until its distances are measured. The rules of ui/shell/asking.py hold."""

from failrank.ranking.selector import Options
from failrank.ranking.unfamiliar import Unfamiliar
from failrank.ui.shell.widgets import discreet
from failrank.wording.common import duration
from failrank.workspace import Workspace

_ABOUT = "How far each image is from the training set. Over 1 is unusually far."


def unfamiliar_state(workspace: Workspace, action: object) -> dict[str, object]:
    """Start or cancel the job if asked to. Give a "text", the "action" to offer, and whether to ask again."""
    name = Unfamiliar.name
    options = Options()
    if obstacle := workspace.selector_obstacle(name, options):
        return {"text": discreet(f"Finding images unlike the training set {obstacle}.")}
    if action == "Measure":
        workspace.signal_job(name, options, restart=True)
    job = workspace.started_signal_job(name, options)
    status = job.status if job else None  # Before the cache is looked at, which an ended job has filled.
    if workspace.can_rank_at_once(name, options):
        return {"text": _ABOUT, "isMeasured": True}
    if not (job and status and status.active):
        return {"text": discreet(status.error) if status and status.error else _ABOUT, "action": "Measure"}
    if action == "Cancel":
        job.cancel()
    if action == "Cancel" or status.state == "cancelling":
        return {"text": "Cancelling…", "isRunning": True}
    steps = f": {status.done:,} of {status.total:,}" if status.total else "…"
    left = f", about {duration(seconds)} left" if (seconds := job.seconds_left) else ""
    return {"text": f"{status.stage}{steps}{left}", "action": "Cancel", "isRunning": True}
