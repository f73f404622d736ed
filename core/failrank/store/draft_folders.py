"""A hidden folder to fill and then rename, so that its content appears whole or not at all."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from failrank.errors import FailrankError, cause_of

_ABANDONED_SECONDS = 3600


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    for old in parent.glob(".draft-*/"):
        with suppress(OSError, Timeout):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                with _lock(old):
                    shutil.rmtree(old)
                _lock_file(old).unlink(missing_ok=True)
    draft = parent / f".draft-{uuid.uuid4().hex}"
    try:
        draft.mkdir(parents=True)
        with _lock(draft):  # A slow attack may write nothing for hours.
            yield draft
    except OSError as error:
        raise FailrankError(f"cannot be written: {cause_of(error)}", path=parent) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            _lock_file(draft).unlink()


def _lock(draft: Path) -> FileLock:
    return FileLock(_lock_file(draft), blocking=False)


def _lock_file(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.lock")
