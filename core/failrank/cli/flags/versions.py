"""The flags of the commands that train, add, check and manage model versions."""

from argparse import ArgumentParser, BooleanOptionalAction

from failrank.cli.flags.shared import add_model_options
from failrank.training.plan import MAX_BATCH, MAX_STEPS, MODES, Training
from failrank.workflows.compare.checking import FAIL_IF


def retrain(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--promote", action="store_true", help="use the new version as soon as it is trained")
    add("--control", action="store_true", help="train without the new labels, to see what training alone gains")
    about = "whether to train on the accepted cases from `failrank generate` too (default: yes)"
    add("--cases", action=BooleanOptionalAction, default=Training.cases, help=about)
    add_training_options(parser)


def add_training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("training options").add_argument
    about = "train all layers further, train them anew, or train only the last (default: %(default)s)"
    add("--mode", type=lambda mode: mode.replace("-", "_"), choices=MODES, default=Training.mode, help=about)
    about = "whether to train on failrank's guesses for the unlabeled images too (default: yes)"
    add("--soft-labels", action=BooleanOptionalAction, default=Training.soft_labels, help=about)
    about = "whether to shift and mirror the images, if that hardly changes the model's predictions (default: yes)"
    add("--augment", action=BooleanOptionalAction, default=Training.augment, help=about)
    about = f"the number of training steps (default: chosen from the amount of data; at most {MAX_STEPS:,})"
    add("--steps", type=int, metavar="N", help=about)
    about = f"the batch size (default: chosen from the images' size and number; 2 to {MAX_BATCH:,})"
    add("--batch", type=int, metavar="N", help=about)
    about = "the learning rate (default: chosen from the model's size; at most 1)"
    add("--lr", dest="learning_rate", type=float, metavar="X", help=about)
    add("--seed", type=int, default=Training.seed, metavar="N", help="the random seed (default: %(default)s)")


def add_version(parser: ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", metavar="SPEC", help="the model, in any form that init takes; give this or --probs")
    source.add_argument("--probs", metavar="FILE", help="the model's saved predictions: a table, .npy or .npz")
    add("--name", metavar="TEXT", help="a name for the version (default: that of the model or the file)")
    about = (
        "the project's images that it was trained on, which are left out when it is measured: exported (by "
        "`export --for-training`), labeled, none, or a file of names (default: %(default)s)"
    )
    add("--trained-on", default="exported", metavar="WHICH", help=about)
    about = "its class names, in the order of its outputs (default: its own, or else the project's)"
    add("--classes", metavar="FILE", help=about)
    add("--add-classes", action="store_true", help="add its classes that the project does not have")
    add("--promote", action="store_true", help="use the new version at once")
    add_model_options(parser)


def check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--version", type=int, metavar="N", help="the version to check (default: the newest)")
    about = "the version to compare it with (default: the one in use or, if that is --version, the one used before)"
    add("--against", type=int, metavar="N", help=about)
    about = "fail if it is shown to be worse, or unless it is shown to be better (default: %(default)s)"
    add("--fail-if", choices=FAIL_IF, default="worse", help=about)
    add("--class-drop", action="store_true", help="also fail if it is shown to be worse on any one class")
    about = "also fail if it gets a labeled image with this tag wrong; may be repeated"
    add("--keep-right", action="append", default=[], metavar="TAG", help=about)


def versions(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="include the hidden versions and, with --json, version 0")


def version(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("version", type=int, metavar="VERSION", help="the version's number")
    add("--name", metavar="TEXT", help="give it this name")
    add("--probs", metavar="FILE", help="add saved predictions for the images that it has none for")
    fate = parser.add_mutually_exclusive_group()
    about = "leave it out of lists, and out of the selector disagreement and deepxplore"
    fate.add_argument("--hide", dest="hidden", action="store_const", const=True, help=about)
    fate.add_argument("--show", dest="hidden", action="store_const", const=False, help="undo --hide")
    fate.add_argument("--delete", action="store_true", help="delete it and its files; labels are kept")


def promote(parser: ArgumentParser) -> None:
    about = "the version's number; 0 is the original model (default: the newest, control rounds aside)"
    parser.add_argument("version", type=int, nargs="?", metavar="VERSION", help=about)


def export_model(parser: ArgumentParser) -> None:
    about = "a .safetensors file for the weights, or a new folder for a classifier that transformers can load"
    parser.add_argument("out", metavar="OUT", help=about)
    about = "the version to write (default: the one in use or, if that is your original model, the newest retrained)"
    parser.add_argument("--version", type=int, metavar="N", help=about)
