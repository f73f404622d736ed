"""The commands that prove things: of a project's images, and of a network's file."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.project import Project
from failrank.wording import certificates as words
from failrank.workflows.certify import files


def certify(options: Namespace) -> Result:
    given = ("n", "source", "seed", "norm", "versions", "epsilon", "timeout", "noise", "confidence")
    result = Project.open(options.project).certify(options.items, **{name: getattr(options, name) for name in given})
    parts = []
    for curve in result["curves"]:
        parts.append(words.summary_of(result, curve["version"]))
        parts.append(aligned(words.bracket_rows(result, words.of_version(result, curve["version"]))))
    if result["noise"]:
        parts.append(f"* {words.not_a_proof(result, 'this much noise')}")
    return Result(result, "\n\n".join(parts))


def verify(options: Namespace) -> Result:
    result = files.verify(options.network, options.property, timeout=options.timeout)
    return Result(result, words.verdict_text(result))
