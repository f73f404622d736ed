"""Running a task in the foreground, with its progress on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from failrank.jobs.task import Context, Request, Result, Task
from failrank.printable import printable
from failrank.records import Progress
from failrank.state.predictor import Predictor


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """One bar a stage. A stage that is over in a moment shows none."""
    bar: Any = None
    current = ("", 0)

    def report(stage: str, done: int, total: int) -> None:
        nonlocal bar, current
        if (stage, total) != current:
            current = (stage, total)
            if bar is not None:
                bar.close()
            # A stage without steps reports only once, so it cannot wait to see whether it is slow.
            look = {"total": total, "delay": 0.5} if total else {"bar_format": "{desc}", "disable": None}
            bar = tqdm(desc=printable(stage), unit="", mininterval=0.5, **look)
        bar.update(done - bar.n)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def run_in_place(task: Task[Request, Result], request: Request, path: Path, in_use: Predictor | None = None) -> Result:
    with terminal_progress() as progress:
        return task.execute(Context(path, progress, in_use=in_use), request)
