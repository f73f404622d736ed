"""Cases as they stand now: whose label they inherit, whether they may be trained on, and deciding on them."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np

from failrank.case_words import Bar
from failrank.errors import FailrankError
from failrank.records import UNANSWERED, Answers, Ints
from failrank.results import Decision, GeneratedCase
from failrank.state.auditing import reserved_rows
from failrank.state.sheets import sampled_rows
from failrank.store.cases import Case
from failrank.store.folder import ProjectFolder

_DECISIONS: dict[bool | None, Decision] = {True: "accepted", False: "rejected", None: "pending"}


def trainable_cases(folder: ProjectFolder, codes: Ints, run: int | None = None) -> tuple[list[Case], list[Bar]]:
    """The accepted ones that nothing bars, and a reason for each other that is not rejected.

    A round also looks for near-duplicates of the holdout among the first.
    """
    cases = folder.cases.select(run, "accepted")
    bars = _barred(folder, cases, codes)
    pending = sum(each["pending"] for each in folder.cases.runs() if run in (None, each["run"]))
    ready = [case for case, bar in zip(cases, bars, strict=True) if bar is None]
    return ready, [*filter(None, bars), *[Bar.PENDING] * pending]


def _barred(folder: ProjectFolder, cases: Sequence[Case], codes: Ints) -> list[Bar | None]:
    if not cases:
        return []
    drawn = reserved_rows(folder)
    usable = folder.usable()
    root = folder.training_root()
    named = {case.source for case in cases if case.origin == "train"}
    training = {name for name in named if root and (root / name).is_file()}

    def reason(case: Case) -> Bar | None:
        if case.origin == "holdout":
            return Bar.HOLDOUT_SOURCE
        if case.row is None:
            return None if case.source in training else Bar.LEFT_TRAINING_SET
        if case.row >= len(codes) or not usable[case.row]:
            return Bar.LEFT_POOL
        if drawn[case.row]:
            return Bar.AUDIT_SOURCE
        return None if codes[case.row] >= 0 else Bar.UNLABELED_SOURCE

    return [reason(case) for case in cases]


def described(folder: ProjectFolder, cases: Sequence[Case], codes: Ints) -> list[GeneratedCase]:
    classes = folder.class_list
    methods = {run["run"]: run["method"] for run in folder.cases.runs()}

    def as_result(case: Case, barred: Bar | None) -> GeneratedCase:
        row = case.row if case.row is not None and case.row < len(codes) else None
        label = (UNANSWERED if case.label is None else classes.code_of(case.label)) if row is None else int(codes[row])
        parameters = case.parameters.copy()
        votes: dict[str, int] = {}
        if "unmoved" in parameters:
            votes = parameters.pop("votes", dict.fromkeys(parameters["unmoved"], case.before))
        others = {name: classes.code_of(vote) for name, vote in votes.items()}
        return {
            "id": case.id,
            "run": case.run,
            "method": methods.get(case.run),
            "source": case.source if row is None or folder.removed[row] else folder.names[row],
            "origin": case.origin,
            "path": str(folder.cases.path / case.name),
            "source_path": str(folder.cases.path / str(case.run) / case.source_file),
            "label": folder.classes[label] if label >= 0 else None,
            "before": classes.names[classes.code_of(case.before)],
            "predicted": classes.names[classes.code_of(case.after)],
            "parameters": parameters,
            "seed": case.seed,
            "decision": case.decision,
            "barred": barred.value if barred else None,
            "others": {name: classes.names[code] for name, code in others.items() if code >= 0},
        }

    return [as_result(case, barred) for case, barred in zip(cases, _barred(folder, cases, codes), strict=True)]


def sources_to_label(folder: ProjectFolder, cases: Sequence[Case], answers: Answers) -> dict[int, tuple[int, int]]:
    """By id, the source's row and the action behind its answer, for each case whose source may be labeled on its card.

    One that an audit or a check of the machine's labels has drawn may not: the card's prediction would sway the answer.
    """
    sampled = sampled_rows(folder, answers)
    return {
        case.id: (case.row, int(answers.actions[case.row]))
        for case, bar in zip(cases, _barred(folder, cases, answers.codes), strict=True)
        if case.row is not None and bar in (None, Bar.UNLABELED_SOURCE) and not sampled[case.row]
    }


def decide(folder: ProjectFolder, decisions: Mapping[int, bool | None], annotator: str) -> None:
    if not hasattr(decisions, "items"):
        raise FailrankError(f"decisions: needs a dict of a case's id to True, False or None, not {decisions!r:.60}")
    for number, accepted in decisions.items():
        if not isinstance(number, Integral) or not isinstance(accepted, bool | np.bool_ | None):
            raise FailrankError(f"decisions: needs a case's id with True, False or None, not {number!r}: {accepted!r}")
    folder.cases.decide({int(number): _DECISIONS[accepted] for number, accepted in decisions.items()}, annotator)
