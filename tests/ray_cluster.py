"""A Ray cluster of two nodes that listens on loopback only, and reaches for nothing outside."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# For the driver too, before it imports Ray.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # The head still reports that statistics are off. This is no URL, so that fails before any request.
    "RAY_USAGE_STATS_REPORT_URL": "off",
    # On any system: stay on loopback, and do not look for the route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
# `ray start` moves a second node off loopback, or refuses it. This is Ray's own way to test on one machine.
_START = """
import sys
from ray.cluster_utils import Cluster
cluster, node = Cluster(), dict(num_cpus=1, object_store_memory=100_000_000, node_ip_address="127.0.0.1")
node |= dict(dashboard_agent_listen_port=0, include_log_monitor=False)
cluster.add_node(include_dashboard=False, no_monitor=True, **node)
cluster.add_node(num_gpus=1, **node)  # Ray takes our word for the GPU.
print("address", cluster.address, flush=True)
sys.stdin.read()
"""


@dataclass
class Cluster:
    address: str
    starter: psutil.Popen

    def processes(self):
        return [self.starter, *self.starter.children(recursive=True)] if self.starter.poll() is None else []

    def hosts(self):
        """At either end of every socket of the cluster and of this process."""
        hosts = set()
        for process in [*self.processes(), psutil.Process()]:
            with suppress(psutil.NoSuchProcess):
                hosts |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
        return {host.removeprefix("::ffff:") for host in hosts}


@contextmanager
def two_nodes():
    # Not pytest's folder, which is too long a path for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file the head asks the clouds' metadata addresses where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | PRIVATE | {"HOME": home, "RAY_TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen([sys.executable, "-c", _START], cwd=home, env=environment, **pipes) as starter:
            cluster = Cluster("", starter)
            try:
                cluster.address = next(line.split()[1] for line in starter.stdout if line.startswith("address"))
                yield cluster
            finally:
                # By id, since `ray stop` would end every Ray on the machine.
                for process in cluster.processes():
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
