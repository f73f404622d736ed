"""Label the images that your classifier most likely gets wrong.

The names here are the public API. Every module below is private and may change.
"""

from failrank.errors import FailrankError
from failrank.project import Project
from failrank.records import Answer, QueueEntry

__all__ = ["Answer", "FailrankError", "Project", "QueueEntry"]
