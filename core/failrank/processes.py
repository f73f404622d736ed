"""What failrank's own background processes share: their environment, and their low priority."""

import os
from contextlib import suppress
from pathlib import Path

# How long a cancelled worker gets to clean up.
GRACE_SECONDS = 3.0


_NICENESS = 19


def worker_environment() -> dict[str, str]:
    numba_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "failrank" / "numba"
    # Threads that spin for long crawl once labeling takes a core from one of them.
    return {"NUMBA_CACHE_DIR": str(numba_cache), "GOMP_SPINCOUNT": "5000", **os.environ}


def yield_to_labeling() -> None:
    if not hasattr(os, "nice") or os.environ.get("FAILRANK_NICE") == "0":
        return
    os.nice(_NICENESS)
    # Linux shares the cores evenly between sessions first, and the browser is in another than ours.
    with suppress(OSError):
        if os.getsid(0) != os.getpid():
            os.setsid()
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
