"""Every command, under the heading and in the order that `failrank --help` lists it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass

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
from failrank.cli.flags import exploring as exploring_flags
from failrank.cli.flags import labeling, measuring, projects, versions
from failrank.cli.flags import stress as stress_flags


@dataclass(frozen=True)
class Command:
    name: str
    summary: str  # It must fit beside the name, in a terminal of 80 columns.
    run: Callable[[Namespace], commands.Result | None]
    add_flags: Callable[[ArgumentParser], None] | None = None
    details: str = ""  # They follow the summary in the command's own help.
    needs_project: bool = True
    has_result: bool = True
    computes: bool = True  # It can run a model or search neighbours, if only to compute a deleted cache again.


SECTIONS = {
    "Start": (
        Command(
            "demo",
            "open the app on a demo project",
            commands.demo,
            projects.demo,
            "The first run makes the project, from data that comes with failrank.",
            needs_project=False,
            has_result=False,
        ),
        Command(
            "init",
            "make a project from your images, with or without a model",
            commands.init,
            projects.init,
            "Give --model, or --probs for saved predictions, or neither to label from nothing.",
        ),
        Command(
            "serve",
            "open a project in the browser",
            commands.serve,
            projects.serve,
            needs_project=False,
            has_result=False,
        ),
        Command("status", "show a project's counts and set-up", commands.status),
    ),
    "Label": (
        Command(
            "queue",
            "list the images to label next",
            commands.queue,
            labeling.queue,
            "With a model, the likeliest failures come first.",
        ),
        Command(
            "import",
            "store the labels from a file",
            commands.import_labels,
            labeling.import_labels,
            "If any row is bad, nothing is stored.",
            computes=False,
        ),
        Command("export", "write the labels to a file", commands.export_labels, labeling.export_labels, computes=False),
        Command("exports", "list what has been exported for training", commands.exports, computes=False),
        Command(
            "classes",
            "list the classes, or add, rename, merge or remove one",
            classes.classes,
            labeling.classes,
            computes=False,
        ),
        Command("sheet", "list unlabeled images that very likely have the same class", sheets.sheet, labeling.sheet),
        Command(
            "finish",
            "let failrank label the rest, at an accuracy that you choose",
            finishing.finish,
            labeling.finish,
            "Each run lists images for you to label. Run it again until it says that it is done.",
        ),
        Command(
            "team", "show who has labeled what, and how well they agree", commands.team, labeling.team, computes=False
        ),
    ),
    "Measure accuracy": (
        Command(
            "audit",
            "draw a random sample to label, for measuring accuracy",
            reporting.audit,
            measuring.audit,
            "Label the images in the order listed. They are never trained on.",
        ),
        Command(
            "estimate",
            "show the model's accuracy, with a 95% interval",
            reporting.estimate,
            details="It needs the labels of an audit.",
        ),
        Command(
            "report",
            "write a report on where the model fails",
            reporting.report,
            measuring.report,
            "It has the accuracy by class and by metadata, groups of failures, and doubtful labels.",
        ),
        Command(
            "curve",
            "show how accuracy grew with the labels, without a model",
            reporting.curve,
            details="It needs the labels of an audit.",
        ),
    ),
    "Improve the model": (
        Command(
            "retrain",
            "train a new model version on the labels",
            retraining.retrain,
            versions.retrain,
            "Its gain is measured on the holdout, or else on the audit.",
        ),
        Command(
            "add-version",
            "add a model that you trained elsewhere, or its predictions",
            retraining.add_version,
            versions.add_version,
        ),
        Command(
            "check",
            "test whether one model version is better than another",
            checking.check,
            versions.check,
            "It prints Markdown, and exits with code 3 if the version fails.",
        ),
        Command(
            "promote",
            "use a model version from now on",
            retraining.promote,
            versions.promote,
            "The queue and the figures then follow its predictions. Labels are kept.",
        ),
        Command("rollback", "go back to the version that was in use before", retraining.roll_back, computes=False),
        Command(
            "versions",
            "list the model versions and their gains",
            retraining.versions,
            versions.versions,
            computes=False,
        ),
        Command(
            "version",
            "show, rename, hide or delete one model version",
            retraining.version,
            versions.version,
            computes=False,
        ),
        Command(
            "export-model",
            "write a version's weights, or a whole classifier",
            retraining.export_model,
            versions.export_model,
        ),
    ),
    "Explore": (
        Command(
            "table", "list each image's label, prediction, tags and metadata", exploring.table, exploring_flags.table
        ),
        Command("tag", "tag images, remove a tag, or list the tags", tagging.tag, exploring_flags.tag, computes=False),
        Command(
            "note",
            "write a note on an image, or ask colleagues about it",
            notes.note,
            exploring_flags.note,
            computes=False,
        ),
        Command(
            "prepare-search",
            "prepare the images for search by text",
            text_search.prepare_search,
            exploring_flags.prepare_search,
            "If it is interrupted, the next run continues.",
        ),
        Command(
            "search",
            "list the images that best match a text",
            text_search.search,
            exploring_flags.search,
            "Run `failrank prepare-search` first.",
            computes=False,
        ),
        Command(
            "arrays",
            "write the probabilities or the embeddings as NumPy files",
            exploring.arrays,
            exploring_flags.arrays,
        ),
    ),
    "Update a project": (
        Command("sync", "take in images that were added, moved, changed or removed", commands.sync, projects.sync),
        Command(
            "attach", "add a training set, a holdout, metadata or another model", retraining.attach, projects.attach
        ),
        Command("index", "continue or pause the indexing of `init --background`", commands.index, projects.index),
        Command(
            "embed",
            "compute the embeddings again, with another encoder or size",
            commands.embed,
            projects.embed,
            "Labels and audits stay valid.",
        ),
    ),
    "Compare ranking methods": (
        Command(
            "selectors",
            "list the selectors, the methods that rank the queue",
            commands.selectors,
            details="If this project cannot use one, it says why.",
        ),
        Command(
            "compare",
            "compare how many failures the selectors find",
            commands.compare,
            measuring.compare,
            "No label is stored.",
        ),
        Command(
            "simulate",
            "compare how much the selectors help retraining",
            retraining.simulate,
            measuring.simulate,
            "It simulates rounds of labeling and retraining, and stores no label or version.",
        ),
    ),
    "Stress and certify": (
        Command(
            "generate",
            "change images until the model's prediction changes",
            stress.generate,
            stress_flags.generate,
            "Each such image is stored as a case, which you can accept for retraining.",
        ),
        Command(
            "cases",
            "list the generated images, and accept or reject them",
            stress.cases,
            stress_flags.cases,
            computes=False,
        ),
        Command(
            "mutation-score",
            "measure how well your labeled images reveal model faults",
            mutation.mutation_score,
            stress_flags.mutation_score,
            "It plants small faults in copies of the model, and counts those that change a right prediction.",
        ),
        Command(
            "certify",
            "prove how far images can change and keep their prediction",
            certifying.certify,
            stress_flags.certify,
            "It also looks for the smallest change that alters the prediction.",
        ),
        Command(
            "verify",
            "prove or refute a property of an ONNX model",
            certifying.verify,
            stress_flags.verify,
            "It needs no project.",
            needs_project=False,
            computes=False,
        ),
    ),
}
