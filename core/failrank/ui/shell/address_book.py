"""What a project is called in a page's address, and on the page.

An address holds no path. It shows nobody the server's folders, and a link on some web page cannot make the app open
a folder, and so run a model's code, that its user never opened.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from failrank.errors import FailrankError
from failrank.files import atomic_write

_ADDRESS = re.compile(r"[\w-]{0,40}-[0-9a-f]{10}")


def address_of(path: Path) -> str:
    """The folder's name, and a hash of its resolved path."""
    name = "-".join(re.findall(r"\w+", path.name))[:40]
    return f"{name}-{hashlib.sha256(bytes(path)).hexdigest()[:10]}"


def remember(path: Path) -> None:
    """Let the project's address outlast this server. A home folder that cannot be written must not stop the app."""
    if recall(address := address_of(path)) != path:
        with suppress(FailrankError), atomic_write(_book() / address) as stream:
            stream.write(bytes(path))


def recall(address: str) -> Path | None:
    with suppress(OSError):
        if _ADDRESS.fullmatch(address):
            return Path(os.fsdecode((_book() / address).read_bytes()))
    return None


def distinct_name(path: Path, known: Iterable[Path]) -> str:
    """The shortest end of the path that no other known path has."""
    others = [other.parts for other in known if other != path]
    parts = path.parts
    ends = (parts[-length:] for length in range(1, len(parts) + 1))
    return str(PurePath(*next(end for end in ends if all(other[-len(end) :] != end for other in others))))


def state_folder() -> Path:
    """Where the app keeps what belongs to this user of the machine, and not to a project."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "failrank"


def _book() -> Path:
    return state_folder() / "addresses"
