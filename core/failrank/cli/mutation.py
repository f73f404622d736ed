"""The `mutation-score` command."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.printable import printable_lines
from failrank.project import Project
from failrank.wording import mutation as words


def mutation_score(options: Namespace) -> Result:
    given = {name: getattr(options, name) for name in ("source", "mutants", "ratio", "seed")}
    result = Project.open(options.project).mutation_score(**given)
    sentences = printable_lines([words.headline(result), *words.findings(result)])
    return Result(result, f"{sentences}\n\n{aligned(words.operator_rows(result))}")
