"""Follows a page of the manual in the current folder. docs/test_examples.py gives the conventions."""

import csv
import io
import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from failrank import Project
from failrank.cli import main
from failrank.cli.arguments import build_parser
from manual import name_of, tokens_of
from stand_ins import TRUTH, write_table

_COMMENT = re.compile(r"<!--\s*(test|not run):\s*(.*?)\s*-->", re.DOTALL)
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d+([.,]\d+)*")
_UNTESTED_LANGUAGES = ("", "bash", "shell", "console", "py", "python3")
_PLAIN_TOOLS = ("cat", "cp", "echo", "head", "ls", "mkdir", "mv", "printf")
_OPERATORS = (">", ">>", "|")


class BrokenExampleError(AssertionError):
    pass


class Reader:
    """One who does what a page says. With `starts_over`, making a project replaces the one of that name."""

    def __init__(self, page, starts_over=False):
        self.page = page
        self.starts_over = starts_over
        self.project = "my-project"
        self.names = {"__name__": "example"}
        self.output = ""
        self.exit_code = 0
        self.skips_block = False
        self.checks_output = False

    def follow(self):
        for token in tokens_of(self.page):
            if token.type == "fence":
                self._block(token.info.strip(), token.content, token.map[0] + 2)
            elif token.type in ("html_block", "inline"):
                comments = [token] if token.type == "html_block" else token.children
                for kind, text in _COMMENT.findall("".join(each.content for each in comments if "html" in each.type)):
                    with self._at(token.map[0] + 1, f"<!-- {kind}: {text} -->"):
                        self._comment(kind, text)
        with self._at("end", "<!-- test: ... -->"):
            assert not (self.skips_block or self.checks_output or self.exit_code), "no block follows the comment"

    @contextmanager
    def _at(self, line, text):
        try:
            yield
        except (Exception, SystemExit) as error:
            place = f"{name_of(self.page)}:{line}"
            raise BrokenExampleError(f"{place}: {text}\n{type(error).__name__}: {error}") from error

    def _comment(self, kind, text):
        match kind, text.split():
            case "not run", [_, *_]:
                self.skips_block = True
            case "test", ["output"]:
                self.checks_output = True
            case "test", ["exit", code]:
                self.exit_code = int(code)
            case "test", ["run", *_]:
                self._command(text.removeprefix("run").strip())
            case "test", ["label", count]:
                self._label(int(count))
            case "test", ["finish"]:
                self._finish()
            case "test", ["answers", file]:
                truth = self._truth()
                rows = [(item, truth[item]) for item in self.output.split() if item in truth]
                assert rows, "the block before lists no image"
                write_table(Path(file), [("item", "label"), *rows])
            case _:
                raise ValueError("this is no known comment")

    def _truth(self):
        demo = Path(self.project, "fashion-mnist", "truth.csv")
        return dict(csv.reader(demo.read_text().splitlines()[1:])) if demo.exists() else TRUTH

    def _label(self, count):
        project = Project.open(self.project)
        truth = self._truth()
        audit = project.audit_queue() or project.audit(count // 5)
        project.label({item: truth[item] for item in audit})
        for done in range(len(audit), count, 20):
            project.label({entry.item: truth[entry.item] for entry in project.queue(min(20, count - done))})

    def _finish(self):
        project = Project.open(self.project)
        truth = self._truth()
        while not (step := project.finish()).done:
            project.label({item: truth[item] for item in step.items})

    def _block(self, language, text, first):
        with self._at(first - 1, f"```{language}"):
            assert language not in _UNTESTED_LANGUAGES, "call the block sh, python or text"
            assert language == "text" or not self.checks_output, "output is shown in a text block"
        if self.checks_output:
            self._check_output(text, first)
        elif language == "python":
            self._python(text, first)
        elif language == "yaml" or (language == "sh" and self.skips_block):
            for line, command in _commands(text, first):
                with self._at(line, command):
                    _parse(command)
        elif language == "sh":
            self.output = ""
            commands = _commands(text, first)
            for line, command in commands:
                with self._at(line, command):
                    self._command(command, self.exit_code if line == commands[-1][0] else 0)
            self.exit_code = 0
        self.skips_block = False
        self.checks_output = False

    def _check_output(self, text, first):
        for line, shown in enumerate(text.splitlines(), start=first):
            with self._at(line, shown):
                for part in shown.split("..."):
                    assert _words(part) in _words(self.output), f"the output is\n{self.output}"

    def _python(self, text, first):
        with self._at(first, text.partition("\n")[0]):
            code = compile("\n" * (first - 1) + text, str(self.page), "exec")
        if self.skips_block:
            return
        for name in re.findall(r'Project\.create\(\s*"([\w-]+)"', text):
            self._make_room(name)
        if self.starts_over and "project" not in self.names and Path(self.project).exists():
            self.names["project"] = Project.open(self.project)
        try:
            with redirect_stdout(io.StringIO()) as output:
                exec(code, self.names)
        except Exception as error:
            line = error.__traceback__.tb_next.tb_lineno
            with self._at(line, text.splitlines()[line - first]):
                raise
        self.output = output.getvalue()

    def _make_room(self, project):
        self.project = project
        if self.starts_over:
            self.names.pop("project", None)
            if re.fullmatch(r"[\w-]+", project) and Path(project).exists():
                shutil.rmtree(project)

    def _command(self, command, exit_code=0):
        variables, words, rest = _split(command)
        if words[0] == "export":
            os.environ.update(word.split("=", 1) for word in words[1:])
        elif words[0] in _PLAIN_TOOLS:
            self.output += _in_shell(command)
        else:
            assert words[0] == "failrank", "only failrank and plain file tools run; put <!-- not run: why --> above"
            with patch.dict(os.environ, variables):
                output, messages = self._failrank(words[1:], exit_code)
            self.output += messages + (_in_shell(f"cat {rest}", output) if rest else output)

    def _failrank(self, arguments, expected):
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as messages:
            try:
                self.project = getattr(build_parser().parse_args(arguments), "project", None) or self.project
                if arguments[0] == "init":
                    self._make_room(self.project)
                code = main(arguments)
            except SystemExit as stop:
                code = stop.code
        assert code == expected, f"the exit code is {code}\n{output.getvalue()}{messages.getvalue()}"
        return output.getvalue(), messages.getvalue()


def _commands(text, first):
    """Each command of a block, with the number of its first line."""
    found = re.finditer(r"^[ \t]*([^\s#](?:.*\\\n)*.*)", text, re.MULTILINE)
    return [(first + text.count("\n", 0, each.start()), each[1].replace("\\\n", " ")) for each in found]


def _split(command):
    """The variables that a command sets first, its words, and the redirection or pipe after them."""
    words = shlex.split(command, comments=True)
    variables = {}
    while re.match(r"[A-Z_]+=", words[0]):
        variables.update([words.pop(0).split("=", 1)])
    end = next((at for at, word in enumerate(words) if word in _OPERATORS), len(words))
    rest = " ".join(word if word in _OPERATORS else shlex.quote(word) for word in words[end:])
    return variables, words[:end], rest


def _parse(command):
    if not (found := re.match(r"(?:- )?(?:run: )?((?:[A-Z_]+=\S+ +)*(?:\S*/bin/)?failrank .*)", command)):
        return
    _, words, _ = _split(found[1])
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        try:
            build_parser().parse_args(words[1:])
        except SystemExit as stop:
            assert stop.code == 0, messages.getvalue()


def _in_shell(command, given=""):
    done = subprocess.run(["sh", "-c", command], input=given, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _words(text):
    return " ".join(_NUMBER.sub("0", text).split())
