"""Everything public is documented, and the generated page is up to date."""

import argparse
import dataclasses
import inspect
import re
import runpy
import typing
from itertools import takewhile

import pytest

import failrank
from failrank import Answer, Project, Relation, results
from failrank.cli.arguments import build_parser
from failrank.cli.catalog import SECTIONS
from failrank.formats.labels.writing import FORMATS
from failrank.generation.plan import METHODS
from failrank.ranking.registry import BUILT_IN
from failrank.version_records import CheckResult
from manual import ROOT

DOCS = ROOT / "docs"
COMMANDS = [command for commands in SECTIONS.values() for command in commands]
MEMBERS = {name: member for name, member in inspect.getmembers(Project) if not name.startswith("_")}
FUNCTIONS = {name: value for name in failrank.__all__ if inspect.isfunction(value := getattr(failrank, name))}
# By the name that the reference gives each.
CALLS = {
    **{f"Project.{name}" if inspect.ismethod(call) else name: call for name, call in MEMBERS.items() if callable(call)},
    **FUNCTIONS,
    "Relation": Relation,
    "Relation.check": Relation.check,
}
# These commands print more than the matching call's annotation tells.
FURTHER_RESULTS = {"versions": results.VersionEntry, "generate": results.RunFigures}


def read(page):
    return (DOCS / page).read_text(encoding="utf-8")


def code_in(text):
    return re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text))


def rows_of(text):
    return [line for line in text.splitlines() if line.startswith("| ")]


def unlisted(names, text):
    """Return the names that do not stand in the text as code of their own, or as a call."""
    return sorted(set(names) - {code.partition("(")[0] for code in code_in(text)})


def parameters_of(call):
    return {name: each for name, each in inspect.signature(call).parameters.items() if name != "self"}


def signature_faults(calls, text):
    """A signature must name every parameter in order. It may leave a default out, but not give a wrong one."""
    first_cells = [code for row in rows_of(text) for code in code_in(row.split("|")[1])]
    written = {code.partition("(")[0]: code for code in first_cells if "(" in code}
    faults = []
    for name, call in calls.items():
        listed = written.get(name, "").partition("(")[2]
        given = inspect.signature(eval(f"lambda {listed[:-1]}: None", FUNCTIONS.copy())).parameters.values()
        real = parameters_of(call)
        is_complete = [(each.name, each.kind) for each in given] == [(each.name, each.kind) for each in real.values()]
        if not (
            listed and is_complete and all(each.default in (each.empty, real[each.name].default) for each in given)
        ):
            faults.append(name)
    return faults


def docstring_faults(calls):
    faults = []
    for name, call in calls.items():
        docstring = inspect.getdoc(call) or ""
        faults += [name] * (not docstring)
        faults += [f"{name}: {each}" for each in parameters_of(call) if not re.search(rf"(?m)^ +{each}: \S", docstring)]
    return faults


def help_faults(parser):
    faults = [parser.prog] * (not parser.description)
    for action in parser._actions:
        if action.nargs == argparse.PARSER:
            faults += [fault for subparser in action.choices.values() for fault in help_faults(subparser)]
        elif not action.help or action.help.startswith("default"):
            faults.append(f"{parser.prog}: {action.dest}")
        elif action.nargs != 0 and action.default not in (None, [], argparse.SUPPRESS) and "default" not in action.help:
            faults.append(f"{parser.prog}: the default of {action.dest}")
    return faults


def keys_of(annotation):
    """Return the top-level keys of a result, or of the entries of a list or a union of results."""
    if typing.is_typeddict(annotation):
        return set(annotation.__annotations__)
    if dataclasses.is_dataclass(annotation):
        return {field.name for field in dataclasses.fields(annotation)}
    return {key for part in typing.get_args(annotation) for key in keys_of(part)}


def keys_by_command():
    """The reference names each call's command, and the call's annotation has the keys."""
    keys = {command.name: keys_of(FURTHER_RESULTS.get(command.name)) for command in COMMANDS if command.has_result}
    for row in rows_of(read("reference.md")):
        calls, commands, *_ = (code_in(cell) for cell in row.split("|")[1:])
        for call in filter(None, (CALLS.get(code.partition("(")[0]) for code in calls if "(" in code)):
            found = keys_of(inspect.signature(call).return_annotation)
            if commands and commands[0] in keys:
                keys[commands[0]] |= found
            else:
                assert unlisted(found, row) == [], "A call without a command lists its result's keys in its own row."
    return keys


def json_faults(keys, text):
    sections = {}
    for section in text.split("\n### ")[1:]:
        heading, *lines = section.splitlines()
        sections |= dict.fromkeys(code_in(heading), "\n".join(takewhile(lambda line: line[:1] != "#", lines)))
    absent = [command for command in keys if command not in sections]
    return absent + [f"{name}: {key}" for name, text in sections.items() for key in unlisted(keys[name], text)]


def environment_variables():
    files = [ROOT / "app.py", *(ROOT / "pages").glob("*.py"), *(ROOT / "core").rglob("*.py")]
    return {name for file in files for name in re.findall(r"\bFAILRANK_\w+", file.read_text(encoding="utf-8"))}


def page_addresses():
    return ["/" if page.stem == "label" else f"/{page.stem}" for page in (ROOT / "pages").glob("*.py")]


LISTS = {
    "exported names": ("reference.md", lambda: failrank.__all__),
    "answers": ("reference.md", lambda: map(str, Answer)),
    "members": ("reference.md", lambda: (name for name, member in MEMBERS.items() if not callable(member))),
    "environment variables": ("reference.md", environment_variables),
    "pages": ("reference.md", page_addresses),
    "selectors": ("reference/selectors.md", lambda: BUILT_IN),
    "generation methods": ("reference/stress.md", lambda: METHODS),
    "export formats": ("reference/label-formats.md", lambda: FORMATS),
}


@pytest.mark.parametrize("kind", LISTS)
def test_every_name_is_listed(kind):
    page, find = LISTS[kind]
    names = sorted(find())
    text = read(page)
    assert unlisted(names, text) == []
    assert unlisted(names, text.replace(f"`{names[0]}`", names[0])) == [names[0]]


def test_every_column_of_the_table_is_listed(project):
    assert unlisted(project.table().columns, read("reference.md").partition("## The table")[2]) == []


def test_the_index_links_to_every_page():
    pages = [page for folder in ("reference", "methods") for page in (DOCS / folder).glob("*.md")]
    index = read("reference.md").partition("\n## ")[0]
    assert [page.name for page in pages if f"({page.relative_to(DOCS).as_posix()})" not in index] == []


def test_every_call_is_listed_with_its_arguments():
    assert signature_faults(CALLS, read("reference.md")) == []


def test_every_argument_is_in_its_docstring():
    assert docstring_faults(CALLS) == []
    assert [name for name in failrank.__all__ if not getattr(failrank, name).__doc__] == []
    assert [name for name, member in MEMBERS.items() if not member.__doc__] == []


def test_every_command_and_flag_has_help():
    assert help_faults(build_parser()) == []
    assert max(map(len, build_parser().description.splitlines())) < 80


def test_every_key_of_a_result_is_listed_under_its_command():
    keys = keys_by_command()
    assert keys["check"] == set(CheckResult.__annotations__)
    assert json_faults(keys, read("reference/json.md")) == []


def test_the_command_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "make_command_reference.py"))
    assert script["page"]() == read("reference/commands.md"), "Run: python scripts/make_command_reference.py"


def sample(n, *, seed=0):
    """Draw.

    Args:
        n: How many.
    """


@pytest.mark.parametrize(
    ("code", "is_right"),
    [
        ("sample(n, *, seed=0)", True),
        ("sample(n, *, seed)", True),
        ("sample(n)", False),
        ("sample(n, seed=0)", False),
        ("sample(n, *, seed=1)", False),
        ("sample(n, *, seed, gone)", False),
        ("draw(n, *, seed=0)", False),
    ],
)
def test_a_wrong_signature_is_found(code, is_right):
    assert signature_faults({"sample": sample}, f"| `{code}` | Draws. |") == ([] if is_right else ["sample"])


def test_a_missing_docstring_is_found():
    assert docstring_faults({"sample": sample, "bare": lambda: None}) == ["sample: seed", "bare"]


def test_missing_help_is_found():
    parser = argparse.ArgumentParser(prog="p", description="Does things.")
    command = parser.add_subparsers().add_parser("run")
    command.add_argument("--bare")
    command.add_argument("--terse", default=1, help="default: 1")
    command.add_argument("--steps", default=1, help="how many")
    assert help_faults(parser) == ["p run", "p run: bare", "p run: terse", "p run: the default of steps"]


def test_a_key_under_another_command_does_not_count():
    keys = {"one": {"a", "b"}, "two": {"b"}, "three": set()}
    assert json_faults(keys, "# JSON\n### `one`\n`a`\n### `two`\n`b`") == ["three", "one: b"]
