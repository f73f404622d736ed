"""The `finish` command."""

import shlex
from argparse import Namespace
from dataclasses import asdict

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.files import user_path
from failrank.finish_records import DEFAULT_ACCURACY, ClassOutcome
from failrank.finish_words import flagged, forecast_text, promise_text, share_text
from failrank.printable import printable, printable_lines
from failrank.project import Project
from failrank.workspace import Workspace


def finish(options: Namespace) -> Result:
    if options.stop or options.discard:
        Project.open(options.project).stop_finish(discard=options.discard)
        text = "Finish is stopped, and no image has a machine label." if options.discard else "Finish is stopped."
        return Result({"discarded": options.discard}, text)
    workspace = Workspace(user_path(options.project))
    state = workspace.finish_state()
    accuracy = options.accuracy
    if accuracy is None:
        accuracy = state.accuracy or (state.promise.accuracy if state.promise else DEFAULT_ACCURACY)
    if options.dry_run:
        forecast = workspace.finish_forecast(accuracy)
        promise = state.promise
        value = {"remaining": forecast.labels, "unlabeled": forecast.unlabeled, "outlook": forecast.outlook.value}
        lines = [
            *([promise_text(promise)] if promise else []),
            f"The target is {share_text(accuracy)}. {forecast_text(forecast)}",
        ]
        return Result(value | {"promised": promise.accuracy if promise and promise.stands else None}, "\n".join(lines))
    step = Project(workspace).finish(accuracy, options.seed)
    if step.done:
        return Result(asdict(step), f"{printable(step.notes[0])}\n\n{_class_table(step.classes)}")
    state = workspace.finish_state()
    if state.promise:
        print(promise_text(state.promise))
    if state.forecast and step.notes[-1:] != (text := forecast_text(state.forecast),):
        print(text)
    quoted = shlex.quote(options.project)
    print(
        f"Label these in `failrank serve {quoted}`, or as item,label rows for `failrank import`. Then run this again."
    )
    return Result(asdict(step), printable_lines(step.items))


def _class_table(classes: list[ClassOutcome]) -> str:
    header = ["Class", "People", "Machine", "Checked", "Found wrong", "Expected wrong", "Expected missed"]
    rows = (
        [
            f"{each.name} ({flag.lower()})" if flag else each.name,
            *(f"{count:,}" for count in (each.people, each.machine, each.checked, each.found_wrong)),
            *(f"{errors:,.1f}" for errors in (each.expected_wrong, each.expected_missed)),
        ]
        for flag, each in flagged(classes)
    )
    return aligned([header, *rows])
