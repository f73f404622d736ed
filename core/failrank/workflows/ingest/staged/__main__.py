"""The process that indexes a project's backlog in the background. It can be killed at any moment."""

import os
import sys
import threading
import time
from pathlib import Path

from failrank.errors import FailrankError
from failrank.processes import GRACE_SECONDS, yield_to_labeling
from failrank.store.folder import ProjectFolder, is_project
from failrank.workflows.ingest.staged.control import try_indexing

_POLL_SECONDS = 0.25


def _end_when_unwanted(path: Path) -> None:
    """The indexer stops by itself between batches, but a model or a cluster can keep it for long."""
    backlog = ProjectFolder.backlog_of(path)
    unwanted = 0.0
    while unwanted < GRACE_SECONDS:
        time.sleep(_POLL_SECONDS)
        unwanted = unwanted + _POLL_SECONDS if backlog.is_paused() or not is_project(path) else 0
    os._exit(1)


def main() -> int:
    path = Path(sys.argv[1])
    yielded = False

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal yielded
        if not yielded:  # Not before it has the lock, which whoever started it waits for.
            yielded = True
            yield_to_labeling()

    threading.Thread(target=_end_when_unwanted, args=[path], daemon=True).start()
    try:
        try_indexing(path, None, progress)
    except FailrankError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    print(f"Process {os.getpid()}", flush=True)
    sys.exit(main())
