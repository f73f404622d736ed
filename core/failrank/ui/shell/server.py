"""Starting Streamlit on the launcher, behind the guard."""

import inspect
import os
import re
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.formats.text import read_text
from failrank.ranking.selector import Options
from failrank.ui.shell import access

_LAUNCHER = Path(__file__).parents[1] / "launcher" / "launch.py"
_OIDC_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
_DEFAULT_PORTS = range(8501, 8601)
_SWITCH_SECONDS = 0.0005
# What is passed to Streamlit outranks every config.toml and environment variable. The checkout's
# .streamlit/config.toml repeats these for `streamlit run app.py`.
OPTIONS: dict[str, object] = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.disableDataExport": True,  # A table's own download would not guard against formulas.
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "global.e2eTest": False,  # It would let a browser stop the server.
    "runner.fastReruns": False,  # Or a run that is still ending can clear the click that starts the next one.
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "server.corsAllowedOrigins": [],
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.enableStaticServing": False,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1000,  # MB, so that the largest download can come back.
    "server.scriptHealthCheckEnabled": False,
    "server.showEmailPrompt": False,
    "server.unsafeMetricsUserAttributes": [],
    "server.xsrfCookiePartitioned": False,
    "server.xsrfCookieSameSite": "lax",
    "theme.light.primaryColor": "#0b6bcb",
    "theme.dark.primaryColor": "#2f80d8",
}


def set_sign_in(password_file: Path | None, allowed: list[str] | None, project: str | None) -> None:
    if password_file:
        if not (password := read_text(password_file).strip()):
            raise FailrankError("is empty", path=password_file)
        os.environ[access.PASSWORD] = password
    if allowed:
        if wrong := next((entry for entry in allowed if "@" not in entry), None):
            raise FailrankError(f"--allow {wrong}: needs an e-mail address, or @ and a domain")
        os.environ[access.ALLOWED] = " ".join(allowed)
    if access.is_shared() and project is None:
        raise FailrankError("name the PROJECT to serve: those who sign in cannot open one")
    if access.uses_oidc():
        _check_oidc()


def _check_oidc() -> None:
    import streamlit as st

    if find_spec("authlib") is None:
        raise FailrankError("--allow needs Authlib; install failrank with its extra `oidc`")
    try:
        missing = [key for key in _OIDC_KEYS if key not in st.secrets["auth"]]
    except Exception:  # No file, no section, or no valid TOML.
        missing = list(_OIDC_KEYS)
    if missing:
        raise FailrankError(f"--allow needs a section [auth] with {', '.join(missing)}", path=".streamlit/secrets.toml")


def choose_port(host: str, port: int | None) -> int:
    """A port that is free on `host`, which needs sign-in unless it is a loopback address."""
    access.check_host(host)
    if port is not None and not 0 < port < 2**16:
        raise FailrankError(f"--port {port}: must be from 1 to 65535")
    failure = ""
    for candidate in [port] if port else _DEFAULT_PORTS:
        try:
            _try_port(host, candidate)
        except OSError as error:
            failure = f"port {candidate}: {cause_of(error)}"
        else:
            return candidate
    raise FailrankError(failure)


def _try_port(host: str, port: int) -> None:
    """Binds without listening, or a script that waits for the port could take this trial for the app."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
        if os.name == "posix":  # A server that has just stopped must not hold the port.
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if trial.family == socket.AF_INET6:
            trial.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        trial.bind((host, port))


def check_base_path(base_path: str | None) -> None:
    if base_path and not re.fullmatch(r"/?([\w~-][\w.~-]*(/|\Z))*", base_path, re.ASCII):
        raise FailrankError(f"--base-path {base_path}: must be a path such as /labels, of letters, digits and . _ ~ -")


def _send_at_once(port: int) -> None:
    """Streamlit binds its socket in a way that leaves Nagle's algorithm on, which holds each small reply for 40 ms."""
    import psutil

    for each in psutil.Process().net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and each.laddr.port == port and each.fd >= 0:  # Windows tells no fd.
            with socket.fromfd(each.fd, each.family, each.type) as listener:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Its connections inherit that.


def _warm_up(project: Path) -> None:
    """Do what the first visitor would otherwise wait for."""
    from PIL import Image

    from failrank.ui.shell.session import server

    Image.preinit()
    with suppress(FailrankError):  # The page will meet it too, and show it.
        workspace = server().open(project)
        # A large pool's ranker would keep the grid waiting, which needs none.
        if workspace.is_ready() and not workspace.signals.is_large:
            workspace.rank(0, workspace.default_selector, Options(), background=True)
    for module in ("failrank.ui.label.page", "failrank.ui.map.page", "streamlit.emojis", "click", "scipy.optimize"):
        import_module(module)
    inspect.stack()  # Streamlit's first element calls it, and the first call resolves the path of every module.


def run_server(project: Path | None, host: str, port: int, open_browser: bool, base_path: str | None = None) -> None:
    """Serve in this process until it is stopped."""
    import streamlit as st
    from starlette.middleware import Middleware
    from starlette.types import ASGIApp

    from failrank.ui.shell.gate.guard import Guard
    from failrank.ui.shell.routes import with_routes

    shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    options = OPTIONS | {
        "browser.serverAddress": shown,  # Without an address to print, Streamlit would ask the internet for one.
        "browser.serverPort": port,
        "server.address": host,
        "server.allowedHosts": [],  # The guard decides.
        "server.baseUrlPath": base_path,  # None leaves it to Streamlit's own settings.
        "server.headless": None if open_browser else True,
        "server.port": port,
        "server.trustedUserHeaders": {access.LABELER_HEADER: access.LABELER_HEADER},
    }
    if access.is_shared():
        options["client.showErrorDetails"] = "none"

    # Streamlit has read its settings by the time that it calls these three.
    def base() -> str:
        return f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")

    def guarded(app: ASGIApp) -> ASGIApp:
        return Guard(with_routes(app, base()), project, port, base())

    @asynccontextmanager
    async def starting(_: object) -> AsyncIterator[None]:
        _send_at_once(port)
        if project:
            threading.Thread(target=_warm_up, args=[project], daemon=True).start()
        if not st.get_option("server.headless"):
            scheme = "https" if st.get_option("server.sslCertFile") else "http"
            threading.Thread(target=webbrowser.open, args=[f"{scheme}://{shown}:{port}{base()}/"], daemon=True).start()
        yield

    # Storing an answer lets go of Python's lock dozens of times, and waits this long for it while a ranking runs.
    sys.setswitchinterval(_SWITCH_SECONDS)
    sys.stdout = sys.__stdout__
    sys.argv = [str(_LAUNCHER), *([str(project)] if project else [])]
    # Uvicorn raises a signal again once it has shut down. Either one is the usual way to stop, and no failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        st.App(_LAUNCHER, middleware=[Middleware(guarded)], lifespan=starting).run(config=options)
