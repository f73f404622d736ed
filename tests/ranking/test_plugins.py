"""Selectors in separate installed packages, which failrank finds by their entry points."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from failrank.ranking import registry
from failrank.ranking.plugins import Plugins
from failrank.ranking.registry import SELECTORS
from failrank.workspace import Workspace
from plugin_packages import install, install_example, put_on_path, selector_source

LISTS_SELECTORS = "from failrank.ranking.registry import SELECTORS\nlist(SELECTORS)\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages for this process and its children. Nothing from it stays registered or imported."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(put_on_path(site, monkeypatch))
    monkeypatch.setattr(registry, "_plugins", Plugins(registry._plugins._reserved))
    yield site
    for file in site.glob("*.py"):
        sys.modules.pop(file.stem, None)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=120)


def test_the_commands_find_the_package_in_the_docs_beside_a_broken_one(site, project):
    install_example(site)
    install(site, "noisy", "print('loading')\nraise OSError('no weights')")
    done = python("-m", "failrank", "compare", project.path, "--selectors", "outvoted", "maxp", "--json")
    warning = "Left out the selector plug-in own of noisy: noisy:Own: OSError: no weights"
    assert done.stderr.splitlines()[:2] == ["loading", warning]
    assert done.stderr.count("noisy:Own") == 1

    signals = Workspace(project.path).signals
    shares = [
        np.mean([signals.probs[other].argmax() != own.argmax() for other in others])
        for own, others in zip(signals.probs, signals.neighbors, strict=True)
    ]
    picks = json.loads(done.stdout)["selectors"][0]["picks"]
    assert [pick["score"] for pick in picks] == sorted(shares, reverse=True)[:50]
    assert all(pick["score"] == shares[int(pick["item"])] for pick in picks)
    done = python("-m", "failrank", "queue", project.path, "--selector", "outvoted", "-n", 50, "--json")
    assert json.loads(done.stdout) == picks
    assert "outvoted          The share of look-alike" in python("-m", "failrank", "selectors", project.path).stdout


def test_only_a_need_for_plugins_imports_them_and_none_loads_torch(site, project):
    install(site, "light", "from failrank import Project, Signals\n" + selector_source("light"))
    code = (
        "import sys, failrank; project = failrank.Project.open(sys.argv[1])\n"
        "for name in 'failrank', 'light':\n"
        "    project.queue(1, name); print(sorted({'light', 'torch', 'streamlit'} & set(sys.modules)))"
    )
    assert python("-c", code, project.path).stdout == "[]\n['light']\n"


@pytest.mark.parametrize("first", ["import eager", "import failrank.cli.arguments"])
def test_a_plugin_may_import_any_part_of_failrank_whichever_comes_first(site, first):
    source = "import failrank.cli.arguments\nfrom failrank import Project\n" + LISTS_SELECTORS
    install(site, "eager", source + selector_source("eager"))
    done = python("-c", f"{first}\n{LISTS_SELECTORS}print('eager' in list(SELECTORS))")
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize(
    ("source", "value", "cause"),
    [
        ("import no_such_library", "broken:Own", "No module named 'no_such_library'"),
        ("def", "broken:Own", "SyntaxError"),
        ("import sys; sys.exit(3)", "broken:Own", "SystemExit: 3"),
        ("", "broken:Own", "has no attribute 'Own'"),
        ("", "broken", "must be a subclass of failrank.Selector"),
        ("", "not a name!", "not a name!"),
        (selector_source("maxp"), "broken:Own", "'maxp' belongs to failrank"),
        (selector_source("**a**", decorated=True), "broken:Own", "needs a `name` like"),
        (selector_source("a_first"), "broken:Own", "belongs to a selector in the module a_first"),
        (selector_source("half", decorated=True) + "1 / 0", "broken:Own", "ZeroDivisionError"),
        (LISTS_SELECTORS + "1 / 0", "broken:Own", "ZeroDivisionError"),
    ],
)
def test_a_broken_plugin_gets_one_warning_and_the_rest_go_on(site, caplog, source, value, cause):
    install(site, "a_first", selector_source("a_first"))
    install(site, "broken", source, {"mine": value})
    install(site, "last", selector_source("last", decorated=True))
    for _ in range(2):
        assert {"a_first", "last", "half", "maxp"} & set(SELECTORS) == {"a_first", "last", "maxp"}
    (warning,) = caplog.records
    assert (warning.name, warning.levelname) == ("failrank", "WARNING")
    assert warning.message.startswith("Left out the selector plug-in mine of broken: ")
    assert cause in warning.message


def test_a_damaged_list_of_entry_points_spoils_no_other_package(site, caplog):
    (install(site, "damaged", "") / "entry_points.txt").write_text("[failrank.selectors]\nno value")
    (install(site, "unrelated", "") / "entry_points.txt").write_text("[console_scripts]\nno value")
    install(site, "whole", selector_source("whole"))
    assert "whole" in SELECTORS
    assert [message.partition(":")[0] for message in caplog.messages] == ["Left out the selector plug-ins of damaged"]


def test_a_second_copy_of_a_package_is_passed_over(site, caplog, monkeypatch):
    install(site / "old", "twice", selector_source("old"), {"old": "twice:Old"})
    install(site, "twice", selector_source("new"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(site / "old")])
    assert "new" in SELECTORS
    assert caplog.messages == []


@pytest.mark.parametrize("first", [lambda: import_module("slow"), lambda: list(SELECTORS)], ids=["import", "listing"])
def test_threads_wait_for_a_plugin_that_another_is_importing(site, caplog, monkeypatch, first):
    gate = SimpleNamespace(reached=threading.Event(), opened=threading.Event())
    monkeypatch.setitem(sys.modules, "gate", gate)
    waiting = "import gate\ngate.reached.set()\nassert gate.opened.wait(30)\n"
    install(site, "slow", waiting + LISTS_SELECTORS + selector_source("slow", decorated=True))
    install(site, "worse", "1 / 0")
    threads = ThreadPoolExecutor(5)
    importing = threads.submit(first)
    assert gate.reached.wait(30)
    listings = [threads.submit(list, SELECTORS) for _ in range(4)]
    threading.Timer(0.1, gate.opened.set).start()
    assert all("slow" in listing.result(30) for listing in listings)
    importing.result(30)
    threads.shutdown()
    assert len(caplog.messages) == 1
