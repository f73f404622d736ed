import json

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from failrank.errors import FailrankError
from failrank.formats.classes import checked_classes, read_classes, typed_classes

PETS = ["cat", "dog", "bird"]


def read(folder, text, name="classes.txt"):
    (folder / name).write_bytes(text.encode())
    return read_classes(folder / name)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        *(f"2{mark}bird\n0{mark}cat\n1{mark}dog\n" for mark in (" ", ": ", ":", ",", ", ", "\t", ";", " - ", " = ")),
        *(f"bird{mark}3\ncat{mark}1\ndog{mark}2\n" for mark in (": ", ",", ", ", "\t")),
        "1. cat\n2. dog\n3. bird",
        "01 cat\n02 dog\n03 bird",
        "id name\n0 cat\n1 dog\n2 bird",
        "0: 'cat',\n1: 'dog',\n2: 'bird'",
        "n02123045 cat\nn02084071 dog\nn01503061 bird",
        "n01,cat\nn02,dog\nn03,bird",
        "1,n02,dog\n0,n01,cat\n2,n03,bird",
        "cat,dog,bird",
        " cat, dog , bird,\n",
        "'cat', 'dog', 'bird'",
        "0 cat; 1 dog; 2 bird",
        '["cat", "dog", "bird"]',
        '{"2": "bird", "0": "cat", "1": "dog"}',
        '{"bird": 2, "cat": 0, "dog": 1}',
        '{"0": ["n01", "cat"], "1": ["n02", "dog"], "2": ["n03", "bird"]}',
        '{"size": [2, 2], "label2id": {"x": 0}, "id2label": {"0": "cat", "2": "bird", "1": "dog"}}',
        '{"categories": [{"id": 2, "name": "dog", "up": "a"}, {"id": 1, "name": "cat"}, {"id": 3, "name": "bird"}]}',
        "[(1, 'dog'), (0, 'cat'), (2, 'bird')]",
        "{0: 'cat',\n 1: 'dog',\n 2: 'bird'}",
        "classes = ('cat', 'dog',\n  'bird')",
        "['cat' 'dog'\n 'bird']",
        "[cat, dog, bird]",
        '// pets\n["cat", "dog", "bird"]',
        "# pets\nCLASSES = ['cat', 'dog', 'bird']",
        "# pets\n- cat\n- dog\n- bird",
        "path: &p data\nval: *p\nnc: 3\nnames: ['cat', 'dog', 'bird']",
        "names:\n  1: dog\n  0: cat  # not lions\n  2: bird\ndownload: |\n  import os\n",
        "id,name\n0,cat\n1,dog\n2,bird",
        "id, name\n0, cat\n1, dog\n2, bird",
        "Pets\n\nClass Name;Colour;Class ID\ndog;red;2\ncat;blue;1\nbird;red;3",
        "name,count\ncat,3\ndog,1\nbird,2",
        "label,animal\n1,dog\n0,cat\n2,bird",
        ",id,name\n0,2,bird\n1,0,cat\n2,1,dog",
        ",0\n0,cat\n1,dog\n2,bird",
        "Nummer;Tier\n1;cat\n2;dog\n3;bird",
        "index,mid,display_name\n0,/m/01,cat\n1,/m/0b,dog\n2,/m/0c,bird",
    ],
)
def test_every_form_gives_the_same_names(tmp_path, text, ending):
    text = text.replace("\n", ending)
    assert read(tmp_path, text) == read(tmp_path, text, "classes.csv") == typed_classes(text) == PETS


@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ["tench, Tinca tinca", "hen", "great white shark, white shark, man-eater"],
        ["bottle", "label, tag", "cap, lid"],
        ["label", "bottle"],
        ["7 up", "3 wheeler"],
        ["1 euro", "cola"],
        ["1 star", "2 stars", "3 stars"],
        ["1 euro", "2 euro", "50 cents"],
        ["0 to 1", "1 to 2", "2 or more"],
        ["0 km", "2 km", "3 km"],
        ["0 empty", "1 car", "2 cars"],
        ["0 people", "1 person", "2 or more people"],
        ["1:1", "2:3"],
        ["1,5 l", "2,5 l"],
        ["0.5", "1.5"],
        ["grade 2", "grade 1"],
        ["zone,1", "zone,2"],
        ["2", "0", "1"],
        ["n01440764", "n01443537"],
        ["A10, front", "A11, rear"],
        ["red,round", "green,long"],
        ["[background]", "cat, small", "[other]"],
        ["(none)", "cat", "dog (small)"],
        ['"', "'", ",", "[", "]"],
        ['12" pizza', '"best" of', "no"],
        ["dog: small", "dog: large"],
        ["#1", "- none", "cat"],
    ],
)
def test_a_plain_list_stays_as_it_is_written(tmp_path, names):
    assert read(tmp_path, "\n".join(names)) == names


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.txt", "0 7 up\n1 3 wheeler", ["7 up", "3 wheeler"]),
        ("a.txt", "0 Class 1\n1 Class 2", ["Class 1", "Class 2"]),
        ("a.txt", "1,hen\n0,tench, Tinca tinca", ["tench, Tinca tinca", "hen"]),
        ("a.txt", "n01440764 tench, Tinca tinca\nn01514859 hen", ["tench, Tinca tinca", "hen"]),
        ("a.txt", "crane\nstork\ncrane", ["crane (0)", "stork", "crane (2)"]),
        ("a.txt", "name, class, 7 up", ["name", "class", "7 up"]),
        ("a.csv", "tench, Tinca tinca\ngoldfish, Carassius", ["tench, Tinca tinca", "goldfish, Carassius"]),
        ("a.csv", 'Label\n"tench, Tinca tinca"\nhen', ["tench, Tinca tinca", "hen"]),
        ("a.csv", "id,name\n1,20\n0,30", ["30", "20"]),
        ("a.yaml", "names: [no, 007, 1.10, null]", ["no", "007", "1.10", "null"]),
        ("a.yaml", "dog: 1\ncat: 0", ["cat", "dog"]),
        ("a.yaml", "cat\ndog", ["cat", "dog"]),
        ("a.txt", '```json\n["cat", "dog"]\n```\n', ["cat", "dog"]),
        ("a.json", '["0 cat", "1 dog"]', ["0 cat", "1 dog"]),
        ("a.json", '{"crane": 0, "stork": 1, "crane": 2}', ["crane (0)", "stork", "crane (2)"]),
        ("a.json", '{"1": 0, "2": 1}', ["1", "2"]),
        ("a.json", '{"0": "2", "1": "1"}', ["2", "1"]),
        ("a.json", '{"0": 30, "1": 20}', ["30", "20"]),
    ],
)
def test_names_that_look_like_something_else(tmp_path, name, text, names):
    assert read(tmp_path, text, name) == names


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 cat\n1 dog\n3 bird", "no classes have the number 2"),
        ("a.txt", "1: cat\n2: dog\n2: bird", "2 classes have the number 2"),
        ("a.csv", "id,name\n5,cat\n6,dog", "no classes have the number 1"),
        ("a.txt", "0,cat,red\n1,dog,blue", "which column holds the class names, that of 'cat' or 'red'"),
        ("a.csv", "id,index,name\n0,1,cat\n1,0,dog", "columns 1 and 2 number the classes differently"),
        ("a.csv", "id,name\n0,tench, Tinca\n1,hen", "line 2: more cells than the header"),
        ("a.csv", "id,name\n0,\n1,", "the column 'name' is empty"),
        ("a.txt", "cat,,dog", "class 1 has no name"),
        ("a.yaml", 'names: [cat, "\\UFFFFFFFF"]', "not valid YAML"),
        ("a.yaml", "names: {[a]: 0}", "not valid YAML"),
        ("a.txt", "cat", "found 1"),
        ("a.txt", " \n", "found 0"),
        ("a.txt", "a\na\na (0)", "appears 2 times"),
        ("a.txt", "{'cat', 'dog'}", "is a set"),
        ("a.json", '["cat",\n"dog",', "not valid JSON.*line 2"),
        ("a.json", '["cat", null]', "class 1 has no name"),
        ("a.json", '["cat", "\\ud800"]', "class 1 has no name that is valid text"),
        ("a.json", '{"model_type": "vit"}', "needs numbers mapped to names"),
        ("a.yaml", "names:\n  0: cat\n 1: dog", "line 3: not valid YAML"),
        ("a.yaml", "names:\n  0: cat\n  1: dog\n  1: bird", "2 classes have the number 1"),
        pytest.param("a.yaml", "names: " + "[" * 600, "not valid YAML", id="deep"),
        pytest.param("a.yaml", f"a: &a {'x' * 200_000}\nnames: [{'*a,' * 3000}]", "limit", id="long aliases"),
        pytest.param(
            "a.yaml",
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)) + "names: *a60",
            "two or more",
            id="nested aliases",
        ),
    ],
)
def test_an_unclear_list_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(FailrankError, match=f"{name}: .*{message}"):
        read(tmp_path, text, name)


@pytest.mark.parametrize("column", ["name", "Tier"])
def test_tables_as_pandas_saves_them(tmp_path, column):
    shuffled = pd.DataFrame({column: PETS}).iloc[[2, 0, 1]]
    for header in (True, False):
        shuffled.to_csv(tmp_path / f"{header}.csv", header=header)
        shuffled.to_excel(tmp_path / f"{header}.xlsx", header=header)
    shuffled.rename_axis("id").to_parquet(tmp_path / "indexed.parquet")
    shuffled.sort_index().to_parquet(tmp_path / "plain.parquet", index=False)
    shuffled.sort_index().to_excel(tmp_path / "column.xlsx", header=False, index=False)
    shuffled.sort_index().T.to_excel(tmp_path / "row.xlsx", header=False, index=False)
    assert [read_classes(file) for file in tmp_path.iterdir()] == [PETS] * 8


def test_python_takes_a_mapping_either_way_round():
    assert checked_classes({2: "bird", 0: "cat", 1: "dog"}, "classes") == PETS
    assert checked_classes(dict(zip(PETS[::-1], np.arange(3)[::-1], strict=True)), "classes") == PETS
    folders = sorted(map(str, range(12)))
    assert checked_classes({name: index for index, name in enumerate(folders)}, "classes") == folders


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("ab01 ,:'\"[#é-\\", min_size=1).map(str.strip).filter(bool), min_size=2, unique=True))
def test_any_names_survive_json_yaml_and_python(names):
    for value in (names, dict(enumerate(names)), {name: index for index, name in enumerate(names)}):
        for text in (json.dumps(value), repr(value), yaml.safe_dump({"names": value})):
            if text.startswith("names") and isinstance(value, dict) and all(map(str.isdecimal, names)):
                continue  # Read as text, such YAML does not show which side holds the names.
            assert typed_classes(text) == names


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("01a ,:'\"[]{}\n\t-&*!"))
def test_any_text_gives_distinct_names_or_an_error(text):
    try:
        names = typed_classes(text)
    except FailrankError:
        return
    assert len(set(names)) == len(names) > 1
    assert all(names)
