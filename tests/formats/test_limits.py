"""Files past a limit are refused before the slow work, and those within it load. Most limits are lowered here."""

import io
import json
import os
import shutil
import tarfile
import threading
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from failrank import FailrankError, Project
from failrank.formats import json_records, limits, parquet, text, workbook
from failrank.formats.classes import checked_classes, read_classes
from failrank.formats.embeddings import read_embeddings
from failrank.formats.labels.reading import read_labels
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.formats.predictions.reading import read_predictions
from failrank.formats.text import read_table
from failrank.records import no_progress
from failrank.sources.opening import open_source
from failrank.workflows.ingest.class_names import ClassNames
from failrank.workflows.ingest.request import Recipe

BLANK = b"BM" + bytes(100_000)


@pytest.fixture
def lower(monkeypatch):
    def lower(**values):
        for name, value in values.items():
            monkeypatch.setattr(limits, f"MAX_{name.upper()}", value)

    return lower


@pytest.fixture
def forbid(monkeypatch):
    return lambda module, name: monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail(f"{name} was reached"))


def labels(path):
    return read_labels(path, ItemMatcher(["a.png"]), ClassMatcher(["cat", "dog"]))


def unpack(path):
    return open_source(path, path.parent / "out", no_progress)


def written(folder):
    return sum(file.stat().st_size for file in (folder / "out").rglob("*"))


def archive(path, files, links=()):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, content in files.items():
                packed.writestr(name, content)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({"image": [{"bytes": data, "path": name} for name, data in files.items()]}), path)
    else:
        with tarfile.open(path, "w:xz") as packed:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                packed.addfile(member, io.BytesIO(content))
            for name in links:
                member = tarfile.TarInfo(name)
                member.type = tarfile.LNKTYPE
                member.linkname = next(iter(files))
                packed.addfile(member)
    return path


def sheets(path, *cells):
    book = openpyxl.Workbook()
    for places in cells:
        sheet = book.create_sheet()
        for place in places:
            sheet[place] = "x"
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (pa.array(["x" * 1000] * 50), {}),
        (pa.array(["x" * 1000] * 50, pa.large_string()), {"row_group_size": 20}),
        (pa.array(["x" * 1000] * 50).dictionary_encode(), {}),
        (pa.array([{"text": "x" * 1000}] * 50), {"row_group_size": 20}),
        (pa.array(["x" * 1000] * 50), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
)
def test_repeated_text_in_parquet_is_measured_before_it_is_spelled_out(tmp_path, lower, forbid, column, options):
    pq.write_table(pa.table({"item": column}), path := tmp_path / "a.parquet", **options)
    lower(text_bytes=51_000)
    assert [row.cells for row in read_table(path)[1:]] == [["x" * 1000]] * 50
    lower(text_bytes=49_000)
    forbid(parquet, "_rows")
    with pytest.raises(FailrankError, match=r"a\.parquet: larger than the limit"):
        read_table(path)


def test_repeated_text_in_parquet_is_held_once(tmp_path):
    pq.write_table(pa.table({"item": ["some text"] * 100}), tmp_path / "a.parquet")
    assert len({id(row.cells[0]) for row in read_table(tmp_path / "a.parquet")[1:]}) == 1


@pytest.mark.parametrize(("path", "caption"), [("x" * 1000, ""), ("", "x" * 1000)], ids=["path", "caption"])
def test_repeated_text_beside_embedded_images(tmp_path, lower, path, caption):
    table = pa.table({"image": [{"bytes": b"BM", "path": path}] * 50, "caption": [caption] * 50})
    pq.write_table(table, tmp_path / "a.parquet")
    lower(text_bytes=49_000)
    with pytest.raises(FailrankError, match="larger than the limit"):
        unpack(tmp_path / "a.parquet")
    assert written(tmp_path) == 0


def test_a_repeated_large_image_is_read_few_at_a_time(tmp_path, monkeypatch):
    path = archive(tmp_path / "a.parquet", {f"{row}.bmp": BLANK for row in range(20)})
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 250_000)
    with parquet.open_parquet(path) as file:
        assert [len(batch) for batch in parquet.image_batches(path, file, "image")] == [2] * 10


def test_a_workbook_with_far_cells_is_refused_before_any_is_read(tmp_path, forbid):
    path = sheets(tmp_path / "a.xlsx", [f"XFD{row}" for row in range(1, 3100)])
    forbid(workbook, "_shown")
    with pytest.raises(FailrankError, match="more cells than the limit of 50,000,000"):
        read_table(path)


def test_a_wide_workbook_within_the_limit_is_read_whole(tmp_path, lower):
    lower(cells=1500)
    rows = read_table(sheets(tmp_path / "a.xlsx", ["A1", "B1", "ZZ3", "ZZ4", "A6"]))
    assert [(row.line, len(row.cells)) for row in rows] == [(1, 2), (3, 702), (4, 702), (6, 1)]


def test_the_sheets_of_a_workbook_count_together(tmp_path, lower):
    lower(cells=1500)
    with pytest.raises(FailrankError, match="more cells"):
        read_table(sheets(tmp_path / "a.xlsx", ["ZZ1"], ["ZZ1"], ["ZZ1"]))


def test_a_full_workbook_is_refused_before_it_is_parsed(tmp_path, lower, forbid):
    path = sheets(tmp_path / "a.xlsx", [f"A{row}" for row in range(1, 1600)])
    lower(cells=1500)
    forbid(openpyxl, "load_workbook")
    with pytest.raises(FailrankError, match="more cells"):
        read_table(path)


def test_rows_have_a_limit_in_every_kind_of_table(tmp_path, lower, forbid):
    record = {"item": "a.png", "label": "cat"}
    pq.write_table(pa.Table.from_pylist([record] * 11), tmp_path / "a.parquet")
    sheets(tmp_path / "a.xlsx", ["A11"])
    (tmp_path / "a.csv").write_text("a.png,cat\n" * 11)
    (tmp_path / "mac.csv").write_text("a.png,cat\r" * 11)
    (tmp_path / "a.json").write_text(json.dumps([record] * 11))
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(record)}\n" * 11)
    archive(tmp_path / "cvat.zip", {"synsets.txt": "cat", "default.txt": "a.png 0\n" * 11})
    lower(rows=11)
    assert [labels(path) for path in tmp_path.iterdir() if path.suffix != ".xlsx"] == [{0: 0}] * 6
    lower(rows=10)
    for module, name in ((text, "Row"), (parquet, "_rows"), (json_records, "_values"), (workbook, "_shown")):
        forbid(module, name)
    for path in tmp_path.iterdir():
        with pytest.raises(FailrankError, match=rf"{path.name}: .*more \w+ than the limit of 10$"):
            labels(path)


def test_cells_and_values_are_counted_outside_quotes(tmp_path, lower, monkeypatch):
    lower(cells=10, csv_cells=10)
    monkeypatch.setattr(limits, "_CHARACTERS_AT_ONCE", 7)
    (tmp_path / "a.csv").write_text(f'item,label,note\na.png,cat,"{"," * 30}"\n')
    (tmp_path / "a.json").write_text(json.dumps([{"note": '\\",[' * 30 + "\\", "item": "a.png", "label": "cat"}]))
    assert labels(tmp_path / "a.csv") == labels(tmp_path / "a.json") == {0: 0}
    (tmp_path / "a.csv").write_text(f"item,label\na.png,cat{',' * 30}\n")
    (tmp_path / "a.json").write_text(json.dumps([{"item": "a.png", "label": "cat", "note": [[]] * 30}]))
    for path in tmp_path.iterdir():
        with pytest.raises(FailrankError, match=r"more (cells|values) than the limit"):
            labels(path)


def test_a_pipe_has_the_limit_of_a_file(tmp_path, lower):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a,b\n" * 30], daemon=True).start()
    lower(text_bytes=100)
    with pytest.raises(FailrankError, match="larger than the limit"):
        read_table(pipe)


def test_classes_have_a_limit_above_imagenet_21k(tmp_path):
    assert len(checked_classes(range(21_843), "classes")) == 21_843
    (tmp_path / "classes.txt").write_text("\n".join(map(str, range(100_001))))
    for refused in (
        lambda: read_classes(tmp_path / "classes.txt"),
        lambda: checked_classes(range(100_001), "classes"),
        lambda: ClassNames(Recipe(), None).settle("model.pt", 100_001, None, []),
        lambda: Project.create(tmp_path / "p", probs=np.full((2, 100_001), 1 / 100_001)),
    ):
        with pytest.raises(FailrankError, match="more classes than the limit of 100,000"):
            refused()


def test_a_large_array_is_refused_before_it_is_read(tmp_path, lower, forbid):
    np.savez_compressed(tmp_path / "a.npz", np.ones((100, 10), np.float32))
    np.save(tmp_path / "a.npy", np.ones((100, 10), np.uint8))
    lower(array_bytes=3999)
    forbid(np.lib.format, "read_array")
    for source in (tmp_path / "a.npz", tmp_path / "a.npy", np.ones((100, 10), np.uint8)):
        with pytest.raises(FailrankError, match="in memory, and the limit is"):
            read_embeddings(source, ItemMatcher([]))
    with pytest.raises(FailrankError, match="in memory, and the limit is"):
        unpack(tmp_path / "a.npz")


def read_probabilities(source):
    return read_predictions(source, ItemMatcher([])).matrix


def test_an_array_that_cannot_be_allocated_is_named(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**29, 2**29)})
    path = archive(tmp_path / "a.zip", {"probs.npy": header.getvalue()})
    for read in (read_probabilities, unpack):
        with pytest.raises(FailrankError, match=r"a\.zip: is too large for the memory"):
            read(path)


@pytest.mark.parametrize("key", ["probs", "logits"])
def test_probabilities_are_in_memory_once(tmp_path, key):
    values = np.full((8000, 1000), 0.001, np.float32)
    np.savez(tmp_path / "a.npz", **{key: values})
    tracemalloc.start()
    matrix = read_probabilities(tmp_path / "a.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * values.nbytes
    assert np.allclose(matrix.values, values)


def test_the_callers_array_is_left_alone():
    values = np.full((2, 2), 0.505, np.float32)
    assert (read_probabilities(values).values == 0.5).all()
    assert (values == np.float32(0.505)).all()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.xz", "a.parquet"])
@pytest.mark.parametrize("fault", ["ratio", "disk", "count"])
def test_a_source_of_images_has_limits(tmp_path, lower, monkeypatch, name, fault):
    path = archive(tmp_path / name, {f"{row}.bmp": BLANK for row in range(20)})
    if fault == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    else:
        lower(**{"unpacked_bytes": 500_000} if fault == "ratio" else {"rows": 4})
    message = {"ratio": "100 times its size", "disk": "GB free", "count": "than the limit of 4"}[fault]
    with pytest.raises(FailrankError, match=f"{name}: .*{message}"):
        unpack(path)
    assert written(tmp_path) <= 500_000


def test_a_tars_links_and_other_files_count(tmp_path, lower):
    lower(unpacked_bytes=500_000)
    for folder, files, links in (
        (tmp_path / "links", {"a.bmp": BLANK}, [f"{row}.bmp" for row in range(20)]),
        (tmp_path / "other", {"a.bmp": BLANK, "notes.txt": bytes(600_000)}, []),
    ):
        folder.mkdir()
        with pytest.raises(FailrankError, match="100 times its size"):
            unpack(archive(folder / "a.tar.xz", files, links))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.xz", "a.parquet"])
def test_images_that_hardly_compress_have_no_limit_of_size(tmp_path, lower, name):
    lower(unpacked_bytes=1000)
    files = {f"{row}.jpg": np.random.default_rng(row).bytes(10_000) for row in range(5)}
    assert unpack(archive(tmp_path / name, files)).names == list(files)


def test_an_array_of_too_many_images(tmp_path, lower):
    np.save(tmp_path / "a.npy", np.zeros((11, 2, 2), np.uint8))
    lower(rows=10)
    with pytest.raises(FailrankError, match="more images than the limit"):
        unpack(tmp_path / "a.npy")
    assert written(tmp_path) == 0
