"""The process behind `run_apart`: it reads pickled searches, and writes their progress and their results."""

import os
import pickle
import signal
import sys

from failrank.errors import cause_of


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent to act on.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # faiss may print.

    def reply(kind: str, value: object) -> None:
        pickle.dump((kind, value), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            reply("result", pickle.load(sys.stdin.buffer)(lambda *step: reply("progress", step)))
        except Exception as error:
            reply("error", f"{type(error).__name__}: {cause_of(error)}")
            return


if __name__ == "__main__":
    main()
