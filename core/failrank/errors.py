"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FailrankError(Exception):
    """Bad input or a failed step. As text it is one line, `PATH: REASON`, or the reason alone.

    Attributes:
        reason: What is wrong, and often what to do about it.
        path: The file or folder at fault. A model or a cluster that has no file stands here by its name.
            It is None where an argument is at fault, which the reason then names.
    """

    def __init__(self, reason: str = "", *details: object, path: Path | str | None = None) -> None:
        super().__init__(reason if path is None else f"{path}: {reason}", *details)
        self.reason = reason
        self.path = path


@contextmanager
def reported_as(folder: Path, shown: Path) -> Iterator[None]:
    """Errors about a scratch folder, or about files in it, name `shown` instead: the place that the user knows."""
    try:
        yield
    except FailrankError as error:
        if error.path is None or not Path(error.path).is_relative_to(folder):
            raise
        raise FailrankError(error.reason, path=shown / Path(error.path).relative_to(folder)) from error


def cause_of(error: BaseException) -> str:
    """Another library's error as one short line, to quote in a FailrankError."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
