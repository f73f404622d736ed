"""Storing the answers that a browser sends from its outbox."""

from datetime import UTC, datetime

from failrank.errors import FailrankError
from failrank.records import CODE_OF_ANSWER
from failrank.state.open_project import OpenProject
from failrank.store.label_log import LabelLog, key_press_token
from failrank.workflows.label.request import OutboxEvent, Seat

_CODE_OF_WORD = {answer.value: code for answer, code in CODE_OF_ANSWER.items()}


def store_outbox(outbox: list[OutboxEvent], project: OpenProject, seat: Seat) -> tuple[list[str], str | None]:
    """Returns the tokens of the events that are dealt with, and what went wrong, if anything."""
    acknowledged: list[str] = []
    error = None
    for event in outbox:
        # An answer may have waited in this browser since before someone else took it over.
        author = event.get("labeler", seat.labeler)
        if author != seat.labeler and seat.verified:
            error = f"Answers by {author} wait in this browser until they sign in here again."
            continue
        try:
            error = _store(event, project, project.log.by(author)) or error
        except FailrankError as failure:
            # Later events wait too, which keeps their order.
            return acknowledged, f"Not saved yet, and kept in this browser: {failure}"
        acknowledged.append(key_press_token(event["client"], event["seq"]))
    return acknowledged, error


def _store(event: OutboxEvent, project: OpenProject, log: LabelLog) -> str | None:
    """Returns why the event was set aside, if it was."""
    if "undo" in event:
        log.undo(event["undo"])
        return None
    # By row, as a sync may have given the name to another image since it was shown.
    row = event["row"] if event.get("row") in range(len(project.names)) else project.folder.row_of.get(event["item"])
    is_class = event.get("class") in project.classes
    code = project.classes.index(event["class"]) if is_class else _CODE_OF_WORD.get(event.get("answer", ""))
    if row is None or code is None:
        return f"The answer for {event['item']} does not fit this project and was dropped."
    pressed = datetime.fromtimestamp(event["time"] / 1000, UTC)
    group = project.near_duplicates(row).tolist() if "group" in event else []
    if not log.record_key_press(row, code, event["selector"], event["client"], event["seq"], pressed, group):
        return f"{event['item']} was labeled elsewhere meanwhile, and keeps that label. Correct it under History."
    return None
