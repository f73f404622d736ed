"""The command line's grammar."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from failrank.cli import commands
from failrank.jobs.comparing import USUAL_BUDGET, USUAL_PICKS, USUAL_SELECTORS
from failrank.jobs.demo import DEFAULT_FOLDER
from failrank.ranking.registry import SELECTORS
from failrank.records import DEFAULT_ENCODER

_NAMES = ", ".join(SELECTORS)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="failrank", description="Label the images that your classifier most likely gets wrong.")
    parser.add_argument("--version", action="version", version=f"failrank {version('failrank')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    def ending(name: str, run: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        subparser = command(name, run, summary)
        subparser.add_argument("project", metavar="PROJECT", help="the project's folder")
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON value")
        return subparser

    demo = command("demo", commands.demo, "make the demo project if needed, and open it")
    _add_serving(demo, DEFAULT_FOLDER, f"the demo's folder (default: {DEFAULT_FOLDER})")
    _add_inputs(ending("init", commands.init, "make a project from images and a model, or from arrays"))
    serve = command("serve", commands.serve, "open a project in the browser")
    _add_serving(serve, None, "the project's folder; without one, make or open it in the browser")
    ending("status", commands.status, "show a project's counts and set-up")

    queue = ending("queue", commands.queue, "list the unlabeled items that most deserve a label")
    queue.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    queue.add_argument(
        "--selector", choices=SELECTORS, default="failrank", metavar="NAME", help=f"{_NAMES} (default: failrank)"
    )
    _add_options(queue)
    ending("selectors", commands.selectors, "list the selectors, and why this project cannot use some")
    _add_comparison(ending("compare", commands.compare, "compare selectors by simulated labeling, or by their picks"))

    importing = ending("import", commands.import_labels, "store the labels in a CSV file, all or nothing")
    importing.add_argument("file", metavar="FILE", help="a table with the columns item and label")
    export = ending("export", commands.export_labels, "write the labels to a file")
    export.add_argument("out", metavar="OUT", help="the file to write")
    export.add_argument("--format", metavar="NAME", help="csv (default: from the extension)")
    return parser


def _add_serving(parser: argparse.ArgumentParser, project: str | None, about_project: str) -> None:
    parser.add_argument("project", metavar="PROJECT", nargs="?", default=project, help=about_project)
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="a loopback address (default: 127.0.0.1)")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for testrank, badge and random (default: 0)")
    parser.add_argument("--k", type=int, default=100, metavar="N", help="testrank's neighbours (default: 100)")
    parser.add_argument("--passes", type=int, default=50, metavar="N", help="dropout passes (default: 50)")


def _add_comparison(parser: argparse.ArgumentParser) -> None:
    usual = ", ".join(USUAL_SELECTORS)
    parser.add_argument("--selectors", nargs="+", metavar="NAME", help=f"names, or all (default: {usual})")
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--truth", metavar="FILE", help="a CSV file of true labels (default: the project's, if any)")
    truth.add_argument("--no-truth", dest="truth", action="store_const", const=False, help="compare picks only")
    budget = f"labels to spend (default: {USUAL_BUDGET}), or picks to list (default: {USUAL_PICKS})"
    parser.add_argument("--budget", type=int, metavar="N", help=budget)
    parser.add_argument("--batch", type=int, default=10, metavar="N", help="labels between re-rankings (default: 10)")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs, where chance matters (default: 3)")
    parser.add_argument("--start", type=int, default=0, metavar="N", help="random labels given first (default: 0)")
    parser.add_argument("--csv", metavar="FILE", help="also write the figures, or the picks, to this file")
    _add_options(parser)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", metavar="SRC", help="the folder of images to label")
    predictions = parser.add_mutually_exclusive_group(required=True)
    predictions.add_argument("--model", metavar="SPEC", help="a Hugging Face name or folder, or file.py:factory")
    predictions.add_argument("--probs", metavar="FILE", help="the model's probabilities, as .npy or .npz")
    parser.add_argument("--classes", metavar="FILE", help="class names in the model's order, one a line")
    parser.add_argument("--size", type=int, metavar="PX", help="the side of the model's square input")
    parser.add_argument("--mean", nargs="+", metavar="X", help="subtracted from pixels in [0, 1]: one number or three")
    parser.add_argument("--std", nargs="+", metavar="X", help="divides the pixels after that")
    context = parser.add_mutually_exclusive_group()
    context.add_argument("--embeddings", metavar="FILE", help="context embeddings, as .npy or .npz")
    context.add_argument("--encoder", metavar="NAME", help=f"an image encoder, or none (default: {DEFAULT_ENCODER})")
    parser.add_argument("--labels", metavar="FILE", help="a CSV file of labels to start from")
    parser.add_argument("--train", metavar="SRC", help="the training set, one sub-folder for each class")
    parser.add_argument("--holdout", metavar="SRC", help="an evaluation set, one sub-folder for each class")
    parser.add_argument("--truth", metavar="FILE", help="a CSV file of true labels, kept for simulation only")
