"""The commands that prove things: of a project's images, and of a network's file."""

import atexit
import gc
from argparse import Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.project import Project
from failrank.wording import certificates as words
from failrank.workflows.certify import files


def certify(options: Namespace) -> Result:
    given = ("n", "source", "seed", "norm", "versions", "epsilon", "timeout", "noise", "confidence")
    settings = {name: getattr(options, name) for name in (*given, "sample", "strength", "samples")}
    result = Project.open(options.project).certify(options.items, **settings)
    parts = []
    for curve in result["curves"]:
        entries = words.of_version(result, curve["version"])
        parts += [words.summary_of(result, curve["version"]), aligned(words.bracket_rows(result, entries))]
        if entries[0]["noise_level"] is not None:
            parts.append(f"* {words.not_a_proof(result, 'this much noise')}")
        if sampling := entries[0]["sampled"] and result["sampling"]:
            parts += [words.sampling_text(sampling), aligned(words.sampled_rows(sampling, entries))]
    return Result(result, "\n\n".join([*parts, words.UNITS[result["norm"]]]))


def verify(options: Namespace) -> Result:
    # Otherwise Python spends most of a second past the time limit on collecting torch's modules.
    atexit.register(gc.freeze)
    result = files.verify_since(options.started, options.network, options.property, options.timeout)
    return Result(result, words.verdict_text(result))
