"""The flags of the commands that stress a model, and that prove it robust."""

from argparse import ArgumentParser

from failrank.cli.flags.shared import add_seed
from failrank.generation.plan import (
    MAX_CALLS,
    MAX_KEPT,
    MAX_SOURCES,
    METHODS,
    ORIGINS,
    SOURCE_CHOICES,
    STACKINGS,
    TRANSFORMATIONS,
    Generation,
)
from failrank.models.mutation_plan import MAX_MUTANTS, MutationPlan
from failrank.workflows.certify.request import (
    DEFAULT_SAMPLES,
    DEFAULT_TIMEOUT,
    MAX_IMAGES,
    MAX_SAMPLES,
    NOISES,
    NORMS,
    SAMPLE_KINDS,
    Certification,
)
from failrank.workflows.stress.request import MutationTest


def fraction(text: str) -> float:
    """Read a number such as 0.03 or 8/255. argparse quotes this function's name."""
    top, slash, bottom = text.partition("/")
    if slash and float(bottom) == 0:
        raise ValueError
    return float(top) / (float(bottom) if slash else 1)


def generate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "how to change the images; from fgsm on, these are adversarial attacks (default: %(default)s)"
    add("--method", choices=METHODS, default=Generation.method, help=about)
    about = f"how many images to start from (default: 100, or 16 for inputs over 64 px; at most {MAX_SOURCES:,})"
    add("--seeds", type=int, metavar="N", help=about)
    about = "where to take them; auto prefers those that can be trained on (default: auto, or pool with --seeds)"
    add("--source", choices=SOURCE_CHOICES, default=Generation.source, help=about)
    about = "a random seed, to repeat a run (default: each run makes new cases)"
    add("--seed", type=int, default=Generation.seed, metavar="N", help=about)
    about = (
        f"the transformations for deeptest and deephunter: {', '.join(TRANSFORMATIONS)} "
        "(default: all; deephunter has no fog or rain)"
    )
    add("--transformations", nargs="+", default=TRANSFORMATIONS, metavar="NAME", help=about)
    about = f"model calls per image in deeptest's or deephunter's search (default: %(default)s; at most {MAX_CALLS:,})"
    add("--calls", type=int, default=Generation.calls, metavar="N", help=about)
    about = f"how many cases deeptest or deephunter may save per image (default: %(default)s; at most {MAX_KEPT})"
    add("--keep", type=int, default=Generation.keep, metavar="N", help=about)
    about = "how deeptest combines transformations: three at random, or by neuron coverage (default: %(default)s)"
    add("--stacking", choices=STACKINGS, default=Generation.stacking, help=about)
    about = "the most that fgsm, bim and pgd may change a pixel in [0, 1] (default: 16/255; 1/255 to 1)"
    add("--epsilon", type=fraction, default=Generation.epsilon, metavar="X", help=about)
    about = "the other models for deepxplore, by version or name (default: all)"
    add("--against", nargs="+", action="extend", default=[], metavar="MODEL", help=about)


def cases(parser: ArgumentParser) -> None:
    def case(text: str) -> int | str:
        return text if text == "all" else int(text)

    add = parser.add_argument
    add("--run", dest="number", type=int, metavar="N", help="take only this run of `failrank generate` (default: all)")
    for name, effect in (("accept", "accept these cases for retraining"), ("reject", "reject these cases")):
        about = f"{effect}, or all for every undecided one"
        add(f"--{name}", nargs="+", type=case, action="extend", default=[], metavar="ID", help=about)
    add("--delete", action="store_true", help="delete the run that --run names, with its files")


def mutation_score(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "which labeled images to score (default: %(default)s)"
    add("--source", choices=ORIGINS, default=MutationTest.source, help=about)
    about = f"how many faulty copies of the model to make (default: %(default)s; at most {MAX_MUTANTS:,})"
    add("--mutants", type=int, default=MutationPlan.mutants, metavar="N", help=about)
    about = "the share of one layer's neurons that each copy changes (default: %(default)s; at most 1)"
    add("--ratio", type=float, default=MutationPlan.ratio, metavar="SHARE", help=about)
    add_seed(parser, "the faults", MutationPlan.seed)


def certify(parser: ArgumentParser) -> None:
    def version(text: str) -> int | str:
        return text if text == "all" else int(text)

    add = parser.add_argument
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--items", nargs="+", action="extend", metavar="NAME", help="the images to certify, by name")
    about = f"certify this many random images (default: 20, or 3 for a larger network; at most {MAX_IMAGES:,})"
    which.add_argument("-n", type=int, help=about)
    add("--source", choices=ORIGINS, default=Certification.source, help="where to take them (default: %(default)s)")
    add_seed(parser, "the choice of images", Certification.seed)
    about = "how to measure a change: by its largest pixel change, or by its Euclidean length (default: %(default)s)"
    add("--norm", choices=NORMS, default=Certification.norm, help=about)
    add("--versions", nargs="+", type=version, metavar="N", help="the model versions, or all (default: the one in use)")
    about = "also decide whether any change of up to this size, such as 2/255, alters the prediction"
    add("--epsilon", type=fraction, metavar="X", help=about)
    about = "the seconds that --epsilon may take for each image (default: %(default)g)"
    add("--timeout", type=float, default=Certification.timeout, metavar="S", help=about)
    add("--noise", choices=NOISES, help="also find how much random noise of this kind each prediction withstands")
    about = "the confidence for --noise and --sample (default: %(default)s; from 0.5 to below 1)"
    add("--confidence", type=float, default=Certification.confidence, metavar="P", help=about)
    about = (
        "also estimate how often random changes of this kind alter the prediction "
        "(default: only where there is no proof, with the kind of --noise or else gaussian)"
    )
    add("--sample", choices=SAMPLE_KINDS, help=about)
    about = "the size of that noise (default: 8/255), or the transformations' severity from 1 to 5 (default: 2)"
    add("--strength", type=fraction, metavar="X", help=about)
    about = f"how many random changes to try on each image (default: {DEFAULT_SAMPLES}; at most {MAX_SAMPLES:,})"
    add("--samples", type=int, metavar="N", help=about)


def verify(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("network", metavar="NETWORK", help="an ONNX file of a network or a tree ensemble")
    add("property", metavar="PROPERTY", help="a VNN-LIB file that describes what must not happen")
    about = "the time limit in seconds (default: %(default)g)"
    add("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="S", help=about)
