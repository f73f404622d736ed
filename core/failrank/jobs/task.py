"""What declares a long task, whether it is run in place or in a worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

from failrank.errors import FailrankError, cause_of
from failrank.records import Progress
from failrank.results import Watch
from failrank.state.predictor import Predictor, predictor_of
from failrank.store.folder import ProjectFolder

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True)
class NoRequest:
    """It stands in for the request of a task that takes no settings."""


@dataclass
class Context:
    """Where a task runs, and whom it reports to."""

    path: Path
    progress: Progress
    watch: Watch = lambda curve, steps: None
    in_use: Predictor | None = None  # given by a process that has the project open

    @cached_property
    def predictor(self) -> Predictor:
        """The version in use. The project is opened only now, since a task may be the one that makes it."""
        return self.in_use or predictor_of(ProjectFolder(self.path))

    @property
    def folder(self) -> ProjectFolder:
        return self.predictor.folder


@dataclass(frozen=True)
class Task(Generic[Request, Result]):
    name: str
    request: type[Request]  # a dataclass, which must hold only JSON values to reach a worker
    run: Callable[[Context, Request], Result]
    # It raises FailrankError if the task cannot run. It is quick and imports no torch, so a page can ask it.
    check: Callable[[Predictor, Request], None] | None = None
    # A worker leaves its result in the cache with this, for the page to read.
    cache: Callable[[ProjectFolder, Request, Result], None] | None = None
    imports_torch: bool = False  # before it can report any progress
    blocks_labeling: bool = False  # so that its worker does not give way to the labeler
    writes: bool = False  # what must last, so that a read-only project refuses it at once
    automatic: bool = False  # A page starts it again by itself, so that nobody need be told that it was cut off.

    def execute(self, context: Context, request: Request) -> Result:
        if self.writes:
            context.folder.database.check_writable()
        if self.check:
            self.check(context.predictor, request)
        try:
            result = self.run(context, request)
        except FileNotFoundError as error:  # The cache, or any other file, can go while long work runs.
            raise FailrankError(cause_of(error), path=error.filename) from error
        # Here and not in the server, which may stop before a worker that has done its work has ended.
        ProjectFolder.job_marks_of(context.path).clear(self.name)
        return result


def request_from(kind: type[Request], values: Mapping[str, Any]) -> Request:
    """This is the inverse of `dataclasses.asdict`, also for the dataclasses within."""
    assert is_dataclass(kind)
    types = get_type_hints(kind)
    nested = {field.name for field in fields(kind) if is_dataclass(types[field.name])}
    return kind(
        **{name: request_from(types[name], value) if name in nested else value for name, value in values.items()}
    )
