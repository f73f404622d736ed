"""The flags that several subjects share. A titled group stands once in the command reference."""

from argparse import ArgumentParser, BooleanOptionalAction

from failrank.models.description import MIN_CROP, OUTPUTS, SCALES
from failrank.ranking.selector import MAX_LINKS, MAX_PASSES, Options
from failrank.records import MAX_INPUT_SIDE


def add_seed(parser: ArgumentParser, purpose: str, default: int = 0) -> None:
    about = f"the random seed of {purpose} (default: %(default)s)"
    parser.add_argument("--seed", type=int, default=default, metavar="N", help=about)


def add_annotator(parser: ArgumentParser, what: str) -> None:
    about = f"the labeler's name to store with {what} (default: your login name)"
    parser.add_argument("--annotator", metavar="NAME", help=about)


def add_where(parser: ArgumentParser) -> None:
    about = "keep only the images with this value, or range LOW..HIGH, in a column of `failrank table`; may be repeated"
    parser.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE", help=about)


def add_selector_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("selector options").add_argument
    about = f"how many neighbours testrank links each image to (default: %(default)s; at most {MAX_LINKS})"
    add("--k", type=int, default=Options.k, metavar="N", help=about)
    about = f"how many times the dropout selectors run the model (default: %(default)s; 2 to {MAX_PASSES:,})"
    add("--passes", type=int, default=Options.passes, metavar="N", help=about)


def add_label_table_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("label table options").add_argument
    about = "the column of image names, by its header or its number from 1 (default: detected)"
    add("--item-column", metavar="COL", help=about)
    about = "the column of labels, by its header or its number from 1 (default: detected)"
    add("--label-column", metavar="COL", help=about)
    about = "the number of the first class, if the file gives classes by number (default: 0, or as in the class list)"
    add("--count-from", type=int, choices=(0, 1), help=about)


def add_model_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model options", "Without these, a model keeps its own preprocessing.")
    add = group.add_argument
    add("--weights", metavar="FILE", help="a safetensors file or a torch checkpoint to load into the model")
    about = f"the model's input size: one side, or height and width as H W or HxW (at most {MAX_INPUT_SIDE:,})"
    add("--size", metavar="PX", help=about)
    crop = group.add_mutually_exclusive_group()
    about = f"crop the centre, and keep this share of its side (default: 1; at least {MIN_CROP}; 0.875 is 224 of 256)"
    crop.add_argument("--crop", nargs="?", type=float, const=1.0, metavar="SHARE", help=about)
    about = "resize the whole image, even if the model's own preprocessing crops"
    crop.add_argument("--no-crop", dest="crop", action="store_const", const=False, help=about)
    add("--bgr", action=BooleanOptionalAction, help="whether the model takes its channels as blue, green, red")
    add("--scale", type=int, choices=SCALES, help="the value of a white pixel, before --mean and --std")
    add("--mean", nargs="+", metavar="X", help="subtract this from the pixels: one number, or three")
    add("--std", nargs="+", metavar="X", help="then divide the pixels by this: one number, or three")
    add("--outputs", choices=OUTPUTS, help="what the model returns (default: detected by running it)")
