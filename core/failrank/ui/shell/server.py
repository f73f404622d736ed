"""Starting Streamlit on the launcher."""

import os
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

from failrank.errors import FailrankError, cause_of
from failrank.formats.text import read_text
from failrank.ui.shell import access

_LAUNCHER = Path(__file__).parents[1] / "launcher" / "launch.py"
_OIDC_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
_DEFAULT_PORTS = range(8501, 8601)
# .streamlit/config.toml repeats these for `streamlit run app.py`.
OPTIONS = {
    "browser.gatherUsageStats": "false",
    "client.disableDataExport": "true",  # A table's own download would not guard against formulas.
    "client.toolbarMode": "viewer",
    "runner.magicEnabled": "false",
    "runner.postScriptGC": "false",
    "server.fileWatcherType": "none",
    "server.showEmailPrompt": "false",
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


def run_server(project: Path | None, host: str, port: int, open_browser: bool) -> None:
    """Serve in this process until it is stopped."""
    from streamlit.web.cli import main

    options = OPTIONS | {"server.address": host, "server.port": str(port)}
    if not open_browser:
        options["server.headless"] = "true"
    arguments = [f"--{name}={value}" for name, value in options.items()]
    if access.is_shared():
        # Without an address to print, Streamlit would ask the internet for this machine's.
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
        arguments += ["--client.showErrorDetails=none", f"--browser.serverAddress={shown}"]
    else:
        # Refusing other Host headers keeps web pages from reaching the app by DNS rebinding.
        arguments += [f"--server.allowedHosts={name}" for name in dict.fromkeys([host, "localhost", "127.0.0.1"])]
    sys.stdout = sys.__stdout__
    main(["run", str(_LAUNCHER), *arguments, "--", *([str(project)] if project else [])], prog_name="streamlit")
