"""Running a search in a process that has faiss and not torch, and whose crash this one survives."""

import atexit
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

from failrank.errors import FailrankError
from failrank.records import Progress

Result = TypeVar("Result")


class SearchFailed(FailrankError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the search for neighbours failed: {cause}")
        self.cause = cause


class _Searcher:
    """It ends when its standard input closes, so it does not outlive this process."""

    def __init__(self) -> None:
        self._said = TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._said
        )

    def run(self, search: Callable[[Progress], Result], progress: Progress) -> Result:
        kind, value = self._next_message(after=search)
        while kind == "progress":
            progress(*value)
            kind, value = self._next_message()
        if kind == "error":
            raise SearchFailed(value)
        return cast(Result, value)

    def _next_message(self, after: object = None) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            if after:
                pickle.dump(after, self.process.stdin, pickle.HIGHEST_PROTOCOL)
                self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.process.communicate()
            self._said.seek(0)
            lines = self._said.read().decode(errors="replace").strip().splitlines()
            return "error", lines[-1][
                -300:
            ] if lines else f"its process stopped with exit code {self.process.returncode}"

    def close(self) -> None:
        with suppress(OSError), self._said, self.process:
            self.process.kill()


# By the id of the process that started them, as a fork must not write to its parent's pipes.
_idle: defaultdict[int, list[_Searcher]] = defaultdict(list)


def run_apart(search: Callable[[Progress], Result], progress: Progress, keep: bool = False) -> Result:
    """With `keep` the process waits for the next search, which then starts at once."""
    searcher = _take_idle() or _Searcher()
    try:
        result = searcher.run(search, progress)
    except BaseException:
        searcher.close()
        raise
    if keep:
        _idle[os.getpid()].append(searcher)
    else:
        searcher.close()
    return result


def _take_idle() -> _Searcher | None:
    with suppress(IndexError):
        while (searcher := _idle[os.getpid()].pop()).process.poll() is not None:
            searcher.close()
        return searcher
    return None


@atexit.register
def close_idle() -> None:
    while searcher := _take_idle():
        searcher.close()
