"""With this folder on PYTHONPATH, each Python process notes in the file $LOADED when it loads faiss or torch."""

import atexit
import gc
import os
import sys


def _note(event, arguments):
    if event == "import" and arguments[0] in ("faiss", "torch"):
        with open(os.environ["LOADED"], "a") as stream:  # noqa: PTH123
            stream.write(f"{os.getpid()} {arguments[0]}\n")


sys.addaudithook(_note)
# As in tests/startup/sitecustomize.py, which this file hides.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
