"""The command line's grammar."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from failrank.cli import (
    certifying,
    checking,
    classes,
    commands,
    exploring,
    finishing,
    mutation,
    notes,
    reporting,
    retraining,
    sheets,
    stress,
    tagging,
    text_search,
)
from failrank.evaluation.comparison import Protocol
from failrank.formats.labels.writing import FORMATS
from failrank.generation.plan import METHODS, ORIGINS, SOURCE_CHOICES, STACKINGS, TRANSFORMATIONS, Generation
from failrank.models.description import OUTPUTS, SCALES
from failrank.printable import printable
from failrank.ranking.registry import PROJECT_DEFAULT, SELECTORS
from failrank.ranking.selector import Options
from failrank.records import DEFAULT_ENCODER
from failrank.training.plan import MODES, Training
from failrank.ui.shell.access import PASSWORD
from failrank.workflows.certify.request import (
    DEFAULT_SAMPLES,
    DEFAULT_TIMEOUT,
    NOISES,
    NORMS,
    SAMPLE_KINDS,
    Certification,
)
from failrank.workflows.compare.checking import FAIL_IF
from failrank.workflows.compare.request import DEFAULT_BUDGET, DEFAULT_PICKS, DEFAULT_SELECTORS
from failrank.workflows.ingest.request import DEMO_FOLDER
from failrank.workflows.retrain.request import Simulation

_NAMES = ", ".join(SELECTORS)
# These can run a model or search neighbours, if only to compute a deleted cache again.
_COMPUTING = (
    *("demo", "init", "index", "serve", "status", "sync", "embed", "queue", "selectors", "compare", "audit"),
    *("estimate", "report", "retrain", "promote", "export-model", "attach", "simulate", "generate", "certify"),
    "check",
    "curve",
    "add-version",
    "finish",
    "sheet",
    "table",
    "arrays",
    "prepare-search",
    "mutation-score",
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """`--size` takes a second number only if one is left over, since PROJECT may follow it and be a number."""
        options, left_over = super().parse_known_args(args, namespace)
        words = list(args or ())
        if left_over and "--size" in words and "size" in vars(options):
            at = words.index("--size") + 1
            if len(sides := words[at : at + 2]) == 2 and all(side.isdecimal() for side in sides):
                return super().parse_known_args([*words[:at], "x".join(sides), *words[at + 2 :]], namespace)
        return options, left_over

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="failrank", description="Label the images that your classifier most likely gets wrong.")
    parser.add_argument("--version", action="version", version=f"failrank {version('failrank')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        if name in _COMPUTING:
            subparser.add_argument("--device", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps (default: auto)")
        return subparser

    def ending(name: str, run: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        subparser = command(name, run, summary)
        subparser.add_argument("project", metavar="PROJECT", help="the project's folder")
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON value")
        return subparser

    demo = command("demo", commands.demo, "make the demo project if needed, and open it")
    _add_serving(demo, DEMO_FOLDER, f"the demo's folder (default: {DEMO_FOLDER})")
    _add_inputs(ending("init", commands.init, "make a project from images or arrays, with or without a model"))
    index = ending("index", commands.index, "go on with the images that `init --background` left, or pause that")
    how = index.add_mutually_exclusive_group()
    how.add_argument("--background", action="store_true", help="return at once, and leave it running")
    how.add_argument("--stop", action="store_true", help="pause it, whichever process is indexing")
    index.add_argument("--ray", metavar="ADDRESS", help="a Ray cluster, or none (default: that of the last run)")
    serve = command("serve", commands.serve, "open a project in the browser")
    _add_serving(serve, None, "the project's folder; without one, make or open it in the browser")
    ending("status", commands.status, "show a project's counts and set-up")
    sync = ending("sync", commands.sync, "take in the images that were added, moved, changed or removed")
    sync.add_argument("--images", metavar="SRC", help="where the pool is now (default: where it was)")
    sync.add_argument("--probs", metavar="FILE", help="for the new images, if the project was made from predictions")
    sync.add_argument("--embeddings", metavar="FILE", help="likewise")
    sync.add_argument("--ray", metavar="ADDRESS", help="index on this Ray cluster")
    embed = ending("embed", commands.embed, "embed the images again, with another encoder or size; labels stay valid")
    embed.add_argument("--encoder", metavar="NAME", help=f"default: the project's, or else {DEFAULT_ENCODER}")
    embed.add_argument(
        "--encoder-size", type=int, metavar="PX", help="default: as it is, or for a new encoder as in init"
    )
    embed.add_argument("--ray", metavar="ADDRESS", help="embed on this Ray cluster")

    queue = ending("queue", commands.queue, "list the unlabeled items that most deserve a label")
    queue.add_argument("-n", type=int, default=20, help="how many (default: %(default)s)")
    queue.add_argument(
        "--selector",
        choices=SELECTORS,
        default=PROJECT_DEFAULT,
        metavar="NAME",
        help=f"{_NAMES} (default: %(default)s, or teach without a model)",
    )
    _add_options(queue)
    exploring.add_where(queue)
    ending("selectors", commands.selectors, "list the selectors, and why this project cannot use some")
    _add_comparison(ending("compare", commands.compare, "compare selectors by simulated labeling, or by their picks"))

    audit = ending("audit", reporting.audit, "list the random images to label for an accuracy figure")
    either = audit.add_mutually_exclusive_group()
    either.add_argument("--close", action="store_true", help="end every audit where its answers end")
    either.add_argument(
        "-n",
        type=int,
        help=f"draw this many anew (default: those still waiting, or else {reporting.DEFAULT_AUDIT} new ones)",
    )
    audit.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    audit.add_argument(
        "--between",
        nargs=2,
        type=int,
        metavar=("A", "B"),
        help="draw among the images on which these two versions differ, to see which is better",
    )
    _add_check(ending("check", checking.check, "say whether a version is better than another; exit code 3 if it fails"))
    ending("estimate", reporting.estimate, "give the model's accuracy on the pool, with its interval")
    ending("curve", reporting.curve, "without a model, give the audited accuracy against the number of labels")
    report = ending("report", reporting.report, "report accuracy, failure groups, slices and doubtful labels")
    report.add_argument("--html", "--out", metavar="FILE", help="where to write it (default: PROJECT/report.html)")

    retrain = ending("retrain", retraining.retrain, "train a new model version on the labels, and measure its gain")
    retrain.add_argument(
        "--control", action="store_true", help="leave out the new labels, to see what training alone does"
    )
    retrain.add_argument("--promote", action="store_true", help="rank by the new version once it is trained")
    cases = "also learn the generated cases that were accepted (default: on)"
    retrain.add_argument("--cases", action=argparse.BooleanOptionalAction, default=Training.cases, help=cases)
    _add_training(retrain)
    _add_new_version(ending("add-version", retraining.add_version, "add a model, or its predictions, as a version"))
    versions = ending("versions", retraining.versions, "list the model versions and their gains")
    versions.add_argument("--all", action="store_true", help="the hidden ones too")
    _add_version_edits(ending("version", retraining.version, "show, name, hide, delete or complete a model version"))
    promote = ending("promote", retraining.promote, "score the pool with a model version, and rank by it")
    promote.add_argument(
        "version", type=int, nargs="?", metavar="VERSION", help="0 is the original (default: the newest)"
    )
    ending("rollback", retraining.roll_back, "return to the version that was in use before the last promotion")
    weights = ending("export-model", retraining.export_model, "write a version's weights, or a whole classifier")
    weights.add_argument("out", metavar="OUT", help="a .safetensors file, or a new folder, which transformers can load")
    weights.add_argument(
        "--version",
        type=int,
        metavar="N",
        help="default: the one in use or, if that is your own model, the newest round",
    )
    attach = ending("attach", retraining.attach, "give the project a training set, a holdout, metadata or a model")
    _add_labeled_sets(attach)
    attach.add_argument("--model", metavar="SPEC", help="a further model, for deepxplore and the selector disagreement")
    _add_model_description(attach)
    attach.add_argument("--forget-model", metavar="NAME", help="drop a further model")
    _add_simulation(ending("simulate", retraining.simulate, "compare selectors by simulated rounds of retraining"))
    _add_generation(ending("generate", stress.generate, "make images that change the model's predictions"))
    _add_case_review(ending("cases", stress.cases, "list generated cases, and accept or reject them"))
    mutation.add_arguments(
        ending("mutation-score", mutation.mutation_score, "score the labels by the faults they catch")
    )
    _add_certification(ending("certify", certifying.certify, "find how far images are from another prediction"))
    verify = command("verify", certifying.verify, "decide a property of a network or a tree ensemble")
    verify.add_argument("network", metavar="NETWORK", help="an ONNX file")
    verify.add_argument("property", metavar="PROPERTY", help="a VNN-LIB file, which describes the violations")
    verify.add_argument(
        "--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="S", help="default: %(default)g seconds"
    )
    verify.add_argument("--json", action="store_true", help="print the result as one JSON value")

    team = ending("team", commands.team, "show who has labeled what, their agreement and their conflicts")
    team.add_argument("--overlap", type=float, metavar="SHARE", help="set the share, from 0 to 1, that two are given")
    sheets.add_arguments(ending("sheet", sheets.sheet, "list unlabeled items that very likely have one class"))
    finishing.add_arguments(ending("finish", finishing.finish, "label the rest by machine, at a promised accuracy"))
    exploring.add_arguments(ending("table", exploring.table, "list all that is known of each image"))
    exploring.add_array_arguments(ending("arrays", exploring.arrays, "write the probabilities or the embeddings"))
    text_search.add_preparing(ending("prepare-search", text_search.prepare_search, "turn on search by text, or go on"))
    text_search.add_searching(ending("search", text_search.search, "list the images that match a text best"))
    tagging.add_arguments(ending("tag", tagging.tag, "put a tag on images, take it off, or list the tags"))
    notes.add_arguments(ending("note", notes.note, "write an image's note, ask colleagues about it, or list the notes"))
    classes.add_arguments(ending("classes", classes.classes, "list the classes, or add, rename, merge or remove one"))
    importing = ending("import", commands.import_labels, "store the labels in a file, all or nothing")
    importing.add_argument("file", metavar="FILE", help="a table, class folders, or another tool's export")
    importing.add_argument("--annotator", metavar="NAME", help="whose labels they are (default: the login name)")
    importing.add_argument("--dry-run", action="store_true", help="store nothing; give the counts, or every bad row")
    importing.add_argument("--add-classes", action="store_true", help="add the classes that the project lacks")
    _add_table_choices(importing)
    export = ending("export", commands.export_labels, "write the labels to a file")
    export.add_argument("out", metavar="OUT", help="the file to write")
    export.add_argument("--format", metavar="NAME", help=f"{', '.join(FORMATS)} (default: from the extension)")
    training = "only classes, without the images that models are judged on; what goes out is recorded"
    export.add_argument("--for-training", action="store_true", help=training)
    export.add_argument("--auto-labels", action="store_true", help="add the machine's labels, marked as such")
    export.add_argument("--annotator", metavar="NAME", help="whom that record names (default: the login name)")
    exploring.add_where(export)
    ending("exports", commands.exports, "list what has been exported for training")
    return parser


def _add_check(check: argparse.ArgumentParser) -> None:
    check.add_argument("--version", type=int, metavar="N", help="default: the newest")
    check.add_argument("--against", type=int, metavar="N", help="default: the one in use, or else the one before it")
    check.add_argument("--fail-if", choices=FAIL_IF, default="worse", help="default: %(default)s")
    check.add_argument("--class-drop", action="store_true", help="also fail on a drop in any class, beyond noise")
    check.add_argument(
        "--keep-right",
        action="append",
        default=[],
        metavar="TAG",
        help="also fail if a labeled image with this tag is wrong; may be repeated",
    )


def _add_serving(parser: argparse.ArgumentParser, project: str | None, about_project: str) -> None:
    parser.add_argument("project", metavar="PROJECT", nargs="?", default=project, help=about_project)
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="default: 127.0.0.1; any other needs sign-in")
    parser.add_argument("--password-file", metavar="FILE", help=f"sign in with this password, or set {PASSWORD}")
    parser.add_argument("--allow", nargs="+", metavar="EMAIL", help="sign in by OIDC: these addresses, or @domain")
    parser.add_argument("--base-path", metavar="PATH", help="serve under this path, such as /labels, behind a proxy")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed",
        type=int,
        default=Options.seed,
        metavar="N",
        help="for testrank, badge and random (default: %(default)s)",
    )
    _add_selector_settings(parser)


def _add_selector_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--k", type=int, default=Options.k, metavar="N", help="testrank's neighbours (default: %(default)s)"
    )
    parser.add_argument(
        "--passes", type=int, default=Options.passes, metavar="N", help="dropout passes (default: %(default)s)"
    )


def _add_comparison(parser: argparse.ArgumentParser) -> None:
    usual = ", ".join(DEFAULT_SELECTORS)
    parser.add_argument("--selectors", nargs="+", metavar="NAME", help=f"names, or all (default: {usual})")
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--truth", metavar="FILE", help="a CSV file of true labels (default: the project's, if any)")
    truth.add_argument("--no-truth", dest="truth", action="store_const", const=False, help="compare picks only")
    truth.add_argument("--audit", action="store_true", help="score them on the project's audit")
    budget = f"labels to spend (default: {DEFAULT_BUDGET}), or picks to list (default: {DEFAULT_PICKS})"
    parser.add_argument("--budget", type=int, metavar="N", help=budget)
    parser.add_argument(
        "--batch",
        type=int,
        default=Protocol.batch,
        metavar="N",
        help="labels between re-rankings (default: %(default)s)",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        default=Protocol.seeds,
        metavar="N",
        help="runs, where chance matters (default: %(default)s)",
    )
    parser.add_argument(
        "--start",
        type=int,
        default=Protocol.start,
        metavar="N",
        help="random labels given first (default: %(default)s)",
    )
    parser.add_argument("--csv", metavar="FILE", help="also write the figures, or the picks, to this file")
    _add_options(parser)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        type=lambda mode: mode.replace("-", "_"),
        choices=MODES,
        default=Training.mode,
        help="default: %(default)s",
    )
    soft = "also learn the ranker's guesses for the unlabeled pool (default: on)"
    parser.add_argument("--soft-labels", action=argparse.BooleanOptionalAction, default=Training.soft_labels, help=soft)
    augment = "shift and mirror images, if the model's predictions withstand that (default: on)"
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=Training.augment, help=augment)
    parser.add_argument("--steps", type=int, metavar="N", help="default: by the amount of data")
    parser.add_argument("--batch", type=int, metavar="N", help="images a step (default: by their size and number)")
    parser.add_argument("--lr", dest="learning_rate", type=float, metavar="X", help="default: by the model's size")
    parser.add_argument("--seed", type=int, default=Training.seed, metavar="N", help="default: %(default)s")


def _add_simulation(parser: argparse.ArgumentParser) -> None:
    usual = ", ".join(Simulation.selectors)
    parser.add_argument("--selectors", nargs="+", metavar="NAME", help=f"names, or all (default: {usual})")
    parser.add_argument("--truth", metavar="FILE", help="a CSV file of true labels (default: the project's)")
    parser.add_argument("--rounds", type=int, default=Simulation.rounds, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--labels", type=int, default=Simulation.labels, metavar="N", help="a round (default: %(default)s)"
    )
    parser.add_argument(
        "--seeds", type=int, default=Simulation.seeds, metavar="N", help="runs for each selector (default: %(default)s)"
    )
    _add_training(parser)
    _add_selector_settings(parser)


def _add_table_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--item-column", metavar="COL", help="of a table of labels: a header, or a number from 1")
    parser.add_argument("--label-column", metavar="COL", help="likewise, the column of the labels")
    parser.add_argument("--count-from", type=int, choices=(0, 1), help="the number that labels give the first class")


def _add_labeled_sets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--train", metavar="SRC", help="the training set, one sub-folder for each class")
    parser.add_argument("--holdout", metavar="SRC", help="an evaluation set, one sub-folder for each class")
    parser.add_argument("--metadata", metavar="FILE", help="a CSV file of items, whose columns the report slices by")


def fraction(text: str) -> float:
    """Such as 0.03 or 8/255. argparse quotes this function's name."""
    top, slash, bottom = text.partition("/")
    if slash and float(bottom) == 0:
        raise ValueError
    return float(top) / (float(bottom) if slash else 1)


def _add_certification(parser: argparse.ArgumentParser) -> None:
    def version(text: str) -> int | str:
        return text if text == "all" else int(text)

    which = parser.add_mutually_exclusive_group()
    which.add_argument("--items", nargs="+", action="extend", metavar="NAME", help="the images to certify")
    which.add_argument("-n", type=int, help="or this many at random (default: 20, or 3 for a larger network)")
    parser.add_argument(
        "--source", choices=ORIGINS, default=Certification.source, help="where to take them (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=Certification.seed, metavar="N", help="default: %(default)s")
    parser.add_argument("--norm", choices=NORMS, default=Certification.norm, help="default: %(default)s")
    parser.add_argument("--versions", nargs="+", type=version, metavar="N|all", help="default: the one in use")
    parser.add_argument(
        "--epsilon", type=fraction, metavar="X", help="also decide each image at this size, as in 2/255"
    )
    timeout = "seconds for that, an image (default: %(default)g)"
    parser.add_argument("--timeout", type=float, default=Certification.timeout, metavar="S", help=timeout)
    parser.add_argument("--noise", choices=NOISES, help="also find how much random noise a prediction withstands")
    confidence = "with this probability; also a statistical bound's confidence (default: %(default)s)"
    parser.add_argument("--confidence", type=float, default=Certification.confidence, metavar="P", help=confidence)
    sample = "also give a statistical bound under these random changes (default: gaussian, where there is no proof)"
    parser.add_argument("--sample", choices=SAMPLE_KINDS, help=sample)
    strength = "the noise's size (default: 8/255), or the transformations' severity from 1 to 5 (default: 2)"
    parser.add_argument("--strength", type=fraction, metavar="X", help=strength)
    parser.add_argument("--samples", type=int, metavar="N", help=f"for each image (default: {DEFAULT_SAMPLES})")


def _add_generation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", choices=METHODS, default=Generation.method, help="default: %(default)s")
    parser.add_argument("--seeds", type=int, metavar="N", help="source images (default: 100, or 16 above 64 px)")
    source = "auto takes images whose cases can be trained on first (default: auto, or pool with --seeds)"
    parser.add_argument("--source", choices=SOURCE_CHOICES, default=Generation.source, help=source)
    seed = "repeats a run (default: each run brings new cases)"
    parser.add_argument("--seed", type=int, default=Generation.seed, metavar="N", help=seed)
    names = f"for deeptest and, but for the last two, deephunter: {', '.join(TRANSFORMATIONS)} (default: all)"
    parser.add_argument("--transformations", nargs="+", default=TRANSFORMATIONS, metavar="NAME", help=names)
    calls = "of the model for each source, in deeptest's search or deephunter's (default: %(default)s)"
    parser.add_argument("--calls", type=int, default=Generation.calls, metavar="N", help=calls)
    keep = "deeptest's or deephunter's failures to save for each source (default: %(default)s)"
    parser.add_argument("--keep", type=int, default=Generation.keep, metavar="N", help=keep)
    stacking = "deeptest stacks three at random, or is guided by coverage as in its paper (default: %(default)s)"
    parser.add_argument("--stacking", choices=STACKINGS, default=Generation.stacking, help=stacking)
    epsilon = "the most that fgsm, bim and pgd change a pixel in [0, 1] (default: 16/255)"
    parser.add_argument("--epsilon", type=fraction, default=Generation.epsilon, metavar="X", help=epsilon)
    against = "deepxplore's other models, by version or name (default: all)"
    parser.add_argument("--against", nargs="+", action="extend", default=[], metavar="MODEL", help=against)


def _add_case_review(parser: argparse.ArgumentParser) -> None:
    def case(text: str) -> int | str:
        return text if text == "all" else int(text)

    parser.add_argument("--run", dest="number", type=int, metavar="N", help="default: every run")
    for name in ("accept", "reject"):
        about = f"{name} these cases, or all that are pending"
        parser.add_argument(
            f"--{name}", nargs="+", type=case, action="extend", default=[], metavar="ID|all", help=about
        )
    parser.add_argument("--delete", action="store_true", help="delete the run and its files")


def _add_model_description(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="weights to load into the model")
    parser.add_argument("--size", metavar="PX|H W", help="the model's input: one side, or height and width (or HxW)")
    crop = parser.add_mutually_exclusive_group()
    about = "crop the centre, keeping this share of the side (default: 1; 0.875 is 224 of 256)"
    crop.add_argument("--crop", nargs="?", type=float, const=1.0, metavar="SHARE", help=about)
    crop.add_argument("--no-crop", dest="crop", action="store_const", const=False, help="resize the whole image")
    parser.add_argument("--bgr", action=argparse.BooleanOptionalAction, help="the model takes blue, green, red")
    parser.add_argument("--scale", type=int, choices=SCALES, help="pixels run from 0 to this, before --mean and --std")
    parser.add_argument("--mean", nargs="+", metavar="X", help="subtracted from the pixels: one number or three")
    parser.add_argument("--std", nargs="+", metavar="X", help="divides the pixels after that")
    parser.add_argument("--outputs", choices=OUTPUTS, help="what the model gives (default: found by trying it)")


def _add_new_version(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", metavar="SPEC", help="any model that init takes")
    source.add_argument("--probs", metavar="FILE", help="its saved predictions: a table, .npy or .npz")
    parser.add_argument("--name", metavar="TEXT", help="default: that of the model or the file")
    learned = "the images that it learned, which its figures leave out (default: those exported for training)"
    parser.add_argument("--trained-on", default="exported", metavar="exported|none|labeled|FILE", help=learned)
    parser.add_argument("--classes", metavar="FILE", help="the names of its outputs, in its own order")
    parser.add_argument("--add-classes", action="store_true", help="add those of its classes that the project lacks")
    parser.add_argument("--promote", action="store_true", help="rank by it at once")
    _add_model_description(parser)


def _add_version_edits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("version", type=int, metavar="VERSION", help="its number")
    parser.add_argument("--name", metavar="TEXT", help="rename it")
    parser.add_argument("--probs", metavar="FILE", help="saved predictions for the images that it lacks")
    fate = parser.add_mutually_exclusive_group()
    fate.add_argument("--hide", dest="hidden", action="store_const", const=True, help="leave it out of lists and votes")
    fate.add_argument("--show", dest="hidden", action="store_const", const=False, help="undo --hide")
    fate.add_argument("--delete", action="store_true", help="delete it with its files; labels stay")


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", metavar="SRC", help="a folder, archive, manifest, or Parquet or NumPy file of images"
    )
    predictions = parser.add_mutually_exclusive_group()
    predictions.add_argument(
        "--model",
        metavar="SPEC",
        help="a Hugging Face name or folder, timm:NAME, torchvision:NAME, a model file, or file.py:factory",
    )
    predictions.add_argument("--probs", metavar="FILE", help="the model's saved predictions: a table, .npy or .npz")
    parser.add_argument("--classes", metavar="FILE", help="class names: one a line, numbered, JSON, YAML or a table")
    _add_model_description(parser)
    context = parser.add_mutually_exclusive_group()
    context.add_argument("--embeddings", metavar="FILE", help="context embeddings: a table, .npy or .npz")
    context.add_argument("--encoder", metavar="NAME", help=f"an image encoder, or none (default: {DEFAULT_ENCODER})")
    side = "the encoder's input (default: 224 on a GPU or for up to 2,000 images, or else near the images' own size)"
    parser.add_argument("--encoder-size", type=int, metavar="PX", help=side)
    parser.add_argument("--labels", metavar="FILE", help="a CSV file of labels to start from")
    _add_labeled_sets(parser)
    parser.add_argument("--truth", metavar="FILE", help="a CSV file of true labels, kept for simulation only")
    _add_table_choices(parser)
    deep = "the values for black and white in 16-bit and float images (default: chosen from the pool)"
    parser.add_argument("--pixel-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help=deep)
    background = "return once a first part can be labeled, and index the rest in the background"
    parser.add_argument("--background", action="store_true", help=background)
    parser.add_argument("--ray", metavar="ADDRESS", help="index on this Ray cluster")
