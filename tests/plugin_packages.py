"""Users' selectors as separate packages, and the examples of them in the docs."""

import os
import re
import tomllib
from pathlib import Path

_DOC = (Path(__file__).parents[1] / "docs/reference/selectors.md").read_text("utf-8")
PACKAGE_EXAMPLE, SCRIPT_EXAMPLE = re.findall(r"```python\n(.*?)```", _DOC, re.DOTALL)
_PROJECT = tomllib.loads(re.search(r"```toml\n(.*?)```", _DOC, re.DOTALL)[1])["project"]


def selector_source(name, scores="self.signals.probs[:, 0]", decorated=False):
    """A module that defines the class `Own`."""
    return (
        "from failrank import Selector, register_selector\n"
        f"{'@register_selector' if decorated else ''}\n"
        "class Own(Selector):\n"
        f"    name = {name!r}\n"
        "    summary = 'A score of its own'\n"
        "    def scores(self, labels, fit):\n"
        f"        return {scores}\n"
    )


def install(site, module, source, entries=None, group="failrank.selectors"):
    """Write what pip would for a package of one module."""
    info = site / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    (site / f"{module}.py").write_text(source, "utf-8")
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module.replace('_', '-')}\nVersion: 1.0\n")
    lines = (f"{name} = {value}" for name, value in (entries or {"own": f"{module}:Own"}).items())
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
    return info


def install_example(site):
    ((group, entries),) = _PROJECT["entry-points"].items()
    install(site, "my_selectors", PACKAGE_EXAMPLE, entries, group)


def put_on_path(site, monkeypatch):
    """Processes that start from here on find its packages."""
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    return site
