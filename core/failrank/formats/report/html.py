"""A report as HTML: whole, as one file without scripts or links, or a section at a time for the page."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from failrank.formats.report import words
from failrank.markup import message_html
from failrank.records import counted
from failrank.results import Report

_FOLDER = Path(__file__).parent
_MARK = b'<meta name="generator" content="failrank">'
_MATRIX_CLASSES = 16


class _MatrixRow(TypedDict):
    true: str | None
    shares: list[float]
    others: list[str]  # what else the model calls this class, beyond the columns


class _Matrix(TypedDict):
    columns: list[str]
    rows: list[_MatrixRow]
    partial: bool  # some classes are left out


@cache
def stylesheet() -> str:
    return (_FOLDER / "report.css").read_text(encoding="utf-8")


def is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return _MARK in stream.read(200)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": words.percent,
        "roughly": words.roughly,
        "number": "{:,}".format,
        "counted": counted,
        "message_html": message_html,
    }
    return templates


class ReportHtml:
    """`picture` takes "pool", "train" or "holdout" and a name; `place` takes items. Both give data URIs."""

    def __init__(self, report: Report, picture: Callable[[str, str], str], place: Callable[[list[str]], str]) -> None:
        report = words.as_shown(report)
        self._values = {"report": report, "picture": picture, "place": place, "words": words, "matrix": _matrix(report)}

    def document(self) -> bytes:
        page = _templates().get_template("document.html").render(self._values, stylesheet=stylesheet())
        return page.encode(errors="backslashreplace")

    def section(self, name: str, *arguments: Any) -> str:
        """One of the macros in sections.html."""
        macros = _templates().get_template("sections.html").make_module(self._values)
        return f'<div class="fr-report">{getattr(macros, name)(*arguments)}</div>'


def _matrix(report: Report) -> _Matrix:
    """Each row holds shares of its true class. Of many classes, it has those that are confused most."""
    totals: defaultdict[str | None, float] = defaultdict(float)
    confused: defaultdict[str | None, float] = defaultdict(float)
    for cell in report["confusion"]:
        totals[cell["true"]] += cell["share"]
        for name in (cell["true"], cell["predicted"]):
            confused[name] += cell["share"] * (cell["true"] != cell["predicted"])
    names = [entry["class"] for entry in report["classes"]]
    chosen = set(sorted(names, key=lambda name: -confused[name])[:_MATRIX_CLASSES])
    columns = [name for name in names if name in chosen]
    cells = {(cell["true"], cell["predicted"]): cell["share"] for cell in report["confusion"]}
    # Where only hunted labels speak for a class, its row would show failures alone.
    audited = {entry["class"] for entry in report["classes"] if entry["recall"]} | {None}
    rows: list[_MatrixRow] = [
        {
            "true": true,
            "shares": [cells.get((true, said), 0) / totals[true] for said in columns],
            "others": [said for own, said in cells if own == true and said not in chosen],
        }
        for true in [*columns, None]
        if totals[true] and true in audited
    ]
    return {"columns": columns, "rows": rows, "partial": len(columns) < len(names)}
