"""Filters, counts and sorts, against pandas on `table()`."""

import shutil
import threading
from dataclasses import replace
from urllib.parse import parse_qs, urlencode

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from failrank import Answer, Project
from failrank.jobs import tasks
from failrank.workflows.explore import filtering
from failrank.workflows.explore.memo import Memo
from failrank.workflows.explore.request import SORTS, Lasso, View, literal
from failrank.workspace import Workspace
from pools import CLASSES, blind_spot_pool, checking_sample, write_images

COUNT = 160
POOL = blind_spot_pool(COUNT)
# One class has the name of a value of failrank's own.
NAMED = ["(unlabeled)", *CLASSES[1:]]
FOLDERS = ["", "a/", "a/b/", "ab/", "(x)/"]
NAMES = sorted(f"{FOLDERS[row % 5]}{'Été' if row % 7 else 'img'}{row:03}.png" for row in range(COUNT))
# Few distinct confidences, so that sorts have ties.
PROBS = 0.5 * np.eye(len(NAMED))[POOL.probs.argmax(axis=1)] + 0.1 * np.eye(len(NAMED))[np.arange(COUNT) % len(NAMED)]
PROBS = (PROBS + 0.4 / len(NAMED)).astype(np.float32)
OTHER = np.where((np.arange(COUNT) % 4 == 0)[:, None], np.roll(PROBS, 1, axis=1), PROBS)
ANSWERS = {"none_of_these": "(none of these)", "bad_image": "(bad image)", "skip": "(skipped)"}
BLIND = {"predicted", "suggested", "score", "confidence", "folder", "name", "differ"}
BLIND |= {"meta.camera.side", "range.lux", "range.day"}
BOX = (-100.0, -100.0)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("views")
    colours = np.random.default_rng(0).integers(256, size=(COUNT, 3))
    images = write_images(root / "images", dict(zip(NAMES, colours, strict=True)))
    cameras = ["left", "Left", "(no value)", ""]
    lines = [
        f"{name},{cameras[row % 4]},{row % 37 if row % 9 else ''},2024-{row % 12 + 1:02}-{row % 5 + 1:02}\n"
        for row, name in enumerate(NAMES)
    ]
    (root / "more.csv").write_text("item,camera.side,lux,day\n" + "".join(lines))
    arrays = {"probs": PROBS, "embeddings": POOL.embeddings}
    project = Project.create(root / "p", images=images, classes=NAMED, metadata=root / "more.csv", **arrays)
    project.add_version(probs=OTHER)
    truth = {name: NAMED[code] for name, code in zip(NAMES, POOL.truth, strict=True)}
    Project.open(project.path, annotator="ann").label({name: truth[name] for name in NAMES[::4]})
    others = dict(zip(NAMES[1::20], [*Answer] * 3, strict=False))
    Project.open(project.path, annotator="bob").label(others | {NAMES[0]: NAMED[1], NAMES[4]: None})
    project.tag(NAMES[::3], "night")
    project.tag(NAMES[::5], "(no tag)")
    drawn = project.audit(12)
    project.label({name: truth[name] for name in drawn[:4]})
    return project, drawn[4:]


class Oracle:
    def __init__(self, project, waiting):
        self.workspace = Workspace(project.path)
        self.table = table = project.table()
        self.hidden = table.index.to_series().isin(waiting)
        self.positions = pd.DataFrame(self.workspace.layout_positions("quick"), self.workspace.names)
        self.context = pd.DataFrame(self.workspace.signals.context, self.workspace.names)
        self.margins = pd.Series({entry.item: entry.score for entry in project.queue(COUNT, "margin")})
        given = table["label"].map(literal, "ignore").fillna(table["answer"].map(ANSWERS)).fillna("(unlabeled)")
        single = {key: table[key].map(literal, "ignore") for key in ("predicted", "suggested", "outcome", "labeler")}
        single |= {"label": given, "meta.camera.side": table["camera.side"].map(literal, "ignore").fillna("(no value)")}
        names = table.index.to_series()
        differs = pd.Series(PROBS.argmax(axis=1) != OTHER.argmax(axis=1), NAMES) & (table["answer"] != "bad_image")
        self.sets = {key: {value: each == value for value in each.dropna()} for key, each in single.items()} | {
            "tag": {literal(tag): table["tags"].map(lambda tags, t=tag: t in tags) for tag in ("night", "(no tag)")}
            | {"(no tag)": table["tags"].map(len) == 0},
            "folder": {literal(folder[:-1]): names.str.startswith(folder) for folder in FOLDERS[1:]}
            | {"(top folder)": ~names.str.contains("/")},
            "differ": {"0-1": differs},
            "name": {part: names.str.contains(part, case=False, regex=False) for part in ("éTÉ0", "B/", "(", "1.")},
            "confidence": {"..0.6": table["confidence"] <= 0.6, "0.6..1": table["confidence"].between(0.6, 1)},
            "score": {"0.1..": table["score"] >= 0.1, "0..0.02": table["score"].between(0, 0.02)},
            "range.lux": {f"{low}..20": pd.to_numeric(table["lux"]).between(low, 20) for low in (-1, 9)},
            "range.day": {"2024-03-02..2024-07-01": pd.to_datetime(table["day"]).between("2024-03-02", "2024-07-01")},
        }

    def holds(self, view, but=None):
        held = pd.Series(True, self.table.index)
        for key, values in view.filters:
            if key != but:
                held &= pd.concat([self.sets[key][value] for value in values], axis=1).any(axis=1)
                held &= ~self.hidden | (key not in BLIND)
        if view.lasso:
            held &= (self.positions < list(view.lasso.corners[2])).all(axis=1) & ~self.hidden
        return held

    def names(self, view):
        return [self.workspace.names[row] for row in self.workspace.view_rows(view)]


@pytest.fixture(scope="module")
def oracle(original):
    return Oracle(*original)


@pytest.fixture
def changing(original, tmp_path):
    shutil.copytree(original[0].path.parent, tmp_path / "copy")
    return Project.open(tmp_path / "copy" / "p")


@given(st.data())
def test_a_random_view_agrees_with_pandas(oracle, data):
    view = View(sort=data.draw(st.sampled_from(SORTS[:4])), reverse=data.draw(st.booleans()), like=NAMES[7])
    for key in data.draw(st.lists(st.sampled_from(list(oracle.sets)), max_size=3)):
        view = view.where(key, *data.draw(st.lists(st.sampled_from(list(oracle.sets[key])), min_size=1, max_size=3)))
    if data.draw(st.booleans()):
        x, y = (float(middle) + 1e-4 for middle in oracle.positions.quantile(0.8))
        view = replace(view, lasso=Lasso("quick", (BOX, (x, BOX[1]), (x, y), (BOX[0], y))))
    held = oracle.holds(view)
    last = held & oracle.hidden
    table = oracle.table.assign(name=oracle.table.index, like=oracle.context @ oracle.context.loc[view.like])
    ascending = (view.sort in ("name", "confidence")) != view.reverse
    expected = list(table[held & ~last].sort_values(view.sort, ascending=ascending, kind="stable").index)

    names = oracle.names(view)

    assert oracle.workspace.read_view(view.to_query()) == (view, [])
    assert (names[: len(expected)], set(names[len(expected) :])) == (expected, set(table.index[last]))
    assert oracle.workspace.view_mask(view).sum() == len(names)
    for facet in (facet for facet in oracle.workspace.facets(view) if facet["name"] != "unfamiliar"):
        key = facet["spread"]["key"] if facet["spread"] else facet["key"]
        others = oracle.holds(view, but=key) & (~oracle.hidden | (key not in BLIND))
        if facet["spread"]:
            assert sum(facet["spread"]["histogram"]) == table[key.removeprefix("range.")][others].count()
        else:
            counts = {value: (members & others).sum() for value, members in oracle.sets[key].items()}
            wanted = {value: count for value, count in counts.items() if count or value in view.values(key)}
            assert {choice["value"]: choice["count"] for choice in facet["choices"]} == wanted


def test_every_column_that_has_a_choice_is_offered_and_a_long_one_can_be_searched(oracle, monkeypatch):
    facets = {facet["name"]: facet for facet in oracle.workspace.facets(View())}
    monkeypatch.setattr(filtering, "MAX_CHOICES", 2)
    (few,) = oracle.workspace.facets(View().where("meta.lux", "36"), ["meta.lux"])
    (found,) = oracle.workspace.facets(View(), ["meta.camera.side"], "LEF")

    assert set(facets) == set(oracle.sets) - {"name", "range.lux", "range.day"} | {"meta.lux", "meta.day", "unfamiliar"}
    assert [facets["meta.day"]["spread"][end] for end in ("low", "high")] == ["2024-01-01", "2024-12-05"]
    assert (few["choices"][0]["text"], few["choices"][-1]["value"]) == ("(no value)", "36")
    assert len(few["choices"]) + few["more"] == oracle.table["lux"][~oracle.hidden].nunique(dropna=False)
    assert {choice["text"] for choice in found["choices"]} == {"Left", "left"}


def test_a_chosen_selector_sorts_by_its_own_scores(oracle):
    names = oracle.names(View(sort="score", selector="margin").where("score", ".."))

    assert oracle.margins[names].is_monotonic_decreasing
    assert set(names) == set(oracle.margins.index) - set(oracle.table.index[oracle.hidden])


def test_a_text_puts_the_best_match_first_and_the_images_that_are_not_ready_last(oracle, monkeypatch):
    by_name = oracle.names(View())  # Audit images come last in it, or their place would tell their folder.
    assert oracle.names(View(sort="text", text="night")) == by_name
    scores = np.r_[np.nan, 0.1, 0.3, np.full(COUNT - 3, np.nan)]
    monkeypatch.setattr(oracle.workspace, "text_scores", lambda _: scores)

    found = [NAMES[2], NAMES[1]]
    assert oracle.names(View(sort="text", text="night")) == found + [name for name in by_name if name not in found]


def test_nothing_tells_of_an_audit_image_before_its_answer(oracle):
    workspace = oracle.workspace
    columns = workspace.columns()
    rows = np.flatnonzero(oracle.hidden)

    assert all(
        (columns.blinded(key).codes[rows] == -1).all() for key in ("predicted", "suggested", "folder", "meta.lux")
    )
    assert all(np.isnan(columns.blinded_numbers(key)[rows]).all() for key in ("score", "confidence"))
    assert oracle.names(View())[-8:] == oracle.names(View(sort="score", reverse=True))[-8:] != [NAMES[r] for r in rows]
    assert [workspace.view_withheld(View().where(key, "a")) for key in ("folder", "tag")] == [8, 0]


def test_rows_and_counts_follow_new_labels_and_metadata(changing, tmp_path):
    workspace = Workspace(changing.path)
    view = View(sort="score").where("label", "(unlabeled)")
    before = workspace.view_rows(view).tolist()
    workspace.facets(view)

    changing.label({NAMES[row]: NAMED[1] for row in before[:5]})
    (tmp_path / "new.csv").write_text(f"item,lux\n{NAMES[before[9]]},dim\n")
    changing.attach(metadata=tmp_path / "new.csv")

    counts = {f["name"]: {c["value"]: c["count"] for c in f["choices"]} for f in workspace.facets(view)}
    assert set(workspace.view_rows(view)) == set(before[5:])
    assert counts["meta.lux"] == {"dim": 1, "(no value)": len(before) - 6 - workspace.columns().hidden[before].sum()}


def test_views_follow_a_sync_that_removes_and_renames(changing):
    root = changing.path.parent / "images"
    (root / NAMES[3]).unlink()
    (root / NAMES[-1]).rename(root / "!first.png")
    changing.sync()
    workspace = Workspace(changing.path)
    table = changing.table()
    shown = [workspace.names[row] for row in workspace.view_rows(View().where("tag", "night", "(no tag)", "((no tag)"))]
    hidden = int(workspace.columns().hidden.sum())

    assert list(table.index) == changing.items == sorted(shown)
    assert shown[:-hidden] == sorted(shown[:-hidden])
    assert np.array_equal(changing.probabilities()[0], PROBS[-1])
    assert np.allclose(changing.embeddings()[0], POOL.embeddings[-1], atol=1e-2)


def test_the_parts_of_a_report_open_as_views(changing, monkeypatch):
    changing.label({name: NAMED[code] for name, code in zip(NAMES, POOL.truth, strict=True)})
    workspace = Workspace(changing.path)
    monkeypatch.setattr("failrank.workflows.report.groups._ITEMS_LISTED", 2)
    request = tasks.REPORT.request()
    tasks.REPORT.cache(workspace.folder, request, report := workspace.run(tasks.REPORT, request))

    def size(view):
        assert workspace.read_view(view.to_query()) == (view, [])
        return workspace.view_mask(view).sum()

    assert {each["by"] for each in report["slices"]} == {"Sub-folder", "camera.side", "lux", "day"}
    for each in report["slices"]:
        assert [size(View.of_slice(each["by"], s["name"])) for s in each["slices"]] == [
            s["images"] for s in each["slices"]
        ]
    for cell in report["confusion"]:
        assert size(View.of_confusion(cell["true"], cell["predicted"])) == round(cell["share"] * COUNT)
    assert [size(View.of_group(group)) for group in report["groups"]] == [g["found"] for g in report["groups"]] != []


def test_a_stale_address_loses_only_what_is_stale_and_says_so(oracle):
    query = {"predicted": [NAMED[1], "gone"], "meta.gone": "x", "score": "high", "differ": "0-7", "group": "0"}
    query |= {"lasso": "umap:0,0,1,0,1,1", "like": "gone.png", "selector": "gone", "project": "other"}

    view, dropped = oracle.workspace.read_view(query)

    assert (view, len(dropped)) == (View().where("predicted", NAMED[1]), 8)
    assert "The filter by 'Predicted class' has no 'gone', so that was left out." in dropped
    assert not any(oracle.workspace.view_mask(View().where(key, "gone")).any() for key in oracle.sets)


@pytest.mark.parametrize("classes", [CLASSES, None])
def test_a_view_needs_neither_a_model_nor_images(tmp_path, classes):
    workspace = Workspace(Project.create(tmp_path / "p", embeddings=POOL.embeddings, classes=classes).path)
    view, dropped = workspace.read_view({"predicted": "ant", "confidence": "0..1", "sort": "confidence"})

    assert (view, len(dropped)) == (View(), 3)
    assert workspace.view_rows(view).tolist() == list(range(COUNT))
    assert [facet["name"] for facet in workspace.facets(view)] == ["label", "score"]


def test_the_machines_labels_are_a_filter_of_their_own(tmp_path, pool):
    project = Project.create(tmp_path / "p", embeddings=pool.embeddings, classes=CLASSES)
    workspace = Workspace(project.path)
    while not (step := project.finish(0.9)).done:
        waiting = checking_sample(workspace) & workspace.mask_of([int(item) for item in step.items])
        assert not workspace.view_mask(View().where("suggested", *CLASSES))[waiting].any()
        project.label(pool.true_labels([int(item) for item in step.items]))
    table = project.table()

    (facet,) = workspace.facets(View(), ["auto_label"])

    assert {each["text"]: each["count"] for each in facet["choices"]} == table["auto_label"].value_counts().to_dict()
    assert workspace.view_mask(View().where("label", "ant")).tolist() == (table["label"] == "ant").tolist()
    assert repr(step).startswith(f"<FinishStep: done, {table['auto_label'].count()} machine labels")


def test_a_large_pool_gives_its_slow_facets_only_when_asked(original, oracle, monkeypatch):
    monkeypatch.setattr("failrank.workflows.explore.columns.LARGE_POOL", 10)
    workspace = Workspace(original[0].path)

    waiting = [facet["name"] for facet in workspace.facets(View()) if not facet["ready"]]

    assert waiting == ["suggested", "score", "unfamiliar", "differ", "meta.camera.side", "meta.day", "meta.lux"]
    assert workspace.facets(View(), waiting[2:]) == oracle.workspace.facets(View(), waiting[2:])


def test_an_impatient_caller_gets_the_last_value_until_the_new_one_is_there():
    memo = Memo(2)
    may_end = threading.Event()
    before = set(threading.enumerate())

    assert memo.get("a", 1, lambda: "old", patient=False) == "old"
    assert memo.get("a", 2, lambda: may_end.wait() and "new", patient=False) == "old"
    (renewing,) = set(threading.enumerate()) - before
    may_end.set()
    renewing.join()
    assert memo.get("a", 2, pytest.fail) == "new"


HOSTILE = st.text(min_size=1, max_size=12) | st.sampled_from(["a&b=c#d", "((", "<b>%00", "1,2:3", " ", "+"])
NUMBER = st.floats(-1e6, 1e6)


@given(
    st.dictionaries(st.sampled_from(["label", "name"]) | HOSTILE.map("meta.{}".format), st.lists(HOSTILE, max_size=3)),
    st.none() | st.builds(Lasso, HOSTILE, st.lists(st.tuples(NUMBER, NUMBER), min_size=3).map(tuple)),
    st.tuples(st.sampled_from(SORTS), st.booleans(), st.just("") | HOSTILE, HOSTILE, HOSTILE),
)
def test_a_view_comes_back_from_its_address(filters, lasso, rest):
    view = View((), lasso, *rest)
    for key, values in filters.items():
        view = view.where(key, *values)

    assert View.from_query(parse_qs(urlencode(view.to_query(), doseq=True))) == (view, [])


KEYS = ["label", "name", "score", "range.day", "slice.lux", "slice", "differ", "lasso", "sort", "like", "selector"]


@given(st.dictionaries(st.sampled_from(KEYS), HOSTILE | st.lists(HOSTILE | st.none(), max_size=2)))
@example({"name": "\ud800", "score": "nan..1", "lasso": "quick:nan,0,1,1,2,0", "label": ["x"] * 5000, "sort": [[]]})
def test_any_address_gives_a_view_that_works(oracle, query):
    view, _ = oracle.workspace.read_view(query)

    assert oracle.workspace.read_view(view.to_query()) == (view, [])
    assert len(oracle.names(view)) == oracle.workspace.view_mask(view).sum()
