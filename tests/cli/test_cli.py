import errno
import json
import os
import socket
import subprocess
import sys
import tomllib

import pytest

from failrank import Project
from failrank.bundle import APP_ROOT
from failrank.cli import main
from failrank.ui.shell.server import OPTIONS, choose_port


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command):
        try:
            code = main(command.split())
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_each_command_prints_one_json_value(run, tmp_path, images, model_file):
    def value(command):
        code, out, _ = run(f"{command} --json")
        assert code == 0
        return json.loads(out)

    (tmp_path / "classes.txt").write_text("r\ng\nb\n")
    (tmp_path / "in.csv").write_text("item,label\nr/0.png,r\nr/1.png,b\n")
    model = "--model colour_model.py:load --classes classes.txt --size 8 --mean 0.5,0.5,0.5 --std 1 1 1"
    assert value(f"init p --images images {model} --encoder none")["items"] == 12
    assert value("import p in.csv")["imported"] == 2
    assert value("status p").items() >= {"labeled": 2, "failures": 1, "unlabeled": 10}.items()
    expected = [vars(entry) for entry in Project.open("p").queue(3, "margin")]
    assert value("queue p -n 3 --selector margin") == expected
    assert value("export p out.csv") == {"exported": 2, "path": "out.csv"}


def test_plain_output(run, project):
    best = project.queue(1)[0]
    assert run("queue project -n 1")[1].split() == [
        "score",
        "predicted",
        "item",
        f"{best.score:.4f}",
        best.predicted,
        best.item,
    ]
    assert "Unlabeled       600" in run("status project")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("init p --images nowhere --probs p.npy --json", "nowhere: no such folder"),
        ("init p --model m --probs p.npy", "--probs: not allowed with argument --model"),
        ("status nowhere --json", "nowhere: not a failrank project"),
        ("serve nowhere", "nowhere: not a failrank project"),
        ("import project gone.csv", "gone.csv: No such file"),
        ("export project out.docx", "cannot export as 'docx'"),
        ("export project project --format csv", "project: cannot be written"),
        ("serve project --host 0.0.0.0", "loopback only"),
        ("serve project --port 70000", "from 1 to 65535"),
    ],
)
def test_an_error_is_one_line_on_stderr(run, project, command, message):
    code, out, err = run(command)
    assert (code != 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


def test_names_that_the_terminal_cannot_show_are_escaped(tmp_path):
    Project.create(tmp_path, probs=[[1, 0]], classes=["猫", "dog"])
    command = [sys.executable, "-m", "failrank", "queue", tmp_path]
    assert rb"\u732b" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_a_busy_port_is_named(run, project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in run(f"serve project --port {port}")[2]


def test_a_port_takes_no_connection_while_it_is_tried(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    answers, close = [], socket.socket.close

    def knock_and_close(trial):
        monkeypatch.undo()
        with socket.socket() as client:
            answers.append(client.connect_ex(("127.0.0.1", port)))
        close(trial)

    monkeypatch.setattr(socket.socket, "close", knock_and_close)
    assert choose_port("127.0.0.1", port) == port
    assert answers == [errno.ECONNREFUSED]


def test_plain_streamlit_gets_the_same_options_as_serve():
    config = tomllib.loads((APP_ROOT / ".streamlit/config.toml").read_text())
    for name, expected in OPTIONS.items():
        value = config
        for part in name.split("."):
            value = value[part]
        assert value == expected
    assert config["server"]["address"] == "127.0.0.1"


def test_the_retraining_commands(run, task):
    def value(command):
        code, out, _ = run(f"{command} --json")
        assert code == 0
        return json.loads(out)

    path = task.project(holdout=None).path
    assert "cannot be measured" in run(f"retrain {path} --steps 2 --mode last-layer --no-soft-labels")[1]
    assert value(f"attach {path} --holdout task/holdout")["holdout"] == str(task.root / "holdout")
    assert "too close to call: +0.0 points" in run(f"retrain {path} --steps 2 --lr 1e-8")[1]
    record = value(f"retrain {path} --steps 80 --lr 0.02 --promote")
    assert value(f"versions {path}")[2] == record
    assert "3 (in use)" in run(f"versions {path}")[1]
    assert value(f"export-model {path} out.safetensors") == {"version": 3, "path": "out.safetensors"}
    assert task.module("out.safetensors")[0].weight.equal(task.module(record["weights"])[0].weight)
    assert [value(f"{command}")["version"] for command in (f"rollback {path}", f"promote {path} 1")] == [0, 1]
    simulate = f"simulate {path} --truth task/truth.csv --selectors maxp,random --rounds 1 --labels 5 --steps 2"
    assert "1 simulated round of 5 labels" in run(simulate)[1]


def test_help_and_status_load_no_library_that_they_do_not_use(project):
    """SciPy loads a subpackage on first use, if the code says `import scipy` and then `scipy.optimize.minimize`."""
    slow = {f"scipy.{name}" for name in ("optimize", "stats", "cluster", "spatial", "fft")}
    slow |= {"pandas", "pyarrow", "sklearn", "faiss", "torch", "streamlit"}
    code = (
        "import contextlib, sys; from failrank.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert main(['status', sys.argv[1]]) == 0; print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code, project.path], capture_output=True, text=True, check=True)
    assert "usage: failrank" in done.stdout and "failrank.project" in done.stderr
    assert not slow & set(done.stderr.split())
