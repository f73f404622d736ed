"""Generated cases: their runs, their image files and what a reviewer said of each. They are never items of the pool."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, replace
from itertools import islice
from pathlib import Path

from failrank.errors import FailrankError
from failrank.files import content_digest
from failrank.results import CaseParameters, Decision, Origin, Run, RunRecord
from failrank.store.class_list import ClassList
from failrank.store.database import Database, get_setting, put_setting

_COLUMNS = "origin, source, row, digest, label, before, after, seed, file, source_file, parameters"
# In a run's folder: the origin and name of each source, also of those that gave no case.
_SOURCES = "sources.json"
# Settings that outlast deleted runs: by method the seed that follows theirs, and the marks of their rejected cases.
_NEXT_SEEDS = "next_case_seeds"
_REJECTED = "rejected_cases"


@dataclass(frozen=True)
class Case:
    origin: Origin
    source: str  # its name there, at the time
    row: int | None  # in the pool, where names can change
    digest: str
    label: int | None  # outside the pool, the class of the source's folder. This and the next two are ids.
    before: int  # the prediction for the source
    after: int
    seed: int
    file: str  # in the run's folder
    source_file: str  # the source as the model got it
    parameters: CaseParameters
    id: int = 0
    run: int = 0
    decision: Decision = "pending"

    @property
    def name(self) -> str:
        """Its file, under the folder of all runs."""
        return f"{self.run}/{self.file}"

    def marks(self, folder: Path, alike: bool) -> set[str]:
        """A case that shares one of these repeats this one, whose file is in `folder`.

        With `alike`, so do the same transformations of the same source, however their random parts fall.
        """
        marks = set(filter(None, [content_digest(folder / self.file)]))
        if alike and isinstance(steps := self.parameters.get("steps"), list):
            marks.add(" ".join([self.digest, *sorted(f"{step['name']} {step['severity']}" for step in steps)]))
        return marks


class Cases:
    def __init__(self, path: Path, database: Database, classes: ClassList) -> None:
        self.path = path
        self._classes = classes
        self._database = database

    def add_run(
        self, draft: Path, record: RunRecord, cases: Sequence[Case], sources: Sequence[tuple[Origin, str]]
    ) -> int:
        """`draft` holds the files. The run appears whole or not at all, and its number is never used again."""
        (draft / _SOURCES).write_text(json.dumps(sources), encoding="utf-8")
        with self._database.writing() as connection:
            number = connection.execute("INSERT INTO case_runs (record) VALUES (?)", [json.dumps(record)]).lastrowid
            assert number is not None
            connection.executemany(
                f"INSERT INTO cases (run, {_COLUMNS}) VALUES ({', '.join('?' * 12)})",
                [(number, *astuple(case)[:10], json.dumps(case.parameters)) for case in cases],
            )
            shutil.rmtree(self.path / str(number), ignore_errors=True)  # Left by a crash before the commit.
            draft.rename(self.path / str(number))
        return number

    def runs(self) -> list[Run]:
        """Oldest first, each with the cases that are failures in the present classes counted by decision."""
        with self._database.reading() as connection:
            stored = connection.execute("SELECT id, record FROM case_runs ORDER BY id").fetchall()
            query = "SELECT run, decision, before, after, count(*) FROM cases GROUP BY 1, 2, 3, 4 ORDER BY after"
            tallies = connection.execute(query).fetchall()
        counts = Counter[tuple[int, str]]()
        predicted = defaultdict[int, Counter[str]](Counter)
        for run, decision, before, after, count in tallies:
            if self._is_failure(before, after):
                counts[run, decision] += count
                predicted[run][self._classes.names[self._classes.code_of(after)]] += count
        runs: list[Run] = []
        for run, text in stored:
            record: RunRecord = json.loads(text)
            record["spread"]["predicted"] = dict(predicted[run].most_common())
            runs.append(
                {
                    "run": run,
                    **record,
                    "pending": counts[run, "pending"],
                    "accepted": counts[run, "accepted"],
                    "rejected": counts[run, "rejected"],
                }
            )
        return runs

    def run(self, number: object) -> Run:
        runs = self.runs()
        if found := next((run for run in runs if run["run"] == number), None):
            return found
        known = f"it has {', '.join(str(run['run']) for run in runs)}" if runs else "make one with `failrank generate`"
        raise FailrankError(f"has no run {number!r}; {known}", path=self._database.path.parent)

    def select(
        self, run: int | None = None, decision: Decision | None = None, start: int = 0, count: int = -1
    ) -> list[Case]:
        """Only those that are failures in the present classes."""
        query = f"""SELECT {_COLUMNS}, id, run, decision FROM cases
            WHERE coalesce(run = ?, 1) AND coalesce(decision = ?, 1) ORDER BY id"""
        with self._database.reading() as connection, closing(connection.execute(query, [run, decision])) as found:
            failures = (row for row in found if self._is_failure(*row[5:7]))
            rows = list(islice(failures, start, None if count < 0 else start + count))
        return [replace(Case(*row), parameters=json.loads(row[10])) for row in rows]

    def uses(self, method: str, version: int) -> Counter[tuple[str, str]]:
        """By origin and name, how often the method has started from each image for this version."""
        uses = Counter[tuple[str, str]]()
        for run in self.runs():
            if (run["method"], run["version"]) == (method, version):
                with suppress(FileNotFoundError, ValueError):  # Earlier releases kept no such file.
                    uses.update(map(tuple, json.loads((self.path / str(run["run"]) / _SOURCES).read_bytes())))
        return uses

    def next_seed(self, method: str) -> int:
        """It is higher than any that the method has run with."""
        with self._database.reading() as connection:
            stored: int = (get_setting(connection, _NEXT_SEEDS) or {}).get(method, 0)
        return max([stored, *(run["settings"]["seed"] + 1 for run in self.runs() if run["method"] == method)])

    def marks(self, sources: Collection[str], only_rejected: bool) -> set[str]:
        """These are the marks of the cases whose sources have these digests, and of deleted runs' rejected ones."""
        with self._database.reading() as connection:
            marks = set(get_setting(connection, _REJECTED) or ())
        cases = (case for case in self.select(None, "rejected" if only_rejected else None) if case.digest in sources)
        return marks.union(*(case.marks(self.path / str(case.run), case.decision == "rejected") for case in cases))

    def _is_failure(self, before: int, after: int) -> bool:
        """It is not while its two classes are merged, or one of them is removed."""
        codes = {self._classes.code_of(before), self._classes.code_of(after)}
        return len(codes) == 2 and min(codes) >= 0

    def decide(self, decisions: dict[int, Decision], annotator: str) -> None:
        """All or nothing."""
        with self._database.writing() as connection:
            for number, decision in decisions.items():
                change = "UPDATE cases SET decision = ?, decided_by = ? WHERE id = ?"
                if not 0 < number < 2**63 or connection.execute(change, [decision, annotator, number]).rowcount == 0:
                    raise FailrankError(f"has no case {number}", path=self._database.path.parent)

    def delete_run(self, number: object) -> None:
        run = self.run(number)
        number = run["run"]
        files = self.path / str(number)
        marks = {mark for case in self.select(number, "rejected") for mark in case.marks(files, alike=True)}
        seed = {run["method"]: self.next_seed(run["method"])}
        with self._database.writing() as connection:
            put_setting(connection, _NEXT_SEEDS, (get_setting(connection, _NEXT_SEEDS) or {}) | seed)
            put_setting(connection, _REJECTED, sorted(marks.union(get_setting(connection, _REJECTED) or ())))
            connection.execute("DELETE FROM cases WHERE run = ?", [number])
            connection.execute("DELETE FROM case_runs WHERE id = ?", [number])
        shutil.rmtree(files, ignore_errors=True)
