"""These checks refuse a user's selector class that does not declare itself as `Selector` describes."""

import inspect
import math
import re
from numbers import Real
from typing import Any, get_args

from failrank.errors import FailrankError
from failrank.ranking.selector import Selector, Signal

_MAX_NAME = 32
_MAX_SUMMARY = 200
# A name goes as it is into Markdown, CSV files and command lines.
_NAME = re.compile(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*")
# A summary is also a tooltip, where Streamlit would read these as Markdown.
_MARKUP = re.compile(r"[*`$~\\\[\]]|[<:&]\S|\b_|_\b|^[#>|+-]")
_SIGNALS = [signal for group in get_args(Signal) for signal in get_args(group)]


def check_declaration(kind: Any) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Selector)):
        raise FailrankError(f"a selector must be a subclass of failrank.Selector, not {kind!r}")
    if fault := _name_fault(kind) or _summary_fault(kind) or _needs_fault(kind) or _method_fault(kind):
        raise FailrankError(f"the selector class {kind.__name__} {fault}")


def _name_fault(kind: Any) -> str | None:
    name = getattr(kind, "name", None)
    if isinstance(name, str) and len(name) <= _MAX_NAME and _NAME.fullmatch(name):
        return None
    return (
        f"needs a `name` like 'my_selector2', not {name!r}: a letter first, and at most {_MAX_NAME} lower-case "
        "letters, digits, and single _ or - between them"
    )


def _summary_fault(kind: Any) -> str | None:
    summary = getattr(kind, "summary", None)
    if not (isinstance(summary, str) and summary.isprintable() and 0 < len(summary.strip()) <= _MAX_SUMMARY):
        return f"needs a `summary`: one line of at most {_MAX_SUMMARY} characters that says what a high score means"
    if markup := _MARKUP.search(summary.strip()):
        return f"needs a `summary` without markup, and {markup[0]!r} could be read as such"
    return None


def _needs_fault(kind: Any) -> str | None:
    if not isinstance(kind.needs, tuple | list):
        return f"must give `needs` as a tuple, such as ('features',), not {kind.needs!r}"
    for signal in kind.needs:
        if not isinstance(signal, str) or signal not in _SIGNALS:
            return f"has the unknown signal {signal!r} in `needs`: choose from {', '.join(_SIGNALS)}"
    return None


def _method_fault(kind: Any) -> str | None:
    if inspect.isabstract(kind):
        return f"must define `{min(kind.__abstractmethods__)}`"
    growth = kind.refit_growth
    if kind.fit is not Selector.fit and not (isinstance(growth, Real) and 0 <= float(growth) < math.inf):
        return f"must give `refit_growth` as a share of 0 or more, not {growth!r}"
    return None
