"""Label the images that your classifier most likely gets wrong.

The names here are the public API. Every module below is private and may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from failrank.errors import FailrankError

if TYPE_CHECKING:
    from failrank.devices import use_device
    from failrank.evaluation.learners.checking import check_learner
    from failrank.generation.relations import Relation, RelationResult, same_class, transformation, within_mse
    from failrank.project import Project
    from failrank.ranking.registry import register_selector
    from failrank.ranking.selector import Selector, Signals
    from failrank.records import Answer, Estimate, QueueEntry
    from failrank.workflows.certify.files import verify

# ONNX Runtime reports to its maker unless this is set before it loads, which a user's model file may do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Answer",
    "Estimate",
    "FailrankError",
    "Project",
    "QueueEntry",
    "Relation",
    "RelationResult",
    "Selector",
    "Signals",
    "check_learner",
    "register_selector",
    "same_class",
    "transformation",
    "use_device",
    "verify",
    "within_mse",
]

_HOMES = {
    "Answer": "records",
    "Estimate": "records",
    "Project": "project",
    "QueueEntry": "records",
    "Selector": "ranking.selector",
    "Signals": "ranking.selector",
    "check_learner": "evaluation.learners.checking",
    "register_selector": "ranking.registry",
    "use_device": "devices",
    "verify": "workflows.certify.files",
    **dict.fromkeys(
        ("Relation", "RelationResult", "same_class", "transformation", "within_mse"), "generation.relations"
    ),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line is ready for Ctrl+C before NumPy and SciPy load."""
    if name not in _HOMES:
        raise AttributeError(f"module 'failrank' has no attribute {name!r}")
    return getattr(import_module(f"failrank.{_HOMES[name]}"), name)
