"""Properties in VNN-LIB 1, the format of VNN-COMP. The assertions describe a violation."""

import re
from collections.abc import Iterable
from itertools import pairwise
from math import inf, isfinite
from pathlib import Path

from failrank.errors import FailrankError
from failrank.formats.deadline import check_time, in_time
from failrank.formats.properties import Property
from failrank.formats.vnnlib_boxes import Condition, Formula, Junction, boxes_of
from failrank.formats.vnnlib_syntax import BadProperty, Group, commands, quoted, read_source

_VARIABLE = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_IGNORED = {"set-logic", "set-info", "set-option", "check-sat", "get-model", "get-value", "get-info", "echo", "exit"}
_COMPARISONS = {"<=", "<", ">=", ">", "="}

_Term = tuple[dict[int, float], float]  # weights and a constant


def read_property(path: Path, deadline: float = inf) -> Property:
    """A property whose assertions no input can meet has no boxes. Raises `OutOfTime` once the deadline passes."""
    try:
        return _Reader(deadline).read(read_source(path))
    except BadProperty as error:
        raise FailrankError(str(error), path=path) from None


class _Reader:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._keys: dict[str, int] = {}

    def read(self, text: str) -> Property:
        assertions = []
        for command in commands(text, self._deadline):
            name = _operator(command)
            if name in ("declare-const", "declare-fun"):
                self._declare(command)
            elif name == "assert":
                if len(command) != 2:
                    raise BadProperty("'assert' takes one condition; are its brackets balanced?", command.line)
                assertions.append(self._formula(command[1], command.line, negated=False))
            elif name in ("declare-network", "vnnlib-version"):
                raise BadProperty("is VNN-LIB 2; only version 1, with X_0 and Y_0, is supported", command.line)
            elif name not in _IGNORED:
                raise BadProperty(f"the command {quoted(name)} is not supported", command.line)
        if not assertions:
            raise BadProperty("has no assertion" if text.strip() else "is empty")
        inputs = self._count("X")
        outputs = self._count("Y")
        return Property(inputs, outputs, boxes_of(assertions, inputs, outputs, self._deadline))

    def _declare(self, command: Group) -> None:
        if command[2:] != (["Real"] if command[0] == "declare-const" else [[], "Real"]):
            raise BadProperty("a declaration must be of a Real, as in (declare-const X_0 Real)", command.line)
        name = command[1]
        if not isinstance(name, str) or not (match := _VARIABLE.fullmatch(name)):
            raise BadProperty(f"variables are named X_0, X_1, ... and Y_0, Y_1, ..., not {quoted(name)}", command.line)
        if name in self._keys:
            raise BadProperty(f"{name} is declared twice", command.line)
        self._keys[name] = int(match[2]) if match[1] == "X" else ~int(match[2])

    def _count(self, letter: str) -> int:
        count = sum(name[0] == letter for name in in_time(self._keys, self._deadline))
        for index in in_time(range(max(count, 1)), self._deadline):
            if f"{letter}_{index}" not in self._keys:
                raise BadProperty(f"{letter}_{index} is not declared; variables are numbered from 0, without gaps")
        return count

    def _formula(self, part: str | Group, line: int, negated: bool) -> Formula:
        """The formula or its negation, with every `not` moved into the comparisons."""
        check_time(self._deadline)
        if isinstance(part, str):
            if part not in ("true", "false"):
                raise BadProperty(f"expected a condition, but found {quoted(part)}", line)
            return Junction((part == "true") != negated, [])
        name = _operator(part)
        operands = part[1:]
        line = part.line
        if name in ("and", "or"):
            return Junction((name == "and") != negated, [self._formula(each, line, negated) for each in operands])
        if name == "not":
            if len(operands) != 1:
                raise BadProperty("'not' takes one condition", line)
            return self._formula(operands[0], line, not negated)
        if name != "=>" and name not in _COMPARISONS:
            raise BadProperty(f"{quoted(name)} is not supported as a condition", line)
        if len(operands) < 2:
            raise BadProperty(f"{quoted(name)} takes two or more operands", line)
        if name == "=>":
            premises = [self._formula(each, line, not negated) for each in operands[:-1]]
            return Junction(negated, [*premises, self._formula(operands[-1], line, negated)])
        terms = [self._term(each, line) for each in operands]
        pairs = list(pairwise(terms[::-1] if name[0] == ">" else terms))
        if name == "=":
            pairs += [(right, left) for left, right in pairs]
        if negated:
            pairs = [(right, left) for left, right in pairs]
        parts = [
            _at_most(left, right, (name in ("<", ">")) != negated, line)
            for left, right in in_time(pairs, self._deadline)
        ]
        return parts[0] if len(parts) == 1 else Junction(not negated, parts)

    def _term(self, part: str | Group, line: int) -> _Term:
        check_time(self._deadline)
        if isinstance(part, str):
            if part in self._keys:
                return {self._keys[part]: 1.0}, 0.0
            if _NUMBER.fullmatch(part):
                return {}, _finite(float(part), line)
            cause = "is not declared" if _VARIABLE.fullmatch(part) else "is neither a number nor a declared variable"
            raise BadProperty(f"{quoted(part)} {cause}", line)
        name = _operator(part)
        line = part.line
        if name not in ("+", "-", "*", "/"):
            raise BadProperty(f"{quoted(name)} is not supported in a term, which must be linear", line)
        terms = [self._term(each, line) for each in part[1:]]
        if len(terms) < (2 if name == "/" else 1):
            raise BadProperty(f"{quoted(name)} has too few operands", line)
        if name == "+":
            return _difference(in_time(terms, self._deadline), [])
        if name == "-":
            added = terms[:1] if len(terms) > 1 else []
            return _difference(added, in_time(terms[len(added) :], self._deadline))
        if name == "*":
            constants = [term for term in in_time(terms, self._deadline) if not term[0]]
            terms = [term for term in in_time(terms, self._deadline) if term[0]] + constants
        weights, constant = terms[0]
        for other_weights, factor in in_time(terms[1:], self._deadline):
            if other_weights:
                raise BadProperty("multiplying variables, or dividing by one, is not linear", line)
            if name == "/" and factor == 0:
                raise BadProperty("a division by zero", line)
            above, below = (factor, 1.0) if name == "*" else (1.0, factor)
            weights = {key: weight * above / below for key, weight in weights.items()}
            constant = _finite(constant * above / below, line)
        return weights, constant


def _operator(group: Group) -> str:
    if not group or not isinstance(name := group[0], str):
        raise BadProperty("an opening bracket must be followed by a command or an operator", group.line)
    return name


def _finite(number: float, line: int) -> float:
    if not isfinite(number):
        raise BadProperty("a number is too large for double precision", line)
    return number


def _difference(added: Iterable[_Term], subtracted: Iterable[_Term]) -> _Term:
    total: dict[int, float] = {}
    total_constant = 0.0
    for sign, terms in ((1.0, added), (-1.0, subtracted)):
        for weights, constant in terms:
            total_constant += sign * constant
            for key, weight in weights.items():
                total[key] = total.get(key, 0.0) + sign * weight
    return total, total_constant


def _at_most(left: _Term, right: _Term, strict: bool, line: int) -> Formula:
    weights, constant = _difference([left], [right])
    weights = {key: _finite(weight, line) for key, weight in weights.items() if weight}
    limit = 0.0 - _finite(constant, line)
    if weights:
        return Condition(weights, limit, strict)
    return Junction(limit > 0 if strict else limit >= 0, [])
