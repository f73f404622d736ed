"""The flags of the commands that choose images to label, and that store, change and export labels."""

from argparse import SUPPRESS, ArgumentParser

from failrank.cli.flags.shared import add_annotator, add_label_table_options, add_seed, add_selector_options, add_where
from failrank.finish_records import DEFAULT_ACCURACY
from failrank.formats.labels.writing import FORMATS
from failrank.ranking.registry import PROJECT_DEFAULT, SELECTORS
from failrank.ranking.selector import Options
from failrank.records import MAX_SHEET_SIZE, SHEET_SIZE


def queue(parser: ArgumentParser) -> None:
    parser.add_argument("-n", type=int, default=20, help="how many images to list (default: %(default)s)")
    about = "how to rank them; `failrank selectors` lists the names (default: %(default)s, or teach without a model)"
    parser.add_argument("--selector", choices=SELECTORS, default=PROJECT_DEFAULT, metavar="NAME", help=about)
    add_where(parser)
    add_seed(parser, "the selectors that use chance", Options.seed)
    add_selector_options(parser)


def sheet(parser: ArgumentParser) -> None:
    about = f"the most images to list (default: %(default)s; at most {MAX_SHEET_SIZE:,})"
    parser.add_argument("-n", type=int, default=SHEET_SIZE, help=about)
    about = "list likely failures: images that look like one class, while the model predicts another"
    parser.add_argument("--hunt", action="store_true", help=about)


def finish(parser: ArgumentParser) -> None:
    about = f"the share of all labels that must be right (default: the one set before, or else {DEFAULT_ACCURACY})"
    parser.add_argument("--accuracy", type=float, metavar="SHARE", help=about)
    add_seed(parser, "the sample that checks the machine's labels")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--dry-run", action="store_true", help="only estimate how many more labels you must give")
    either.add_argument("--stop", action="store_true", help="stop asking for labels")
    either.add_argument("--discard", action="store_true", help="stop, and remove the machine's labels")


def import_labels(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a table of labels, a folder of class folders, or another tool's export")
    add("--dry-run", action="store_true", help="store nothing, and show what would change or which rows are bad")
    add("--add-classes", action="store_true", help="add the file's classes that the project does not have")
    add_annotator(parser, "the labels")
    add_label_table_options(parser)


def export_labels(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="the file or folder to write")
    add("--format", metavar="NAME", help=f"one of {', '.join(FORMATS)} (default: chosen by OUT's name)")
    about = "write only class labels, leave out the images that models are measured on, and record what was exported"
    add("--for-training", action="store_true", help=about)
    add(
        "--auto-labels", action="store_true", help="include the machine's labels from `failrank finish`, marked as such"
    )
    add_where(parser)
    add_annotator(parser, "the record of --for-training")


def team(parser: ArgumentParser) -> None:
    about = "set the share of images, from 0 to 1, that a second person labels too"
    parser.add_argument("--overlap", type=float, metavar="SHARE", help=about)


def classes(parser: ArgumentParser) -> None:
    add_annotator(parser, "the change")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", help="what to do (default: list the classes)")

    def action(name: str, summary: str) -> ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        # These may stand before the action or after it.
        subparser.add_argument("--json", action="store_true", default=SUPPRESS, help="print the result as JSON")
        about = "the labeler's name to store with the change"
        subparser.add_argument("--annotator", metavar="NAME", default=SUPPRESS, help=about)
        return subparser

    for name, summary in (("add", "add a class"), ("describe", "set a class's description or key")):
        describing = action(name, summary)
        describing.add_argument("name", metavar="CLASS", help="the class's name")
        describing.add_argument("--description", metavar="TEXT", help="what labelers see beside the name")
        describing.add_argument("--key", help='its letter or digit on the Label page, or "" for none')
    rename = action("rename", "give a class a new name")
    rename.add_argument("name", metavar="CLASS", help="the class's name")
    rename.add_argument("new", metavar="NEW", help="its new name")
    merge = action("merge", "merge classes into one")
    merge.add_argument("names", metavar="CLASS", nargs="+", help="the classes to merge")
    about = "the merged class: a new name, one of theirs, or another class"
    merge.add_argument("--into", metavar="CLASS", required=True, help=about)
    remove = action("remove", 'remove a class; its labels become "None of these classes"')
    remove.add_argument("name", metavar="CLASS", help="the class's name")
    remove.add_argument("--yes", action="store_true", help="remove it even if it has labels")
    action("undo", "undo the latest change of classes, whoever made it")
    action("log", "list the changes of classes")
