"""The command line, in which leases are older by as many seconds as the file `skipped` has bytes."""

import runpy
import time
from pathlib import Path
from types import SimpleNamespace

from failrank.workflows.label import leases

leases.time = SimpleNamespace(monotonic=lambda: time.monotonic() + Path("skipped").stat().st_size)
runpy.run_module("failrank", run_name="__main__", alter_sys=True)
