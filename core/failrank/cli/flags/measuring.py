"""The flags of the commands that measure accuracy, and that compare selectors."""

from argparse import ArgumentParser
from collections.abc import Sequence

from failrank.cli.flags.shared import add_seed, add_selector_options
from failrank.cli.flags.versions import add_training_options
from failrank.cli.reporting import DEFAULT_AUDIT
from failrank.evaluation.comparison import MAX_SEEDS, Protocol
from failrank.ranking.selector import Options
from failrank.workflows.compare.request import DEFAULT_BUDGET, DEFAULT_PICKS, DEFAULT_SELECTORS
from failrank.workflows.retrain.request import MAX_ROUNDS, Simulation

_TRUTH = "a file with the true classes, which stands in for a labeler (default: the one given to init)"


def audit(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    about = f"draw this many new images (default: list those that still need a label, or else draw {DEFAULT_AUDIT})"
    either.add_argument("-n", type=int, help=about)
    about = "end the open audits, keep their labels, and release their other images"
    either.add_argument("--close", action="store_true", help=about)
    about = "draw only images on which these two model versions disagree, for `failrank check`"
    parser.add_argument("--between", nargs=2, type=int, metavar=("A", "B"), help=about)
    add_seed(parser, "the draw")


def report(parser: ArgumentParser) -> None:
    about = "where to write the report, with pictures (default: PROJECT/report.html)"
    parser.add_argument("--html", "--out", metavar="FILE", help=about)


def compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_selectors(parser, DEFAULT_SELECTORS)
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--truth", metavar="FILE", help=_TRUTH)
    about = "only list the images that each would pick, which is the default without true classes"
    truth.add_argument("--no-truth", dest="truth", action="store_const", const=False, help=about)
    truth.add_argument("--audit", action="store_true", help="score the selectors on the audit's labels")
    about = f"how many labels to simulate (default: {DEFAULT_BUDGET}), or picks to list (default: {DEFAULT_PICKS})"
    add("--budget", type=int, metavar="N", help=about)
    about = "rank again after this many labels (default: %(default)s)"
    add("--batch", type=int, default=Protocol.batch, metavar="N", help=about)
    about = f"how many runs to average, where chance plays a part (default: %(default)s; at most {MAX_SEEDS})"
    add("--seeds", type=int, default=Protocol.seeds, metavar="N", help=about)
    about = "give each selector this many random labels first, outside the budget (default: %(default)s)"
    add("--start", type=int, default=Protocol.start, metavar="N", help=about)
    add("--csv", metavar="FILE", help="also write the result to this .csv file")
    add_seed(parser, "the first run", Options.seed)
    add_selector_options(parser)


def simulate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_selectors(parser, Simulation.selectors)
    add("--truth", metavar="FILE", help=_TRUTH)
    about = f"how many rounds of labeling and retraining (default: %(default)s; at most {MAX_ROUNDS})"
    add("--rounds", type=int, default=Simulation.rounds, metavar="N", help=about)
    about = "how many labels to simulate in each round (default: %(default)s)"
    add("--labels", type=int, default=Simulation.labels, metavar="N", help=about)
    about = f"how many runs for each selector (default: %(default)s; at most {MAX_SEEDS})"
    add("--seeds", type=int, default=Simulation.seeds, metavar="N", help=about)
    add_training_options(parser)
    add_selector_options(parser)


def _add_selectors(parser: ArgumentParser, default: Sequence[str]) -> None:
    about = f"the selectors to compare, or all (default: {', '.join(default)})"
    parser.add_argument("--selectors", nargs="+", metavar="NAME", help=about)
