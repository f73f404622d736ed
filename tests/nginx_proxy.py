"""nginx on loopback, with the configuration that docs/reference/teams.md gives and nothing of the system's."""

import re
import subprocess
from contextlib import contextmanager

from app_server import free_port, is_listening, wait_until
from failrank.bundle import APP_ROOT

_CERTIFY = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem"
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def running_nginx(program, folder, server, changes=None):
    """Yields its address, by a name that is not the server's own. Chromium takes *.localhost for loopback."""
    folder.mkdir()
    port = free_port()
    subprocess.run([*_CERTIFY.split(), "-out", "cert.pem"], cwd=folder, check=True, capture_output=True)
    (site,) = re.findall(r"```nginx\n(.*?)```", (APP_ROOT / "docs/reference/teams.md").read_text(), re.DOTALL)
    own = {":8501": f":{server.port}", "listen 443": f"listen 127.0.0.1:{port}", "/etc/ssl/failrank": str(folder)}
    for old, new in ((changes or {}) | own).items():
        assert old in site
        site = site.replace(old, new)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in _TEMPORARY)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {paths} {site} }}"
    )
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_until(lambda: is_listening(process, port))
        yield f"https://team.localhost:{port}"
    finally:
        process.kill()
        process.wait()
