"""Fuzz a reader of users' files with atheris. Any exception but FailrankError fails the run.

    python benchmarks/fuzzing.py TARGET [--seconds 300] [libFuzzer's flags, or a saved input to repeat]

The input that failed is saved in the current folder. To add a target, list its readers and seeds in TARGETS.
"""

import argparse
import gzip
import importlib
import io
import logging
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

atheris = importlib.import_module("atheris")

with atheris.instrument_imports(include=["failrank.formats", "failrank.sources.manifest", "yaml"]):
    from failrank.errors import FailrankError
    from failrank.formats.classes import read_classes
    from failrank.formats.embeddings import read_embeddings
    from failrank.formats.labels.reading import has_hunted_rows, read_labels
    from failrank.formats.metadata_csv import read_metadata
    from failrank.formats.names import ClassMatcher, ItemMatcher
    from failrank.formats.predictions.reading import read_predictions
    from failrank.formats.text import read_table
    from failrank.formats.vnnlib import read_property
    from failrank.formats.workbook import write_workbook
    from failrank.sources.manifest import read_manifest

ITEMS = ["a.png", "b.png", "café.png"]
CLASSES = ["cat", "dog", "bird"]
_SHEET = "xl/worksheets/sheet1.xml"


class Target(NamedTuple):
    readers: list[Callable[[Path], object]]
    seeds: Callable[[], list[bytes]]


def _encoded(*texts: str) -> list[bytes]:
    return [*(text.encode() for text in texts), *(texts[0].encode(name) for name in ("utf-16", "utf-32", "cp1252"))]


def _workbook(header: list[str], rows: list[list[str]]) -> bytes:
    write_workbook(stream := io.BytesIO(), "Sheet", header, rows)
    return stream.getvalue()


def _typed_tables(header: list[str], rows: list[list[str]]) -> list[bytes]:
    """A Parquet file, a workbook, and that workbook's sheet alone."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in rows])
    pq.write_table(table, parquet := io.BytesIO(), compression="none", store_schema=False)
    workbook = _workbook(header, rows)
    return [parquet.getvalue(), workbook, zipfile.ZipFile(io.BytesIO(workbook)).read(_SHEET)]


def _table_seeds() -> list[bytes]:
    texts = _encoded(
        'item,label,site\na.png,cat,"Köln, Süd"\nb.png,1,\ncafé.png,bird,2024-01-02\n',
        "sep=;\nTitle\n\nFile;Class;answer;selector\n./a.png;dog;;margin\nb.png;;bad image;\n",
        "file\tcat\tdog\tbird\na.png\t1\t0\t0\nb.png\t0\t1.0\t0\n",
        "a.png 0\nb.png 2\n",
        '{"file_name": "a.png", "label": 1}\n{"file_name": "b.png", "label": ["cat"]}\n',
        '{"classes": ["cat", "dog"], "labels": {"a": 0, "b": {"label": "dog"}}}',
        '[{"data": {"image": "a.png"}, "annotations": [{"result": [{"type": "choices", "from_name": "c", '
        '"value": {"choices": ["cat"]}}]}]}]',
        '<annotations><image id="0" name="a.png"><tag label="cat"/></image></annotations>',
    )
    return texts + _typed_tables(["item", "label"], [list(pair) for pair in zip(ITEMS, CLASSES, strict=True)])


def _prediction_seeds() -> list[bytes]:
    texts = _encoded(
        "file,label,confidence\na.png,cat,0.7\ncafé.png,dog,90%\nb.png,2,\n",
        "Title\n;cat;dog;bird;fold\na.png;0,7;0,2;0,1;1\nb.png;0;1;0;2\n",
        "path,logit_0,logit_1\na.png,-3,1e2\n",
        "file,label_1,prob_1,label_2,prob_2\na.png,dog,0.9,cat,0.1\n",
        "file,label,p_dog\na.png,cat,0.1\nb.png,dog,0.8\n",
        '{"image": "a.png", "probs": [0.5, 0.25, 0.25]}\n{"image": "b.png", "probs": null}\n',
        "0.5,0.5\n1,0\n",
        "filename,index,prob\na.png,1,0.7\nb.png,1,0.9\n",
        '{"file": "a.png", "output": [{"label": "dog", "score": 0.9}, {"label": "cat", "score": 0.1}]}\n',
    )
    return texts + _typed_tables(["file", "pred", "score"], [["a.png", "cat", "0.9"], ["b.png", "dog", "0.4"]])


def _class_seeds() -> list[bytes]:
    texts = _encoded(
        "cat\ncafé, au lait\n7 up\ncat\n",
        "2: bird\n0: cat\n1: dog\n",
        "n01440764 tench, Tinca tinca\nn01443537 goldfish\n",
        'cat, dog, "a, b"',
        "id,name,colour\n1,cat,red\n2,dog,blue\n",
        ",0\n0,cat\n1,dog\n",
        '["cat", "d\\u00f6g", 3]',
        '{"0": ["n01", "cat"], "1": ["n02", "dog"]}',
        '{"id2label": {"0": "cat", "1": "dog"}, "size": 1.5}',
        '[{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]',
        "classes = {'cat': 0,\n 'dog': 1}",
        "['cat' 'dog']",
        "path: &p data # root\nval: *p\nnc: 2\nnames:\n  0: no\n  1: '007'\n",
        "---\n- cat\n- !!str dog\n",
    )
    return texts + _typed_tables(["id", "name"], [["0", "cat"], ["1", "dog"]])


def _property_seeds() -> list[bytes]:
    start = "; é\n(declare-const X_0 Real)(declare-fun X_1 () Real)(declare-const Y_0 Real)(declare-const Y_1 Real)\n"
    texts = _encoded(
        start + "(assert (<= 0 X_0 1))(assert (>= X_1 -1e-3))(assert (<= X_1 .5))(assert (> Y_0 Y_1))",
        start + "(assert (or (and (<= X_0 1) (= Y_0 2)) (not (=> true (< (* 2 X_1) (/ (- Y_1 1) 3) (+ X_0 1e308))))))",
        '(set-info :source |a b|)(echo "c")' + start + "(assert false)(check-sat)",
    )
    return [*texts, gzip.compress(texts[0])]


TARGETS = {
    "tables": Target(
        [
            read_table,
            lambda path: read_labels(path, ItemMatcher(ITEMS, path.parent), ClassMatcher(CLASSES)),
            has_hunted_rows,
            lambda path: read_metadata(path, ItemMatcher(ITEMS, path.parent)),
            read_manifest,
        ],
        _table_seeds,
    ),
    "predictions": Target(
        [
            lambda path: read_predictions(path, ItemMatcher(ITEMS)),
            lambda path: read_predictions(path, ItemMatcher(ITEMS), CLASSES),
            lambda path: read_predictions(path, ItemMatcher(ITEMS), CLASSES[:2]),
            lambda path: read_embeddings(path, ItemMatcher(ITEMS)),
        ],
        _prediction_seeds,
    ),
    "classes": Target([read_classes], _class_seeds),
    "vnnlib": Target([read_property], _property_seeds),
}


def _with_sheet(workbook: bytes, sheet: bytes) -> bytes:
    """A change inside a zip fails its checksum, so a sheet is mutated alone and packed here."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as source, zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, sheet if name == _SHEET else source.read(name))
    return packed.getvalue()


def _fuzz(target: Target, folder: Path, flags: list[str]) -> None:
    for name in ("seeds", "pool"):
        (folder / name).mkdir()
    for number, seed in enumerate(target.seeds()):
        (folder / "seeds" / str(number)).write_bytes(seed)
    for item in ITEMS:
        (folder / "pool" / item).write_text(item, encoding="utf-8")
    path = folder / "pool" / "input"
    workbook = _workbook([], [])

    def read(data: bytes) -> None:
        path.write_bytes(_with_sheet(workbook, data) if data.startswith(b"<worksheet") else data)
        for reader in target.readers:
            with suppress(FailrankError):
                reader(path)

    logging.disable()
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(folder / "seeds")]
    atheris.Setup([sys.argv[0], "-timeout=25", "-print_final_stats=1", *flags, *inputs], read)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if arguments.folder:
        _fuzz(TARGETS[arguments.target], arguments.folder, [f"-max_total_time={arguments.seconds}", *flags])
    # libFuzzer ends its process without Python's cleanup, so a parent owns the folder.
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(subprocess.call([sys.executable, *sys.argv, "--folder", folder]))


if __name__ == "__main__":
    main()
