"""The commands that generate cases and review them."""

import shlex
from argparse import Namespace

from failrank.case_words import Bar, left_out_lines, tally
from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.errors import FailrankError
from failrank.printable import printable_lines
from failrank.project import Project
from failrank.wording import cases as words
from failrank.wording.common import counted
from failrank.wording.coverage import coverage_rows

_LISTED = 40


def generate(options: Namespace) -> Result:
    project = Project.open(options.project)
    quoted = shlex.quote(options.project)
    given = ("seeds", "source", "seed", "transformations", "calls", "keep", "epsilon", "against", "stacking")
    run = project.generate(options.method, **{name: getattr(options, name) for name in given})
    parts = [printable_lines([words.outcome_of(run), *words.findings(run)]), aligned(words.figure_rows(run))]
    if coverage := coverage_rows(run):
        parts.append(aligned(coverage))
    if run["failures"]:
        parts.append(f"Review them on the Stress page, or with: failrank cases {quoted} --run {run['run']}")
    return Result(run, "\n\n".join(parts))


def cases(options: Namespace) -> Result:
    project = Project.open(options.project)
    quoted = shlex.quote(options.project)
    if options.delete:
        if options.number is None or options.accept or options.reject:
            raise FailrankError("--delete takes --run N and nothing else")
        project.delete_run(options.number)
        return Result({"deleted": options.number}, f"Deleted run {options.number} and its cases.")
    listed = project.cases(options.number)
    if options.accept or options.reject:
        pending = [case["id"] for case in listed if case["decision"] == "pending"]
        decisions = dict.fromkeys(pending if "all" in options.accept + options.reject else [], "all" in options.accept)
        if both := set(options.accept) & set(options.reject):
            raise FailrankError(f"{both.pop()}: cannot be both accepted and rejected")
        decisions |= {each: each in options.accept for each in options.accept + options.reject if each != "all"}
        if options.number is not None and (strays := decisions.keys() - {case["id"] for case in listed}):
            raise FailrankError(f"run {options.number} has no case {min(strays)}", path=project.path)
        project.review_cases(decisions)
        listed = project.cases(options.number)
    if not (runs := project.runs()):
        return Result(listed, f"No cases yet. Make some with: failrank generate {quoted} --method deeptest")
    ready = sum(case["decision"] == "accepted" and not case["barred"] for case in listed)
    left_out = tally(Bar(case["barred"]) for case in listed if case["barred"] and case["decision"] == "accepted")
    steps = [
        f"{counted(ready, 'accepted case')} can join the next round. Decide with --accept and --reject, by id or all.",
        *left_out_lines(left_out),
    ]
    if options.number is None:
        return Result(listed, "\n".join([aligned(words.run_rows(runs)), "", "--run N lists a run's cases.", *steps]))
    lines = [words.case_line(case) for case in listed[:_LISTED]]
    more = [f"And {len(listed) - _LISTED:,} more; --json lists them all."] * (len(listed) > _LISTED)
    return Result(listed, printable_lines([*lines, *more, "", *steps]))
