"""The guides name buttons in bold, and must not outlive a button's name."""

import re

from manual import ROOT


def test_bold_names_are_in_the_app():
    files = [file for file in (ROOT / "core/failrank/ui").rglob("*") if file.suffix in (".py", ".js", ".html")]
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    guides = "\n".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/guides").glob("*.md"))
    # A bold word in lower case is being defined, and a bold sentence is a warning.
    names = {name for name in re.findall(r"\*\*(.+?)\*\*", guides) if name[0].isupper() and name[-1] not in ".,"}
    assert "Settle it" in names
    assert [name for name in sorted(names) if not re.search(rf'[">]{re.escape(name)}["<:]', source)] == []
