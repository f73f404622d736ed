"""Every relative link, picture and heading anchor in the README and docs/ leads somewhere."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from manual import PAGES, name_of, tokens_of


@cache
def anchors_of(page):
    """These follow GitHub's rules, by which a repeated heading gets -1, -2 and so on."""
    seen = Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            seen[re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")] += 1
    return {f"{anchor}-{repeat}" if repeat else anchor for anchor, count in seen.items() for repeat in range(count)}


def targets_of(page):
    for token in tokens_of(page):
        for part in token.children or [token]:
            if part.type in ("link_open", "image"):
                yield part.attrs.get("href", part.attrs.get("src"))
            elif part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="([^"]*)"', part.content)


def is_broken(page, target):
    address = urlsplit(target)
    if address.scheme:
        return False
    path = (page.parent / unquote(address.path)).resolve() if address.path else page
    if not path.exists():
        return True
    return bool(address.fragment) and path.suffix == ".md" and unquote(address.fragment) not in anchors_of(path)


def broken_links(page):
    return [target for target in targets_of(page) if is_broken(page, target)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `init` command, again\n## Twice\n## Twice\n```sh\n# Comment\n```\n")
    right = ["other.md#the-init-command-again", "other.md#twice-1", "#top", "https://example.org/none.md"]
    wrong = ["none.md", "other.md#twice-2", "other.md#comment", "#bottom"]
    links = " ".join(f"[link]({target})" for target in right + wrong)
    (page := tmp_path / "page.md").write_text(f'# Top\n\n| A |\n|---|\n| {links} |\n\n![](a.png) <img src="b.png">\n')
    assert broken_links(page) == [*wrong, "a.png", "b.png"]
