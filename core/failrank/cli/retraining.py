"""The commands that make, compare and hand back model versions."""

import shlex
from argparse import Namespace
from typing import Any

from failrank.cli.commands import Result, model_description
from failrank.cli.tables import aligned, facts_text
from failrank.errors import FailrankError
from failrank.printable import printable_lines
from failrank.project import Project
from failrank.wording import rounds as words


def _training(options: Namespace) -> dict[str, Any]:
    return {
        name: getattr(options, name)
        for name in ("mode", "soft_labels", "augment", "steps", "batch", "learning_rate", "seed")
    }


def retrain(options: Namespace) -> Result:
    project = Project.open(options.project)
    quoted = shlex.quote(options.project)
    record = project.retrain(control=options.control, cases=options.cases, **_training(options))
    number = record["version"]
    if options.promote:
        project.promote(number)
        record["in_use"] = True
    outcome = words.outcome_lines(record) if record["holdout"] else [words.unmeasured(record["kind"])]
    if record["kind"] == "head":
        from_labels = _record_of(project, record["root"])["kind"] == "none"
        outcome.insert(0, words.HEAD_FROM_LABELS if from_labels else words.HEAD_ONLY)
    if not record["holdout"]:
        attaching = "" if record["kind"] == "head" else f" or `failrank attach {quoted} --holdout FOLDER`"
        outcome.append(f"See `failrank audit {quoted}`{attaching}, then retrain.")
    elif not (record["control"] or record["against_control"] or options.promote) and project.has_predictions:
        outcome.append("More training alone can move accuracy. The same command with --control shows by how much.")
    outcome += words.cases_trained_on(record)
    facts = {"Version": str(number), **words.round_facts(record), "Weights": record["weights"]}
    step = "The queue now follows it." if options.promote else f"Rank by it with: failrank promote {quoted} {number}"
    return Result(record, "\n\n".join([facts_text(facts), printable_lines([*outcome, *record["notes"]]), step]))


def add_version(options: Namespace) -> Result:
    project = Project.open(options.project)
    given = {name: getattr(options, name) for name in ("name", "classes", "add_classes", "trained_on")}
    number = project.add_version(options.model, options.probs, **given, **model_description(options))
    quoted = shlex.quote(options.project)
    steps = [f"Compare it with: failrank check {quoted} --version {number}"] * project.has_predictions
    steps.append(f"Rank by it with: failrank promote {quoted} {number}")
    if options.promote:
        project.promote(number)
        steps = ["The queue now follows it."]
    record = _record_of(project, number)
    return Result(record, printable_lines([f"Added version {number}, {record['name']}.", *steps]))


def _record_of(project: Project, number: int) -> dict[str, Any]:
    records = {record["version"]: dict(record) for record in project.versions(every=True)}
    if number not in records:
        raise FailrankError(f"has no model version {number}; it has {', '.join(map(str, records))}", path=project.path)
    return records[number]


def version(options: Namespace) -> Result:
    project = Project.open(options.project)
    number = options.version
    if options.delete:
        if options.name is not None or options.probs:
            raise FailrankError("--delete takes neither --name nor --probs")
        project.delete_version(number)
        return Result({"version": number, "deleted": True}, f"Deleted version {number}. Every label is kept.")
    if options.name is not None:
        project.rename_version(number, options.name)
    if options.hidden is not None:
        project.hide_version(number, options.hidden)
    if options.probs:
        project.complete_version(number, options.probs)
    record: Any = _record_of(project, number)
    return Result(record, facts_text(words.entry_facts(record)))


def versions(options: Namespace) -> Result:
    project = Project.open(options.project)
    every: list[Any] = project.versions(every=True)
    shown = [record for record in every if options.all or not record["hidden"]]
    rounds = [record for record in shown if record["origin"] == "retrained"]
    quoted = shlex.quote(options.project)
    lines = [
        f"Version {record['version']} against its control, {words.gain_text(record['against_control'])}."
        for record in rounds
        if record["against_control"]
    ]
    lines += [f"Version {record['version']} {record['lacks']}." for record in shown if record["lacks"]]
    lines += [f"Hidden versions, which --all lists: {len(every) - len(shown)}."] * (len(shown) < len(every))
    lines += [f"No rounds yet. Start one with: failrank retrain {quoted}"] * (len(every) == 1)
    tables = [aligned(words.entry_rows(shown)), *([aligned(words.version_rows(rounds))] if rounds else [])]
    text = "\n\n".join(
        [*tables, printable_lines([*lines, f"{words.in_use(project.version, project.has_predictions)}."])]
    )
    return Result(every if options.all else project.versions(), text)


def promote(options: Namespace) -> Result:
    project = Project.open(options.project)
    return _in_use(project, project.promote(options.version))


def roll_back(options: Namespace) -> Result:
    project = Project.open(options.project)
    return _in_use(project, project.roll_back())


def _in_use(project: Project, version: int) -> Result:
    queue = f"The queue now follows version {version}" if project.has_predictions else words.in_use(version, False)
    return Result({"version": version}, f"{queue}. Every label is kept.")


def export_model(options: Namespace) -> Result:
    version = Project.open(options.project).export_model(options.out, options.version)
    return Result({"version": version, "path": options.out}, f"Exported version {version} to {options.out}")


def attach(options: Namespace) -> Result:
    project = Project.open(options.project)
    sets = {name: getattr(options, name) for name in ("train", "holdout", "metadata")}
    described = model_description(options)
    if not options.model and (flags := [f"--{name}" for name, value in described.items() if value is not None]):
        raise FailrankError(f"{', '.join(flags)}: given to describe a model, but no --model was given")
    if options.model and options.forget_model:
        raise FailrankError("give either --model or --forget-model; a model that is given again takes its own place")
    if any(sets.values()) or not (options.model or options.forget_model):
        project.attach(**sets)
    if options.model:
        project.add_model(options.model, **described)
    if options.forget_model:
        project.forget_model(options.forget_model)
    status = project.status()
    attached = {name: value for name, value in status.items() if name in sets}
    facts = {"Training set": status["train"], "Holdout": status["holdout"], "Metadata": ", ".join(status["metadata"])}
    facts["Further models"] = ", ".join(status["further_models"])
    return Result(
        attached | {"further_models": status["further_models"]},
        facts_text({name: value or "none" for name, value in facts.items()}),
    )


def simulate(options: Namespace) -> Result:
    given = {name: getattr(options, name) for name in ("truth", "rounds", "labels", "seeds", "k", "passes")}
    result = Project.open(options.project).simulate(options.selectors, **given, **_training(options))
    table = aligned(words.simulation_rows(result))
    return Result(result, "\n\n".join([words.simulation_of(result), table, *result["notes"]]))
