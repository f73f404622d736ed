"""The `failrank` command."""

import io
import json
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout

from failrank.devices import use_device
from failrank.errors import FailrankError, cause_of
from failrank.printable import printable, printable_lines

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every name.
    exit_code = 0
    started = time.monotonic()
    try:
        from failrank.cli.arguments import build_parser  # Slow enough to be interrupted.

        options = build_parser().parse_args(argv)
        options.started = started
        if getattr(options, "device", None):
            use_device(options.device)
        # The user's model code may print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr):
            result = options.run(options)
        if result is not None:
            exit_code = result.exit_code
            print(json.dumps(result.value) if options.json else printable_lines(result.text.split("\n")), flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        sys.stdout = sys.stderr
    except FailrankError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error))
    except MemoryError:
        return _fail("there is not enough free memory for this")
    except KeyboardInterrupt:
        print("failrank: cancelled", file=sys.stderr)
        return _INTERRUPTED
    return exit_code


def _fail(message: str) -> int:
    print(f"failrank: error: {printable(message)}", file=sys.stderr)
    return 1
