"""The flags of the commands that list, search, tag and annotate the pool."""

from argparse import ArgumentParser

from failrank.cli.flags.shared import add_annotator, add_where
from failrank.models.text_image_files import DEFAULT_TEXT_MODEL
from failrank.records import MAX_NOTE_LENGTH, MAX_TAG_LENGTH


def table(parser: ArgumentParser) -> None:
    parser.add_argument("--csv", metavar="FILE", help="write all rows to this .csv file (default: print the first 20)")
    add_where(parser)


def arrays(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--probs", metavar="FILE", help="write the model's probabilities to this new .npy file")
    add("--embeddings", metavar="FILE", help="write the embeddings to this new .npy file")
    add("--version", type=int, metavar="N", help="the model version for --probs (default: the one in use)")


def prepare_search(parser: ArgumentParser) -> None:
    about = f"a SigLIP or CLIP model, by Hugging Face name or folder (default: the one in use, or {DEFAULT_TEXT_MODEL})"
    parser.add_argument("--model", metavar="NAME", help=about)
    about = "only say what it would download, and how long it would take"
    parser.add_argument("--dry-run", action="store_true", help=about)


def search(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help='a few words, such as "held in a hand"')
    parser.add_argument("-n", type=int, default=20, help="how many images to list (default: %(default)s)")


def tag(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = f"the tag, of at most {MAX_TAG_LENGTH} characters; without one, all tags are listed"
    add("tag", metavar="TAG", nargs="?", help=about)
    add("items", metavar="ITEM", nargs="*", help="the images' names; without any, the tag's images are listed")
    add("--file", metavar="FILE", help="read more names from this file: one a line, or a column of a table")
    add("--remove", action="store_true", help="take the tag off these images")
    add("--delete", action="store_true", help="take the tag off all images")
    add_annotator(parser, "the tags")


def note(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("item", metavar="ITEM", nargs="?", help="the image's name; without one, all notes and questions are listed")
    about = f'the new note, of at most {MAX_NOTE_LENGTH:,} characters, or "" to remove it'
    add("text", metavar="TEXT", nargs="?", help=about)
    question = parser.add_mutually_exclusive_group()
    about = "ask your colleagues, by putting the image first in their queues"
    question.add_argument("--ask", action="store_const", const=True, help=about)
    question.add_argument("--dismiss", dest="ask", action="store_const", const=False, help="close the question")
    add_annotator(parser, "the note")
