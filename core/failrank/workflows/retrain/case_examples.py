"""Accepted cases as training examples. A case may be trained on only if its source may."""

from collections.abc import Sequence

import numpy as np

from failrank.records import Ints, Progress
from failrank.store.cases import Case
from failrank.training.loop import Examples
from failrank.workflows.retrain.training_data import TrainingData


def case_examples(
    data: TrainingData, cases: Sequence[Case], codes: Ints, labeled: Ints, progress: Progress
) -> tuple[Examples, list[int], Ints]:
    """The examples without draws yet, their cases' ids, and their sources in the training set.

    `labeled` are the pool's rows that may be trained on.
    """
    admissible = set(labeled.tolist())
    labels = {case.id: int(codes[case.row]) for case in cases if case.row is not None and case.row in admissible}
    sources: Ints = np.empty(0, dtype=np.int64)
    if (train := data.train) and (wanted := {case.source for case in cases if case.origin == "train"}):
        named = np.flatnonzero([name in wanted for name in train.names])
        sources = data.admit(train, named, "Reading the training set", progress)[0]
        by_content = {(train.names[row], train.digests[train.names[row]]): row for row in sources.tolist()}
        found = ((case, by_content.get((case.source, case.digest))) for case in cases if case.origin == "train")
        labels |= {case.id: int(data.train_classes[row]) for case, row in found if row is not None}
    if not (kept := [case for case in cases if case.id in labels]):
        return Examples(data.pool_inputs, sources[:0], sources[:0], 0), [], sources[:0]
    bank = data.open_cases([case.name for case in kept])
    rows = data.admit(bank, np.arange(len(kept)), "Reading the generated cases", progress)[0]
    used = [kept[row].id for row in rows]
    return Examples(bank.inputs, rows, np.array([labels[number] for number in used]), 0), used, sources
