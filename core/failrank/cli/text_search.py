"""The `prepare-search` and `search` commands."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.cli.tables import aligned
from failrank.printable import printable
from failrank.project import Project
from failrank.search_words import plan_text, readiness_text


def prepare_search(options: Namespace) -> Result:
    plan = Project.open(options.project).prepare_search(options.model, dry_run=options.dry_run)
    text = readiness_text(plan)
    return Result(plan, printable(f"{text} {plan_text(plan)}" if options.dry_run else text))


def search(options: Namespace) -> Result:
    hits = Project.open(options.project).search(options.text, options.n)
    return Result(hits, aligned([["Item", "Score"], *([hit["item"], f"{hit['score']:.3f}"] for hit in hits)]))
