"""What another process does to a project that it keeps open."""

import csv
import shutil
import time
from functools import cache

from failrank import FailrankError, Project


@cache
def opened(path):
    return Project.open(path)


def act(path, verb, *arguments):
    """It gives the refusal, if any. The cache is deleted after a pause, at some stage of the others' work."""
    if verb == "delete_cache":
        time.sleep(*arguments)
        shutil.rmtree(path / "cache", ignore_errors=True)
        return None
    try:
        getattr(opened(path), verb)(*arguments)
    except FailrankError as error:
        return str(error)
    return None


def figures(path, export):
    project = opened(path)
    status = project.status()
    # Opening it anew also computes a deleted cache again, without which an export has no predictions.
    assert Project.open(path).status() == status
    project.export_labels(export)
    return {
        **{key: status[key] for key in ("items", "version", "labeled", "failures", "unlabeled")},
        "labels": project.labels(),
        "queue": {entry.item: entry.predicted for entry in project.queue(1000, "maxp")},
        "export": rows_of(export),
        "accuracy": None if status["unlabeled"] else project.estimate().accuracy,
    }


def rows_of(export):
    with export.open(encoding="utf-8-sig") as stream:
        return {row["item"]: (row["label"], row["predicted"]) for row in csv.DictReader(stream)}
