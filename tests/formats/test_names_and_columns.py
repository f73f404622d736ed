"""Matching item names, and finding the column that holds them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failrank.formats.columns import find_item_column
from failrank.formats.names import ItemMatcher
from failrank.formats.text import parse_table

POOL = [
    "a/b c.jpg",
    "train/dog/1.jpg",
    "top.png",
    "x/007.png",
    "x/08.png",
    "y/8.png",
    "x/t.jpg",
    "x/t.png",
    "y/old.jpg",
]


@pytest.mark.parametrize(
    ("name", "item"),
    [
        *((name, "a/b c.jpg") for name in ("b c", "a/B C", "/mnt/x/a/b c.jpg", "C:\\Users\\me\\a\\b c.jpg")),
        *((name, "a/b c.jpg") for name in ("s3://bucket/v2/a/b c.jpg", "https://host/a/b%20c.jpg?key=a/b.c#top")),
        *((name, "train/dog/1.jpg") for name in ("dog/1.jpg", "dog/1", "1", "../val/train/dog/1.jpg")),
        *((name, "top.png") for name in ("gs://bucket/top.png", "val/top", "/mnt/valid/top.png")),
        ("7", "x/007.png"),
        ("08", "x/08.png"),
        *((name, None) for name in ("val/cat/1.jpg", "val/dog/1.jpg", "1.png", "01", "8", "t", "", "/")),
        *((name, None) for name in ("/mnt/dog/top.png", "/data/val/new/top.png", "/mnt/test/top.png")),
        *((name, None) for name in ("x/old.jpg", "old.jpg", "old", "/mnt/x/old.jpg")),
    ],
)
def test_a_name_finds_its_item_and_never_a_namesake(name, item):
    found = ItemMatcher([*POOL, "/retired/9/x/old.jpg"], Path("/data/val")).find(name)
    assert (None if found is None else POOL[found]) == item


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["/m/cat/1.jpg", "/m/dog/1.jpg", "/m/cat/2.jpg"], [None, 0, None]),
        (["cat/2.jpg", "dog/1.jpg"], [None, 0]),
        (["a/1.jpg", "b/1.jpg", "a/2.jpg"], [None, None, None]),
        (["a/1.jpg", "1.jpg"], [None, 0]),
        (["a/1.jpg", "b/2.jpg", "a/1"], [0, 1, 0]),
    ],
)
def test_the_names_of_one_file_tell_which_folder_is_the_pool(names, found):
    assert ItemMatcher(["1.jpg", "2.jpg"], Path("/data/dog")).find_all(names) == found


paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(lambda parts: "/".join(parts) + ".png")


@given(st.lists(paths, unique=True, max_size=6), paths)
def test_of_a_name_and_its_item_one_is_the_end_of_the_other(pool, name):
    fitting = [item for item in pool if f"/{item}".endswith(f"/{name}") or f"/{name}".endswith(f"/{item}")]
    found = ItemMatcher(pool).find(name)
    assert found is None or pool[found] in fitting
    if len(fitting) == 1 and fitting[0].endswith(name):
        assert found == pool.index(fitting[0])


OTHERS = "".join(f"other{number}.png,0.5\n" for number in range(999))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,cat\n0.png,0.5", (1, 1, 0)),
        ("Run 3\nImage\nscore,Bild\n0.5,0.png", (3, 3, 1)),
        (",cat,dog\n0.png,0.5,0.5", (1, 1, 0)),
        (",0,1\nab,0.5,0.5", (1, 1, 0)),
        ("9.png,0.5\n0.png,0.5", (None, 0, 0)),
        ("id,label\n1,cat\n0,cat", (1, 1, 0)),
        ("id,shot\n0,1.png\n1,0.png", (1, 1, 1)),
        ("id,filename\n0,no.png\n1,none.png", (1, 1, 1)),
        (",path,top1\n0,/m/1.png,1\n1,/m/0.png,0", (1, 1, 1)),
        ("Bild,p\n" + OTHERS + "1.png,0.5\n" + OTHERS, (1, 1, 0)),
        ("Run,x.csv\nsite,Foto24\nx,9.png\nx,0.png", (2, 2, 1)),
        ("0.png\n1.png", (None, 0, 0)),
        (",cat,dog\n0,0.5,0.5\n1,0.5,0.5", None),
        ("top1,confidence\n1,0.5\n0,1", None),
        ("photo,drawing\n0.5,0.5\n1,0", None),
        ("0,1\n1,0", None),
        ("top1,p\n" + "ab,0.5\n" * 9, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_item_column_is_found_by_header_and_content(text, expected):
    found = find_item_column(parse_table(Path("t.csv"), text), ItemMatcher(["0.png", "1.png", "ab.png"]))
    assert (found and (found.header and found.header.line, found.first_row, found.column)) == expected
