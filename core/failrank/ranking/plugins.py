"""Users' selectors come from `register_selector`, and from the entry points of installed packages."""

import sys
import threading
import traceback
from collections.abc import Collection
from contextlib import nullcontext, redirect_stdout
from importlib.metadata import Distribution, EntryPoint, distributions
from typing import Any

from failrank.errors import FailrankError
from failrank.ranking.declaration import check_declaration
from failrank.ranking.guard import FAULTS, describe, guarded
from failrank.ranking.selector import SelectorClass
from failrank.records import log_note

_GROUP = "failrank.selectors"


class Plugins:
    """This holds the users' selectors of one process. It is safe to use from threads, and from a plug-in's import.

    The lock is never held while a plug-in is imported: another thread may be importing it, and need the lock to
    finish. Each thread loads what is still waiting instead, and Python's import locks make the later ones wait.
    """

    def __init__(self, reserved: Collection[str]) -> None:
        self._reserved = reserved
        self._lock = threading.Lock()
        self._given: dict[str, SelectorClass] = {}
        self._guarded: dict[str, SelectorClass] = {}
        # The entry points that are not loaded yet, each with its package's name. It is None before the scan.
        self._waiting: dict[tuple[str, str], EntryPoint] | None = None

    def register(self, kind: Any) -> None:
        check_declaration(kind)
        taken = f"the selector class {kind.__name__} needs another `name`: {kind.name!r} belongs to"
        if kind.name in self._reserved:
            raise FailrankError(f"{taken} failrank")
        stand_in = guarded(kind)
        with self._lock:
            owner = self._given.get(kind.name, kind).__module__
            if owner != kind.__module__:
                raise FailrankError(f"{taken} a selector in the module {owner}")
            self._given[kind.name] = kind
            self._guarded[kind.name] = stand_in

    def selectors(self) -> dict[str, SelectorClass]:
        """Return the guarded selectors in the order of their names. The first call imports the installed ones."""
        with self._lock:
            if self._waiting is None:
                self._waiting = _scan()
            waiting = self._waiting
            keys = sorted(waiting)
        for key in keys:
            if entry := waiting.get(key):
                fault = self._load(entry)
                if fault and _is_importing(entry):  # Its module is half done, so a later call tries again.
                    continue
                if waiting.pop(key, None) and fault:
                    log_note(f"Left out the selector plug-in {entry.name} of {key[0]}: {fault}")
        with self._lock:
            return dict(sorted(self._guarded.items()))

    def _load(self, entry: EntryPoint) -> str | None:
        """Register the entry point's class, or return why that failed."""
        # Standard output is for a command's result. Threads would undo each other's redirections.
        in_main_thread = threading.current_thread() is threading.main_thread()
        try:
            with redirect_stdout(sys.stderr) if in_main_thread else nullcontext():
                kind = entry.load()
            check_declaration(kind)
            if self._given.get(kind.name) is not kind:
                self.register(kind)
        except FAULTS as error:
            if (module := _module_of(entry)) not in sys.modules:
                self._forget(module)
            return f"{entry.value}: {describe(error)}"
        return None

    def _forget(self, module: str) -> None:
        """Drop what a module's decorators registered before its import failed."""
        with self._lock:
            for name in [name for name, kind in self._given.items() if kind.__module__ == module]:
                del self._given[name], self._guarded[name]


def _scan() -> dict[tuple[str, str], EntryPoint]:
    """Return the group's entry points by package and name.

    This does not call `entry_points`, which fails whole if any one package's list is damaged.
    """
    found: dict[str, list[EntryPoint]] = {}
    for package in distributions():
        # Of two copies of a package, the first on the path is the one that is imported.
        if entries := _entries_of(package):
            found.setdefault(str(package.name), entries)
    return {(package, entry.name): entry for package, entries in found.items() for entry in entries}


def _entries_of(package: Distribution) -> list[EntryPoint]:
    try:
        if _GROUP in (package.read_text("entry_points.txt") or ""):
            return list(package.entry_points.select(group=_GROUP))
    except (OSError, TypeError, ValueError) as error:
        log_note(f"Left out the selector plug-ins of {package.name}: entry_points.txt: {describe(error)}")
    return []


def _module_of(entry: EntryPoint) -> str:
    return entry.value.partition(":")[0].strip()  # `entry.module` raises for a malformed value.


def _is_importing(entry: EntryPoint) -> bool:
    """Tell whether this thread is in the middle of importing a module of the entry point's top-level package."""
    package = _module_of(entry).partition(".")[0]
    running = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    return any(str(frame.f_globals.get("__name__")).partition(".")[0] == package for frame in running)
