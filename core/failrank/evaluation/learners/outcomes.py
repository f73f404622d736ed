"""What `check_learner` returns, and how it prints."""

from dataclasses import dataclass
from typing import Any

from failrank.evaluation.learners.relations import RELATIONS

_RANDOM = (
    "The learner is not deterministic: the same call gave different labels, so it is random or keeps state between "
    "calls. Predictions that vary by themselves were not counted."
)


@dataclass(frozen=True)
class Example:
    """A prediction that broke a relation."""

    row: int  # its position in X
    before: Any
    expected: Any
    after: Any


@dataclass
class Outcome:
    """What one relation found."""

    required: bool
    checked: int = 0
    changed: int = 0
    ties: int = 0
    unstable: int = 0  # predictions that vary between equal calls, and so were not checked
    example: Example | None = None
    error: str | None = None  # what the learner raised on the changed data

    @property
    def held(self) -> bool | None:
        """It is None if no prediction could be checked."""
        if self.changed or self.error:
            return False
        return True if self.checked else None


@dataclass(frozen=True, repr=False)
class LearnerCheck:
    """It is true if no required relation is broken."""

    relations: dict[str, Outcome]
    deterministic: bool

    @property
    def broken(self) -> list[str]:
        return [name for name, outcome in self.relations.items() if outcome.required and outcome.held is False]

    @property
    def passed(self) -> bool:
        return not self.broken

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        width = max(map(len, self.relations))
        lines = [self._verdict(), *[_RANDOM] * (not self.deterministic)]
        titles = {True: "Required:", False: "Not required, as many correct learners break them:"}
        for required, title in titles.items():
            part = [(name, outcome) for name, outcome in self.relations.items() if outcome.required == required]
            lines += ["", title] * bool(part)
            for name, outcome in part:
                lines.append(f"  {name:<{width}}  {_finding(outcome)}")
                if name in self.broken and (exempt := RELATIONS[name].exempt):
                    lines.append(f"  {'':<{width}}  That is no bug in {exempt}.")
        return "\n".join(lines)

    def _verdict(self) -> str:
        held = [outcome.held for outcome in self.relations.values() if outcome.required]
        if self.broken:
            return f"Failed: the learner breaks {', '.join(self.broken)}."
        if not any(held):
            return "No verdict: no prediction could be checked."
        return f"Passed: {held.count(True)} of {len(held)} required relations could be checked, and held."


def _finding(outcome: Outcome) -> str:
    if outcome.error:
        return f"broken: the learner raised {outcome.error}"
    if outcome.held is None:
        return "not checked: " + ("every prediction varies" if outcome.unstable else "it does not apply to this data")
    text = f"{'held' if outcome.held else 'broken'}: {outcome.changed:,} of {outcome.checked:,} predictions changed"
    excused = {"tied": outcome.ties, "varying": outcome.unstable}
    if apart := " and ".join(f"{count:,} {kind}" for kind, count in excused.items() if count):
        text += f", apart from {apart}"
    if example := outcome.example:
        text += f"; row {example.row} got {example.after!r}, not {example.expected!r}"
    return text
