"""Labels as other tools write them."""

import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from failrank import FailrankError
from failrank.formats import limits
from failrank.formats.labels import trees
from failrank.formats.labels.reading import read_labels
from failrank.formats.names import ClassMatcher, ItemMatcher
from failrank.formats.text import read_table

ITEMS = ["a/1.jpg", "b/1.jpg", "b/é + (2).png"]
CLASSES = ["cat", "dog", "T-shirt/top"]
ALL = {0: 0, 1: 1, 2: 2}
URLS = [
    "/data/local-files/?d=home/me/pics/a/1.jpg",
    "s3://bucket/b/1.jpg",
    "/data/upload/3/0a1b2c3d-%C3%A9__2.png",
]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.fixture
def read(tmp_path):
    """Each item's file holds its position."""

    def read(source, items=ITEMS, classes=CLASSES):
        root = write(tmp_path / "photos", {item: str(position) for position, item in enumerate(items)})
        path = source if hasattr(source, "exists") else write(tmp_path, {"file": source}) / "file"
        return read_labels(path, ItemMatcher(items, root), ClassMatcher(classes))

    return read


def annotation(*choices, control="animal", **more):
    return {"result": [{"from_name": control, "type": "choices", "value": {"choices": list(choices)}}], **more}


def task(number, *annotations, **more):
    return {"id": number + 1, "data": {"photo": URLS[number]}, "annotations": list(annotations), **more}


def flat(number, label, **more):
    return {"photo": URLS[number], "id": number, "animal": label, "annotator": 1, "annotation_id": number, **more}


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Cat/1.jpg": "0", "dog/1.jpg": "1", "T-shirt/top/é + (2).png": "x", "cat/._1.jpg": "", "a.txt": ""}, ALL),
        ({"set/train/cat/a/1.jpg": "x", "set/test/dog/b/1.jpg": "y", "__MACOSX/set/1.jpg": ""}, {0: 0, 1: 1}),
        ({"0/renamed.jpg": "0", "_unlabeled/1.jpg": "1", "no_label/other.jpg": "", "loose.jpg": ""}, {0: 0}),
        ({"dog/dog_é + (2).jpg": "saved again"}, {2: 1}),
        ({"cat/1.jpg": "1", "metadata.csv": "file_name,camera\ncat/1.jpg,north\n"}, {1: 0}),
        ({"t/metadata.csv": "file_name,label\n1.jpg,dog\n", "t/1.jpg": "1"}, {1: 1}),
        ({"a/metadata.jsonl": '{"file_name": "1.jpg", "label": 2}'}, {0: 2}),
        ({"labels.json": {"labels": {"1": "dog", "1-2": "cat"}}, "data/1.jpg": "1", "data/1-2.jpg": "0"}, {0: 0, 1: 1}),
        (
            {"synsets.txt": "dog\r\ncat\r\n", "Train.txt": 'a/1.jpg 1\n"b/é + (2)".jpg 0\n', "val.txt": "b/1.jpg \n"},
            {0: 0, 2: 1},
        ),
        ({"result.csv": "item,label\na/1.jpg,dog\n", "README.md": ""}, {0: 1}),
    ],
)
def test_a_folder_and_its_zip_read_alike(tmp_path, read, files, expected, as_zip):
    assert read(zipped(tmp_path / "in.zip", files) if as_zip else write(tmp_path / "in", files)) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cat/a/1.jpg": "0", "dgo/1.jpg": "1"}, "folder 'dgo': unknown class 'dgo'"),
        ({"cat/1.jpg": "neither"}, "file 'cat/1.jpg': unknown or ambiguous item"),
        ({"cat/1.jpg": "0", "dog/1.jpg": "0"}, "has another label on file 'cat/1.jpg'"),
        ({"1.jpg": "0"}, "has no class folders"),
        ({"mimetype": "", "Thumbnails/thumbnail.png": ""}, "save it as CSV"),
        (
            {"synsets.txt": "cat\ndog", "a.txt": "a/1.jpg 0 1\nb/1.jpg 2"},
            "'a.txt': line 1: has 2 .*line 2: class index",
        ),
        ({"metadata.csv": "file_name,label\n../photos/c/1.jpg,cat"}, "'metadata.csv': line 2: unknown or ambiguous"),
    ],
)
def test_a_bad_zip_is_refused_with_the_place(tmp_path, read, files, message):
    with pytest.raises(FailrankError, match=f"in.zip: .*{message}"):
        read(zipped(tmp_path / "in.zip", files))


def test_content_outranks_the_path_where_names_clash(tmp_path, read):
    swapped = write(tmp_path / "in", {"cat/1.jpg": "1", "dog/1.jpg": "0"})
    assert read(swapped, ["cat/1.jpg", "dog/1.jpg"]) == {0: 1, 1: 0}
    assert read(tmp_path / "photos", ["cat/1.jpg", "dog/1.jpg"]) == {0: 0, 1: 1}


def test_a_split_is_not_taken_for_the_class_train(tmp_path, read):
    folder = write(tmp_path / "in", {"train/cat/1.jpg": "0", "train/train/1.jpg": "1"})
    assert read(folder, classes=["cat", "train"]) == {0: 0, 1: 1}


def test_a_link_loop_ends(tmp_path, read):
    (write(tmp_path / "in", {"cat/1.jpg": "0"}) / "cat/again").symlink_to(tmp_path / "in")
    assert read(tmp_path / "in") == {0: 0}


def test_a_metadata_file_cannot_have_files_outside_its_folder_hashed(tmp_path, read):
    write(tmp_path, {"in/metadata.csv": "file_name,label\n../outside.jpg,cat\n", "outside.jpg": "0"})
    with pytest.raises(FailrankError, match="unknown or ambiguous item"):
        read(tmp_path / "in/metadata.csv")


@pytest.mark.parametrize(
    "content",
    [
        {
            "classes": CLASSES[::-1],
            "labels": {"a/1": 2, "b\\1": {"label": 1, "confidence": 1}, "é + (2)": [0], "x": None},
        },
        {"classes": None, "labels": {"/mnt/a/1.jpg": "cat", "b/1": 1, "b/é + (2)": {"label": "T-shirt/top"}}},
        '{"file": "a/1.jpg", "label": 0}\n\n{"file": "b/1.jpg", "label": "dog"}\n{"file": "é + (2).png", "label": 2}',
        [{"Image": item, "Class": [name]} for item, name in zip(ITEMS, CLASSES, strict=True)],
        [
            task(0, annotation("dog", was_cancelled=True), annotation("cat"), predictions=[annotation("dog")]),
            task(1, annotation("cat"), annotation("dog", ground_truth=True), annotation("sharp", control="quality")),
            task(2, annotation("T-shirt/top"), annotation("T-shirt/top"), {"result": []}),
        ],
        [flat(0, "cat", predicted="dog"), flat(0, "cat"), flat(1, "dog", camera="north"), flat(2, "T-shirt/top")],
        "Tasks\n\nAnimal;Annotation ID;Annotator;Photo;was_cancelled\n"
        + "".join(f"{name};1;me;{url};False\n" for name, url in zip(CLASSES, URLS, strict=True))
        + f"dog;2;me;{URLS[0]};True\n;;;{URLS[0]};\n",
    ],
)
def test_a_peers_file_is_told_by_its_content(read, content):
    assert read(content) == ALL


@pytest.mark.parametrize("path", ["b/%C3%A9%20%2B%20%282%29.png", "b/%C3%A9+%2B+(2).png", "x%5Cb%5Cé + (2).png"])
def test_a_local_files_address_is_unquoted(read, path):
    assert read([flat(0, "cat", photo=f"http://localhost:8080/data/local-files/?d={path}")]) == {2: 0}


def test_predictions_are_not_labels(read):
    assert read([task(0, predictions=[annotation("cat")])]) == read([flat(0, None, prediction="cat")]) == {}


@pytest.mark.parametrize(
    "content",
    [
        [task(0, annotation("cat"), annotation("dog")), task(1, annotation("dog"))],
        [flat(0, "cat"), flat(0, "dog"), flat(1, "dog")],
    ],
)
def test_annotations_that_disagree_are_left_out_and_counted(read, caplog, content):
    assert read(content) == {1: 1}
    assert "disagree were left out: 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"classes": ["cat", "eel"], "labels": {"a/1": 1, "b/1": -1}}, "entry 1: unknown class 'eel'; entry 2: class"),
        ({"labels": {"1": "cat"}}, "ambiguous item '1'"),
        ({"labels": {"a/1": [{"label": "cat", "bounding_box": []}]}}, "not a classification"),
        (
            [task(0, annotation("cat", "dog")), task(1, annotation("eel"))],
            "task 1: has 2 labels.*task 2: unknown class",
        ),
        ([task(0, {"result": [{"type": "rectanglelabels"}]})], "no annotation from a <Choices>"),
        ([task(0, annotation("cat")), task(1, 5)], "task 2: is not laid out"),
        ([flat(0, {"choices": ["cat", "dog"]})], "entry 1: has 2 labels"),
        ([flat(0, "cat", earlier="dog")], "cannot tell which of 'animal', 'earlier'"),
        ([flat(0, "cat", photo="/data/upload/1/0a1b2c3d-1.jpg")], "ambiguous item"),
        ('{"item": "a/1.jpg", "label": "cat"}\n{"item": "c.jpg", "label": "cat"}', "line 2: unknown or ambiguous"),
        ('{"item": "a/1.jpg", "label": "cat"}\n{"item": ', "line 2: not valid JSON"),
        pytest.param('{"a": ' * 100_000, "not valid JSON", id="deep"),
        (b"PAR1\x15\x04 cut short", "not a readable Parquet file"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(read, content, message):
    with pytest.raises(FailrankError, match=f"file: .*{message}"):
        read(content)


keys = st.sampled_from(
    [
        "labels",
        "classes",
        "label",
        "data",
        "annotations",
        "result",
        "value",
        "choices",
        "type",
        "from_name",
        "a/1",
        "item",
        "id",
    ]
)
leaves = st.none() | st.integers(-2, 3) | st.floats() | st.sampled_from(["cat", "choices", "a/1.jpg", URLS[0]])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3))


@given(values, st.integers(0, 4))
def test_any_json_is_read_or_refused_plainly(tmp_path_factory, value, shape):
    content = [value, {"labels": {"a/1": value}}, [task(0, value)], [task(0, {"result": value})], [flat(0, value)]]
    file = write(tmp_path_factory.mktemp("json"), {"a.json": json.dumps(content[shape])}) / "a.json"
    try:
        assert set(read_labels(file, ItemMatcher(ITEMS), ClassMatcher(CLASSES))) <= {0}
    except FailrankError as error:
        assert str(error).startswith(f"{file}: ") and "\n" not in str(error)


def embedded(path, images, labels):
    features = {"image": {"_type": "Image"}, "fine": {"_type": "ClassLabel", "names": ["dog", "cat"]}}
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    table = pa.table({"image": pa.array(images, kind), "fine": labels, "tags": [["x"]] * len(labels)})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path)
    return path


def test_embedded_images_match_by_path_or_else_by_row_and_content(tmp_path, read):
    file, numbered = tmp_path / "a.parquet", ["000.png", "001.png", "002.jpg"]
    assert read(embedded(file, [(None, item) for item in ITEMS], [1, 0, -1])) == {0: 0, 1: 1}
    assert [row.cells for row in read_table(file)][:2] == [["image.path", "fine"], ["a/1.jpg", "cat"]]
    assert read(embedded(file, [None, (b"1", "x.png"), (b"2", "x.png")], [-1, 0, 1]), numbered) == {1: 1, 2: 0}
    assert read(embedded(file, [(b"2", None)], [0]), numbered) == {2: 1}
    with pytest.raises(FailrankError, match="row 1: unknown or ambiguous item"):
        read(embedded(file, [(b"of another split", None)], [0]), numbered)


def test_parquet_cells_are_text(tmp_path):
    columns = {"id": [7.0, 0.5], "at": [{"site": {"name": " n "}, "raw": b""}, None], "blob": [b"a", b"b"]}
    pq.write_table(pa.table(columns | {"kind": pa.array(["a", None]).dictionary_encode()}), tmp_path / "a")
    rows = [row.cells for row in read_table(tmp_path / "a")]
    assert rows == [["id", "at.site.name", "kind"], ["7", "' n", "a"], ["0.5", "", ""]]


def test_a_workbook_as_people_make_it(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["Labels, March"], [], ["File Name", " Class "], ["A\\1.JPG", "=1+1"], [], ["b/1.jpg", 7], ["x"]):
        sheet.append(row)
    sheet["B6"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", classes=["=1+1", "007", "7"]) == {0: 0, 1: 1}
    with pytest.raises(FailrankError, match="row 4: unknown class '=1"):
        read(tmp_path / "a.xlsx")
    with pytest.raises(FailrankError, match="not a readable workbook"):
        read(zipped(tmp_path / "b.xlsx", {"xl/workbook.xml": "<"}))


def test_files_past_the_limits_are_refused(tmp_path, read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    monkeypatch.setattr(trees, "MAX_UNPACKED_BYTES", 10_000)
    pq.write_table(pa.table({"item": ["a" * 100] * 200}), tmp_path / "a.parquet")
    for source in (
        "a" * 10_001,
        tmp_path / "a.parquet",
        zipped(tmp_path / "a.xlsx", {"xl/workbook.xml": " " * 10_001}),
    ):
        with pytest.raises(FailrankError, match="larger than the limit"):
            read(source)
    with pytest.raises(FailrankError, match="times its size"):
        read(zipped(tmp_path / "a.zip", {"cat/1.jpg": "0" * 1_000_000}))
    large = embedded(tmp_path / "b.parquet", [(b"x" * 20_000, "a/1.jpg")], [0])
    assert read_labels(large, ItemMatcher(["a/1.jpg"]), ClassMatcher(["cat", "dog"])).keys() == {0}
