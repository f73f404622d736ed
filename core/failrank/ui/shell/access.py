"""Who may use the server. It is set through the environment, so that `streamlit run` obeys it too."""

import base64
import hashlib
import hmac
import ipaddress
import os
import threading
import time
from contextlib import suppress
from functools import cache

from failrank.errors import FailrankError

PASSWORD = "FAILRANK_PASSWORD"
ALLOWED = "FAILRANK_ALLOW"
SIGNED_IN_DAYS = 14
_SHORTEST_PASSWORD = 8
_WRONG_GUESS_SECONDS = 1.0
_guessing = threading.Lock()


def is_shared() -> bool:
    """Whether people sign in. Then each is taken to be remote, as a proxy or a tunnel hides where they are."""
    return bool(os.environ.get(PASSWORD)) or uses_oidc()


def uses_oidc() -> bool:
    return bool(_allowed())


def check_host(host: str | None) -> None:
    """None is Streamlit's own default, every interface."""
    password = os.environ.get(PASSWORD)
    if password and uses_oidc():
        raise FailrankError("give either a password or --allow, and not both")
    if password and len(password) < _SHORTEST_PASSWORD:
        raise FailrankError(f"the password needs {_SHORTEST_PASSWORD} characters or more")
    if not (is_shared() or is_loopback(host or "")):
        raise FailrankError(
            f"--host {host or '0.0.0.0'}: without sign-in the app listens on loopback only, since it can run model "
            f"code; set {PASSWORD}, or give --password-file or --allow"
        )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_password(guess: str) -> bool:
    """Guesses take turns, and a wrong one is slow."""
    with _guessing:
        right = hmac.compare_digest(_bytes(guess), _bytes(os.environ[PASSWORD]))
        time.sleep(0 if right else _WRONG_GUESS_SECONDS)
    return right


def is_allowed(email: str) -> bool:
    email = email.lower()
    return "@" in email and any(entry in (email, f"@{email.rpartition('@')[2]}") for entry in _allowed())


def ticket_for(name: str) -> str:
    """Proof of a sign-in, for a cookie. It outlasts a restart, and ends when the password changes."""
    claim = f"{int(time.time()) + SIGNED_IN_DAYS * 86400}.{base64.b16encode(name.encode()).decode()}"
    return f"{claim}.{_signature(claim)}"


def name_on(ticket: str) -> str | None:
    with suppress(ValueError):
        expiry, name, signature = ticket.split(".")
        if hmac.compare_digest(_bytes(signature), _bytes(_signature(f"{expiry}.{name}"))) and int(expiry) > time.time():
            return base64.b16decode(name).decode()
    return None


def _signature(claim: str) -> str:
    return hmac.new(_key(os.environ[PASSWORD]), _bytes(claim), "sha256").hexdigest()


@cache
def _key(password: str) -> bytes:
    """Slow to derive, so that a ticket is no quick way to try passwords."""
    return hashlib.scrypt(_bytes(password), salt=b"failrank ticket", n=2**15, r=8, p=3, maxmem=2**26)


def _allowed() -> list[str]:
    return os.environ.get(ALLOWED, "").lower().replace(",", " ").split()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
