"""Starts `python -m` commands by forking a process that has done their imports, which take seconds each time."""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_PAGES = ("certify", "compare", "label", "map", "project", "report", "retrain", "stress")
# Not UMAP, which reads its settings from the environment on import.
_IMPORTS = (
    "failrank.cli.arguments",
    "failrank.workflows.retrain.learning_curves",
    "failrank.workflows.retrain.real_round",
    "failrank.workflows.stress.running",
    "failrank.workflows.certify.images",
    *(f"failrank.ui.{name}.page" for name in _PAGES),
    "failrank.ui.shell.gate.guard",
    "failrank.ui.shell.routes",
    "faiss",
    "pandas",
    "plotly.graph_objects",
    "scipy.stats",
    "streamlit.emojis",
    "streamlit.material_icon_names",
    "streamlit.web.cli",
    "torch._dynamo",
    "torch_geometric.nn",
    "uvicorn.protocols.http.h11_impl",
    "uvicorn.protocols.websockets.auto",
)
# While a file of this name is in its folder, a job does not begin, unless it is cancelled.
HOLD = "hold-jobs"
# Set before any test changes its own, or what the first one installs would be there for all.
origin_environment = None
_address = None
_exit_codes = []


def popen(command, **options):
    """As `subprocess.Popen`. A fork is not safe on macOS, nor for a GPU."""
    if sys.platform != "linux" or options.get("env", os.environ).get("FAILRANK_DEVICE") != "cpu":
        return subprocess.Popen(command, **options)
    return Forked(command, **options)


def fork_jobs(replace=setattr):
    """From here on, this process starts its workers and indexers warm."""
    for name in ("failrank.jobs.background", "failrank.jobs.resident", "failrank.workflows.ingest.staged.control"):
        replace(import_module(name), "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": popen}))


def scan_components_once():
    """Or each server and each `AppTest` reads the metadata of all installed packages."""
    scanner = import_module("streamlit.components.v2.manifest_scanner")
    scanner.scan_component_manifests = cache(scanner.scan_component_manifests)
    scanner.scan_component_manifests()


class Forked:
    """The part of `subprocess.Popen` that the package and the tests use."""

    def __init__(self, command, cwd=".", env=os.environ, start_new_session=False, stdin=0, stdout=1, stderr=2):
        self.stdin = self.stdout = self.stderr = self.returncode = None
        self._reading = threading.Lock()
        self._keeper = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._keeper.connect(_address or _start_origin())
        request = [list(map(str, command[1:])), os.path.realpath(cwd), dict(env), start_new_session]
        with ExitStack() as theirs:
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            descriptors = [self._descriptor(name, stream, theirs) for name, stream in streams.items()]
            socket.send_fds(self._keeper, [json.dumps(request).encode()], descriptors)
        self.pid = int(self._keeper.recv(32))

    def _descriptor(self, name, stream, theirs):
        if stream == subprocess.PIPE:
            reader, writer = map(open, os.pipe(), ("rb", "wb"))
            own, stream = (writer, reader) if name == "stdin" else (reader, writer)
            setattr(self, name, own)
            theirs.enter_context(stream)
        elif stream == subprocess.DEVNULL:
            stream = theirs.enter_context(os.fdopen(os.open(os.devnull, os.O_RDWR)))
        return stream if isinstance(stream, int) else stream.fileno()

    def wait(self):
        with self._reading:
            if self.returncode is None:
                with self._keeper:
                    self.returncode = int(self._keeper.recv(32))
        return self.returncode

    def poll(self):
        with suppress(OSError, ValueError):  # Another thread's `wait` has closed the socket.
            if not select.select([self._keeper], [], [], 0)[0]:
                return None
        return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self.wait()

    def kill(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


@cache
def _start_origin():
    """It ends with this process, when its standard input closes."""
    folder = tempfile.TemporaryDirectory()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"{folder.name}/origin")
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        origin = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=origin_environment)
        atexit.register(lambda: (origin.kill(), origin.communicate(), folder.cleanup()))
        return listener.getsockname()


def _serve(listener):
    """Returns in each new process, with its request. A keeper stays between, to tell the id and the exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            request, descriptors, _, _ = socket.recv_fds(client, 2**20, 3)
            if not (child := os.fork()):
                return descriptors, *json.loads(request)
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(OSError):
                client.send(b"%d" % child)
                client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    sys.exit()


def _become(descriptors, arguments, folder, environment, new_session):
    for standard, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    if new_session:
        os.setsid()
    os.chdir(folder)
    while Path(HOLD).exists() and not select.select([0], [], [], 0.05)[0]:
        pass
    if environment.get("PYTHONPATH") != os.environ.get("PYTHONPATH"):
        sys.path[:0] = environment.get("PYTHONPATH", "").split(os.pathsep)
        sys.modules["failrank.ranking.registry"]._plugins._waiting = None  # It looks for plug-ins again.
    os.environ.clear()
    os.environ.update(environment)
    # Or forks would agree by chance where new processes do not.
    np.random.seed()  # noqa: NPY002
    sys.modules["torch"].default_generator.seed()
    if arguments[0] != "-P":
        sys.path.insert(0, folder)
    sys.argv = arguments[arguments.index("-m") + 1 :]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        _exit_codes.append(0)
    except SystemExit as stop:
        if isinstance(stop.code, int):
            _exit_codes.append(stop.code)
        raise


def _leave():
    """The last exit handler. Taking the modules apart would copy most of the memory that a fork shares."""
    for code in _exit_codes:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)


if __name__ == "__main__":
    atexit.register(_leave)
    gc.disable()
    for _name in _IMPORTS:
        import_module(_name)
    fork_jobs()
    scan_components_once()
    gc.freeze()
    gc.enable()
    _listener = socket.socket(fileno=int(sys.argv[1]))
    _address = _listener.getsockname()
    _become(*_serve(_listener))
