"""The `mutation-score` command."""

from argparse import ArgumentParser, Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.generation.plan import ORIGINS
from failrank.models.mutation_plan import MutationPlan
from failrank.printable import printable_lines
from failrank.project import Project
from failrank.wording import mutation as words
from failrank.workflows.stress.request import MutationTest


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source", choices=ORIGINS, default=MutationTest.source, help="whose labeled images (default: %(default)s)"
    )
    parser.add_argument("--mutants", type=int, default=MutationPlan.mutants, metavar="N", help="default: %(default)s")
    share = "the share of a layer's neurons that each changes (default: %(default)s)"
    parser.add_argument("--ratio", type=float, default=MutationPlan.ratio, metavar="SHARE", help=share)
    parser.add_argument("--seed", type=int, default=MutationPlan.seed, metavar="N", help="default: %(default)s")


def mutation_score(options: Namespace) -> Result:
    given = {name: getattr(options, name) for name in ("source", "mutants", "ratio", "seed")}
    result = Project.open(options.project).mutation_score(**given)
    sentences = printable_lines([words.headline(result), *words.findings(result)])
    return Result(result, f"{sentences}\n\n{aligned(words.operator_rows(result))}")
