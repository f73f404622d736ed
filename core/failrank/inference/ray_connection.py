"""Joining a Ray cluster that the user has started. None is ever started from here."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from failrank.errors import FailrankError, cause_of

_ANSWER_SECONDS = 3
# Ray speaks gRPC. Its server answers this greeting with HTTP/2 settings, a frame of type 4.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_SETTINGS = b"\x04"


def check_cluster(address: str) -> None:
    """Fails in moments, where Ray itself would try for minutes."""
    if find_spec("ray") is None:
        raise FailrankError(
            "a cluster needs Ray; install the extra with `pip install '.[ray]'` in failrank's folder", path=address
        )
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise FailrankError("a Ray address is the head's HOST:PORT, as in 127.0.0.1:6379", path=address)
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_GREETING)
                with connection.makefile("rb") as answer:
                    if answer.read(4)[3:] != _SETTINGS:
                        raise FailrankError("answers, but not as the head of a Ray cluster does", path=address)
    except (OSError, UnicodeError) as error:
        raise FailrankError(f"no Ray cluster answers there: {cause_of(error)}", path=address) from error


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Around several calls of `index_images`, it keeps the workers' processes. With no address it does nothing."""
    if address is None:
        yield
        return
    check_cluster(address)
    ray = _quiet_ray(address)
    if ray.is_initialized():
        if not (joined := ray.get_runtime_context().gcs_address).endswith(address[address.rindex(":") :]):
            raise FailrankError(f"this process has already joined the Ray cluster at {joined}", path=address)
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except Exception as error:
            advice = f"this machine must be one of its nodes (ray start --address {address}) and have its token"
            raise FailrankError(f"cannot join the Ray cluster; {advice}: {cause_of(error)}", path=address) from error
        yield
    finally:
        # A process that stayed joined would be ended by Ray once the cluster stops.
        ray.shutdown()
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


def _quiet_ray(address: str) -> Any:
    # Ray reads these on import. Without the second, a call that finds no cluster would start one.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")
    try:
        import ray.data
    except Exception as error:
        raise FailrankError(f"Ray Data cannot be imported: {cause_of(error)}", path=address) from error
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    return ray


def cluster_named(ray: object) -> str | None:
    """The address of a Ray cluster, or None for this machine."""
    if ray is not None and not (isinstance(ray, str) and ray.strip()):
        raise FailrankError(f"ray: must be a cluster's address, or none, not {ray!r:.60}")
    return None if ray in (None, "none") else str(ray)
