"""Starting Streamlit on the launcher, for this machine only."""

import ipaddress
import socket
import sys
from pathlib import Path

from failrank.errors import FailrankError, cause_of

_LAUNCHER = Path(__file__).with_name("launcher") / "launch.py"
_USUAL_PORTS = range(8501, 8601)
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


def choose_port(host: str, port: int | None) -> int:
    """A port that is free on `host`, which must be a loopback address."""
    if not _is_loopback(host):
        raise FailrankError(
            f"--host {host}: the app has no sign-in and can run model code, so it listens on loopback only; "
            "from another machine, use `ssh -L 8501:127.0.0.1:8501`"
        )
    if port is not None and not 0 < port < 2**16:
        raise FailrankError(f"--port {port}: must be from 1 to 65535")
    failure = ""
    for candidate in [port] if port else _USUAL_PORTS:
        try:
            socket.create_server((host, candidate), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            failure = f"port {candidate}: {cause_of(error)}"
        else:
            return candidate
    raise FailrankError(failure)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def run_server(project: Path | None, host: str, port: int, open_browser: bool) -> None:
    """Serve in this process until it is stopped."""
    from streamlit.web.cli import main

    options = OPTIONS | {"server.address": host, "server.port": str(port)}
    if not open_browser:
        options["server.headless"] = "true"
    arguments = [f"--{name}={value}" for name, value in options.items()]
    # Refusing other Host headers keeps web pages from reaching the app by DNS rebinding.
    arguments += [f"--server.allowedHosts={name}" for name in dict.fromkeys([host, "localhost", "127.0.0.1"])]
    sys.stdout = sys.__stdout__
    main(["run", str(_LAUNCHER), *arguments, "--", *([str(project)] if project else [])], prog_name="streamlit")
