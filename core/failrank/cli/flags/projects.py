"""The flags of the commands that make a project, serve it and keep it up to date."""

from argparse import ArgumentParser

from failrank.cli.flags.shared import add_label_table_options, add_model_options
from failrank.records import DEFAULT_ENCODER
from failrank.ui.shell.access import ALLOWED, PASSWORD
from failrank.workflows.ingest.request import DEMO_FOLDER, MAX_ENCODER_SIZE, MIN_ENCODER_SIZE

_ENCODER_SIZES = f"{MIN_ENCODER_SIZE} to {MAX_ENCODER_SIZE:,}"


def demo(parser: ArgumentParser) -> None:
    about = "the folder for the demo project (default: %(default)s)"
    parser.add_argument("project", metavar="PROJECT", nargs="?", default=DEMO_FOLDER, help=about)
    _add_server_options(parser)


def serve(parser: ArgumentParser) -> None:
    about = "the project's folder; without one, you make or open a project in the browser"
    parser.add_argument("project", metavar="PROJECT", nargs="?", help=about)
    _add_server_options(parser)


def init(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "the images to label: a folder, an archive, a table of paths, or a Parquet or NumPy file"
    add("--images", metavar="SRC", help=about)
    predictions = parser.add_mutually_exclusive_group()
    about = "your model: a Hugging Face name or folder, timm:NAME, torchvision:NAME, a model file, or file.py:factory"
    predictions.add_argument("--model", metavar="SPEC", help=about)
    about = "your model's saved predictions, in place of the model: a table, .npy or .npz"
    predictions.add_argument("--probs", metavar="FILE", help=about)
    about = "the class names, in the order of the model's outputs: one a line, or as JSON, YAML or a table"
    add("--classes", metavar="FILE", help=about)
    add("--labels", metavar="FILE", help="labels to start from, in any format that `failrank import` reads")
    _add_labeled_sets(parser)
    about = "the true classes of the images, which are used only to simulate labeling; in any label format"
    add("--truth", metavar="FILE", help=about)
    context = parser.add_mutually_exclusive_group()
    about = "your own embeddings of the images, in place of the encoder's: a table, .npy or .npz"
    context.add_argument("--embeddings", metavar="FILE", help=about)
    about = f"the Hugging Face image encoder that finds similar images, or none (default: {DEFAULT_ENCODER})"
    context.add_argument("--encoder", metavar="NAME", help=about)
    about = (
        "the encoder's input size (default: 224 on a GPU or for up to 2,000 images, "
        f"or else near the images' own size; {_ENCODER_SIZES})"
    )
    add("--encoder-size", type=int, metavar="PX", help=about)
    about = "the values of black and white in 16-bit and float images (default: chosen from the images)"
    add("--pixel-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help=about)
    about = "return as soon as the first images can be labeled, and index the rest in the background"
    add("--background", action="store_true", help=about)
    _add_ray(parser)
    add_model_options(parser)
    add_label_table_options(parser)


def index(parser: ArgumentParser) -> None:
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--background", action="store_true", help="return at once, and keep indexing in the background")
    how.add_argument("--stop", action="store_true", help="pause indexing, whichever process is doing it")
    about = "the Ray cluster to index on, or none for this machine (default: as in the last run)"
    parser.add_argument("--ray", metavar="ADDRESS", help=about)


def sync(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--images", metavar="SRC", help="where the images are now (default: where they were)")
    add("--probs", metavar="FILE", help="predictions for the new images, if the project was made from saved ones")
    add("--embeddings", metavar="FILE", help="embeddings for the new images, if the project was made from your own")
    _add_ray(parser)


def embed(parser: ArgumentParser) -> None:
    about = f"a Hugging Face image encoder (default: the project's, or else {DEFAULT_ENCODER})"
    parser.add_argument("--encoder", metavar="NAME", help=about)
    about = f"the encoder's input size (default: unchanged, or for a new encoder as in init; {_ENCODER_SIZES})"
    parser.add_argument("--encoder-size", type=int, metavar="PX", help=about)
    _add_ray(parser)


def attach(parser: ArgumentParser) -> None:
    _add_labeled_sets(parser)
    about = "another model to compare predictions with, for deepxplore and the selector disagreement"
    parser.add_argument("--model", metavar="SPEC", help=about)
    parser.add_argument("--forget-model", metavar="NAME", help="remove a model that --model attached")
    add_model_options(parser)


def _add_labeled_sets(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "the model's training set: a folder with a sub-folder for each class, an archive of that, or a table"
    add("--train", metavar="SRC", help=about)
    add("--holdout", metavar="SRC", help="labeled images that are used only to measure models, given like --train")
    about = "a table with a row for each image, whose columns you can filter and report by"
    add("--metadata", metavar="FILE", help=about)


def _add_ray(parser: ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="do the work on this Ray cluster (default: on this machine)")


def _add_server_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("server options").add_argument
    add("--port", type=int, metavar="N", help="the port to listen on (default: the first free one from 8501)")
    about = "the address to listen on; any but a loopback address needs sign-in (default: %(default)s)"
    add("--host", default="127.0.0.1", metavar="HOST", help=about)
    about = f"ask visitors for the password in this file, of 8 characters or more; or set {PASSWORD}"
    add("--password-file", metavar="FILE", help=about)
    about = f"have visitors sign in by OIDC, and admit these addresses or @domains; or set {ALLOWED}"
    add("--allow", nargs="+", metavar="EMAIL", help=about)
    add("--base-path", metavar="PATH", help="serve under this path, such as /labels, behind a proxy")
    add("--no-browser", action="store_true", help="do not open a browser")
