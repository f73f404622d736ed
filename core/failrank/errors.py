"""The one error that users are meant to see."""


class FailrankError(Exception):
    """Bad input or a failed step. The message is one line that names the file and the cause."""


def cause_of(error: BaseException) -> str:
    """Another library's error as one short line, to quote in a FailrankError."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
