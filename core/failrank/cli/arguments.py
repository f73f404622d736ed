"""The command line's parser."""

import argparse
from importlib.metadata import version
from typing import Any, NoReturn

from failrank.cli.catalog import SECTIONS, Command
from failrank.devices import VARIABLE
from failrank.printable import printable

PROJECT_HELP = "the project's folder"
COMMON_OPTIONS = "common options"
_INTRODUCTION = """Label the images that your classifier most likely gets wrong.
Try `failrank demo` first. `failrank COMMAND --help` explains a command."""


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
    # argparse cannot list commands under headings, so the description lists them.
    parser = _Parser(
        prog="failrank",
        usage="failrank COMMAND [PROJECT] [OPTIONS]",
        description=_overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"failrank {version('failrank')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", prog="failrank", help=argparse.SUPPRESS)
    for commands in SECTIONS.values():
        for command in commands:
            description = f"{command.summary[0].upper()}{command.summary[1:]}. {command.details}".strip()
            _fill(subparsers.add_parser(command.name, description=description), command)
    return parser


def _overview() -> str:
    lines = [_INTRODUCTION]
    for title, commands in SECTIONS.items():
        lines += ["", f"{title}:", *(f"  {command.name:16}{command.summary}" for command in commands)]
    return "\n".join(lines)


def _fill(parser: argparse.ArgumentParser, command: Command) -> None:
    parser.set_defaults(run=command.run)
    if command.needs_project:
        parser.add_argument("project", metavar="PROJECT", help=PROJECT_HELP)
    if command.add_flags:
        command.add_flags(parser)
    common = parser.add_argument_group(COMMON_OPTIONS)
    if command.has_result:
        common.add_argument("--json", action="store_true", help="print the result as JSON")
    if command.computes:
        about = f"where to compute: auto, cpu, cuda, cuda:N or mps (default: {VARIABLE}, or else auto)"
        common.add_argument("--device", metavar="NAME", help=about)
    # argparse's own usage would repeat every flag, and hide the arguments behind them.
    positionals = [usage_of(action) for action in parser._actions if not action.option_strings]
    parser.usage = " ".join([parser.prog, *positionals, "[OPTIONS]"])


def usage_of(action: argparse.Action) -> str:
    """Return an argument as it is typed, such as `[VERSION]` or `--mean X ...`."""
    choices = "|".join(map(str, action.choices)) if action.choices and not action.metavar else None
    name = action.metavar or choices or action.dest.upper()
    value = name if isinstance(name, str) else " ".join(name)
    forms: dict[object, str] = {0: "", "?": "[{}]", "*": "[{} ...]", "+": "{} ...", argparse.PARSER: "[{}]"}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, '{}').format(value)}".strip()
