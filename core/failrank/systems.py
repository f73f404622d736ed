"""Which operating system's precautions to take."""

import os
import sys

# Set to "darwin" or "win32", it takes that system's precautions on any other, in worker processes too.
VARIABLE = "FAILRANK_SYSTEM"


def system() -> str:
    return os.environ.get(VARIABLE) or sys.platform
