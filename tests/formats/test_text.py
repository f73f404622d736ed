import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failrank.errors import FailrankError
from failrank.formats.text import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252"]
WORDS = ["cat", "BMW", "café", "Größe", "Ärger", "œuf", "5€", "“it’s”", "20°C", "Ø", "+AGE-", "coding: latin-1"]


def read(folder, content):
    (folder / "a.txt").write_bytes(content)
    return read_text(folder / "a.txt")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5), st.sampled_from(ENCODINGS))
def test_short_texts_read_as_they_were_written(tmp_path_factory, words, encoding):
    text = "\r\n".join([*words, "something else"])
    assert read(tmp_path_factory.getbasetemp(), text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_only_accent_may_be_at_the_end_of_a_long_file(tmp_path, encoding):
    text = "a.jpg,dog\n" * 200_000 + "b.jpg,café"
    assert read(tmp_path, text.encode(encoding)) == text


def test_an_empty_file_and_the_end_mark_of_dos(tmp_path):
    assert read(tmp_path, b"") == ""
    assert read(tmp_path, b"cat\r\ndog\r\n\x1a") == "cat\r\ndog\r\n"


@pytest.mark.parametrize("content", [bytes(range(256)), b"cat\n\x81\x8d\n", b"\xef\xbb\xbfcat\0dog"])
def test_what_is_no_text_is_refused(tmp_path, content):
    with pytest.raises(FailrankError, match=r"a\.txt: not a text file"):
        read(tmp_path, content)
