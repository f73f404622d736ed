"""The proofs of sign-in that browsers keep in a cookie."""

import hashlib
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from itsdangerous import BadData, URLSafeTimedSerializer

from failrank.errors import FailrankError, cause_of

LIFETIME_SECONDS = 14 * 86400


@dataclass(frozen=True)
class Ticket:
    text: str
    name: str
    origin: str | None  # of the page that signed in


class Tickets:
    """A ticket holds while its signature does and the folder has an empty file named by its hash.

    So a sign-in and a sign-out both outlast a restart, another secret ends every ticket, and a copy of the folder
    signs nobody in.
    """

    def __init__(self, folder: Path, secret: bytes) -> None:
        self._folder = folder
        # Slow to derive, so that a ticket is no quick way to try passwords.
        key = hashlib.scrypt(secret, salt=b"failrank ticket", n=2**15, r=8, p=3, maxmem=2**26)
        self._signer = URLSafeTimedSerializer(key, signer_kwargs={"digest_method": hashlib.sha256})

    def issue(self, name: str, origin: str | None) -> Ticket:
        text = self._signer.dumps([name, origin, secrets.token_urlsafe(16)])
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(text).touch()
        except OSError as error:
            raise FailrankError(f"The server cannot store the sign-in: {cause_of(error)}.") from error
        for file in self._folder.iterdir():
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - LIFETIME_SECONDS:
                    file.unlink()
        return Ticket(text, name, origin)

    def read(self, text: str) -> Ticket | None:
        with suppress(BadData, OSError):
            name, origin, _ = self._signer.loads(text, max_age=LIFETIME_SECONDS)
            if self._file(text).exists():
                return Ticket(text, name, origin)
        return None

    def revoke(self, ticket: Ticket) -> None:
        try:
            self._file(ticket.text).unlink(missing_ok=True)
        except OSError as error:
            raise FailrankError(f"You are still signed in. The server cannot end it: {cause_of(error)}.") from error

    def _file(self, text: str) -> Path:
        return self._folder / hashlib.sha256(text.encode()).hexdigest()
