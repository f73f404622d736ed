"""Who may use the server. It is set through the environment, so that `streamlit run` obeys it too."""

import hmac
import ipaddress
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from failrank.errors import FailrankError
from failrank.records import checked_name

PASSWORD = "FAILRANK_PASSWORD"
ALLOWED = "FAILRANK_ALLOW"
# The guard names who has signed in by this header, which Streamlit puts into `st.user` under the same key.
LABELER_HEADER = "X-Failrank-Labeler"
_SHORTEST_PASSWORD = 8
_WRONG_GUESS_SECONDS = 1.0
# The second is Microsoft Entra's, which does not send the first.
_VERIFIED_CLAIMS = ("email_verified", "xms_edov")
_guessing = threading.Lock()


def is_shared() -> bool:
    """Whether people sign in. Then each is taken to be remote, as a proxy or a tunnel hides where they are."""
    return bool(os.environ.get(PASSWORD)) or uses_oidc()


def uses_oidc() -> bool:
    return bool(_allowed())


def check_host(host: str | None) -> None:
    """None is Streamlit's own default, every interface."""
    given = os.environ.get(PASSWORD)
    if given and uses_oidc():
        raise FailrankError("give either a password or --allow, and not both")
    if given and len(given) < _SHORTEST_PASSWORD:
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


def check_request(headers: Mapping[str, str], signed_in_at: str | None = None) -> None:
    """Refuse a request that another site's page has made. To a browser, another port is another origin.

    `signed_in_at` is the origin of the form by which this browser signed in. It counts as the server's own, since a
    proxy may rewrite the Host header.
    """
    host = headers.get("host", "").lower()
    # A name that is not loopback's may be any site's, pointed here by DNS rebinding.
    if not (is_shared() or is_loopback(_host_name(host))):
        raise FailrankError("Without sign-in, this server answers only as localhost or at a loopback address.")
    origin = headers.get("origin")
    if origin in (None, signed_in_at, f"http://{host}", f"https://{host}"):
        return
    # No page can set this header. Browsers send it only over TLS or to loopback, and not always for a websocket.
    if headers.get("sec-fetch-site") != "same-origin":
        raise FailrankError(
            "This request came from another site's page. If there is a proxy, it must pass on the Host header "
            "with its port."
        )


def name_by_password(name: str, guess: str) -> str:
    """The name to sign in under. Guesses take turns, and a wrong one is slow."""
    if not name.strip():
        raise FailrankError("Give your name. It is stored with each of your labels.")
    with _guessing:
        if not hmac.compare_digest(_bytes(guess), password()):
            time.sleep(_WRONG_GUESS_SECONDS)
            raise FailrankError("That is not the password.")
    return checked_name(name)


def name_by_claims(claims: Mapping[str, object]) -> str:
    """The address in an ID token, if it is allowed and the provider says that it is verified."""
    email = str(claims.get("email") or "").lower()
    if not is_allowed(email):
        raise FailrankError(f"{email or 'This account'} is not among the addresses that may use this server.")
    # Some providers send the value as text.
    if {str(claims[name]).lower() for name in _VERIFIED_CLAIMS if name in claims} != {"true"}:
        raise FailrankError(f"The sign-in provider does not say that {email} is verified.")
    return email


def is_allowed(email: str) -> bool:
    email = email.lower()
    return "@" in email and any(entry in (email, f"@{email.rpartition('@')[2]}") for entry in _allowed())


def password() -> bytes:
    return _bytes(os.environ[PASSWORD])


def _host_name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _allowed() -> list[str]:
    return os.environ.get(ALLOWED, "").lower().replace(",", " ").split()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
