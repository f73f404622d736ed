"""Every kind of source gives the same project as a plain folder."""

import io
import json
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from failrank import FailrankError, Project
from failrank.sources.listing import is_inside, tidy
from pools import write_images

COLOURS = {"a/1.png": (200, 0, 0), "b/1.png": (0, 200, 0), "b/é 猫+#%&.PNG": (0, 0, 200)}
PROBS = np.eye(3)


def create(tmp_path, source, **more):
    return Project.create(tmp_path / "project", source, **{"probs": PROBS, "encoder": "none"} | more)


def colours(project):
    return {item: project.image(item).getpixel((0, 0)) for item in project.items}


def png(colour):
    Image.new("RGB", (4, 4), colour).save(content := io.BytesIO(), "png")
    return content.getvalue()


def parquet(path, paths, **columns):
    images = [{"bytes": png(colour), "path": name} for name, colour in zip(paths, COLOURS.values(), strict=True)]
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["red", "green", "blue/navy"]}}}}
    pq.write_table(pa.table({"image": images, **columns}, metadata={"huggingface": json.dumps(features)}), path)
    return path


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "images", COLOURS | {"__MACOSX/._1.png": (0, 0, 0)})


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_unpacked_into_a_project_that_can_move(tmp_path, folder, kind):
    (folder / "notes.txt").write_text("no image")
    archive = shutil.move(shutil.make_archive(tmp_path / "pool", kind, folder), tmp_path / "no-extension")
    create(tmp_path, archive)
    archive.unlink()
    moved = Project.open(shutil.move(tmp_path / "project", tmp_path / "moved"))
    assert (colours(moved), moved.status()["set_aside"]) == (COLOURS, {})
    assert not list(moved.path.rglob("notes.txt"))


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_no_member_leaves_the_project(tmp_path, kind):
    outside = tmp_path / "outside"
    outside.mkdir()
    leaving = ["../../../../outside/up.png", f"{outside}/absolute.png", "..\\..\\back.png", "C:/drive.png"]
    members = [*((name, (0, 0, 0)) for name in [*leaving, "a/1.png"]), *COLOURS.items()]
    if kind == "zip":
        with zipfile.ZipFile(tmp_path / "pool", "w") as archive:
            for name, colour in members:
                archive.writestr(name, png(colour))
            link = zipfile.ZipInfo("link.png")
            link.external_attr = 0o120777 << 16
            archive.writestr(link, str(outside))
    else:
        with tarfile.open(tmp_path / "pool", "w") as archive:
            for name in ("a", "link.png"):
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, str(outside)
                archive.addfile(link)
            for name, colour in members:
                member = tarfile.TarInfo(name)
                member.size = len(png(colour))
                archive.addfile(member, io.BytesIO(png(colour)))
    project = create(tmp_path, tmp_path / "pool")
    assert colours(project) == COLOURS
    assert len(project.status()["set_aside"]) == 5
    assert len(list(tmp_path.rglob("*.[pP][nN][gG]"))) == 3
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@given(st.text("ab./\\:", max_size=9))
def test_a_name_that_passes_stays_under_the_root(tmp_path_factory, name):
    root = tmp_path_factory.getbasetemp()
    assert not is_inside(tidy(name)) or root.resolve() in (root / tidy(name)).resolve().parents


@pytest.mark.parametrize("style", ["relative", "absolute", "windows", "parquet"])
def test_a_manifest_chooses_the_images_and_brings_metadata(tmp_path, folder, style):
    write_images(folder, {"unlisted.png" if style in ("windows", "absolute") else "masks/gone.png": (1, 1, 1)})
    paths = {"absolute": [str(folder / n) for n in COLOURS], "windows": [n.replace("/", "\\").upper() for n in COLOURS]}
    rows = list(zip([*paths.get(style, COLOURS), "gone.png"], ["x", "y", "y", "z"], strict=True))
    manifest = (tmp_path / "lists" if style == "absolute" else folder) / "manifest"
    manifest.parent.mkdir(exist_ok=True)
    if style == "parquet":
        pq.write_table(pa.table(list(zip(*rows, strict=True)), names=["file_name", "site"]), manifest)
    else:
        manifest.write_text("Photo;Site\n" + "".join(f"{path};{site}\n" for path, site in rows), encoding="utf-16")
    project = create(tmp_path, manifest)
    assert (colours(project), list(project.status()["set_aside"])) == (COLOURS, ["gone.png"])
    assert [(entry["name"], entry["images"]) for entry in project.report()["slices"][1]["slices"]] == [
        ("x", 1),
        ("y", 2),
    ]
    assert project.labels() == {}


@pytest.mark.parametrize("paths", [list(COLOURS), [None] * 3, ["same.png"] * 3])
def test_hugging_face_parquet_brings_images_and_classes_but_no_labels(tmp_path, paths):
    project = create(tmp_path, parquet(tmp_path / "pool.parquet", paths, label=[0, 1, 2]))
    names = list(COLOURS) if len(set(paths)) == 3 else ["0.png", "1.png", "2.png"]
    assert colours(project) == dict(zip(names, COLOURS.values(), strict=True))
    assert (project.classes, project.labels()) == (["red", "green", "blue/navy"], {})


def test_rows_that_may_follow_the_sources_own_order_get_a_warning(tmp_path):
    project = create(tmp_path, parquet(tmp_path / "pool.parquet", ["c.png", "b.png", "a.png"]))
    assert "sorted order" in project.status()["notes"][0]


@pytest.mark.parametrize("form", ["bytes", "floats first", "deep", "named"])
def test_an_array_of_images(tmp_path, form):
    pixels = np.tile(np.uint8(list(COLOURS.values()))[:, None, None], (1, 5, 6, 1))
    arrays = {"floats first": pixels.transpose(0, 3, 1, 2) / 255, "deep": pixels * np.uint16(257)}
    if form == "named":
        np.savez(source := tmp_path / "pool.npz", x=pixels, names=list(COLOURS), site=[1, 2, 2])
    else:
        np.save(source := tmp_path / "pool.npy", arrays.get(form, pixels))
    project = create(tmp_path, source)
    assert list(colours(project).values()) == list(COLOURS.values())
    assert (project.items == list(COLOURS), project.status()["metadata"] == ["site"]) == (form == "named",) * 2
    assert project.image(project.items[0]).size == (6, 5)


@pytest.mark.parametrize("kind", ["tar", "npz", "manifest"])
def test_a_source_can_be_its_own_labels(tmp_path, folder, kind):
    labels = {name: name[0] for name in COLOURS}
    np.savez(tmp_path / "npz.npz", images=np.zeros((3, 5, 5)), names=list(labels), label=list(labels.values()))
    (tmp_path / "lists").mkdir()
    rows = "".join(f"../images/{name},{label}\n" for name, label in labels.items())
    (tmp_path / "lists/all.csv").write_text(f"path,label\n{rows}", encoding="utf-8")
    sources = {"tar": shutil.make_archive(tmp_path / "all", "gztar", folder), "npz": tmp_path / "npz.npz"}
    source = sources.get(kind, tmp_path / "lists/all.csv")
    assert create(tmp_path, source, labels=source, classes=list("abc")).labels() == labels


def test_labeled_sets_may_be_archives_or_tables(tmp_path, task):
    train = shutil.make_archive(tmp_path / "train", "zip", task.root, "train")
    np.savez(tmp_path / "holdout.npz", images=task.holdout, labels=task.holdout_truth)
    packed = task.project("packed", train=train, holdout=tmp_path / "holdout.npz").retrain(steps=2)
    plain = task.project()
    assert packed["holdout"]["before"] == pytest.approx(plain.retrain(steps=2)["holdout"]["before"])
    for _ in range(2):
        plain.attach(train=train)
    with pytest.raises(FailrankError, match=r"pool\.parquet: the sub-folder 'blue_navy' is not one of the classes"):
        plain.attach(train=parquet(tmp_path / "pool.parquet", list(COLOURS), label=[2, 2, 2]))
    assert len(list(plain.path.glob("inputs/train-*"))) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut.zip", "cannot be read as a zip"),
        ("cut.tar.gz", "cannot be read as a tar"),
        ("short.tar", "cut short"),
        ("kana.zip", "unknown encoding"),
        ("cut.parquet", "Parquet"),
        ("flat.npy", "needs one array"),
        ("texts.zip", "holds no image files"),
        ("list.csv", "names no file that is there"),
        ("images/a/1.png", "is one image"),
    ],
)
def test_a_bad_source_gets_one_line_and_leaves_nothing(tmp_path, folder, name, message):
    for kind in ("zip", "gztar"):
        shutil.make_archive(tmp_path / "cut", kind, folder)
    parquet(tmp_path / "cut.parquet", list(COLOURS))
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-150])
    with tarfile.open(shutil.make_archive(tmp_path / "short", "tar", folder)) as archive:
        os.truncate(tmp_path / "short.tar", archive.getmembers()[-1].offset + 100)
    with zipfile.ZipFile(tmp_path / "kana.zip", "w") as archive:
        archive.writestr("NAME.png", png((0, 0, 0)))
    (tmp_path / "kana.zip").write_bytes((tmp_path / "kana.zip").read_bytes().replace(b"NAME", "ソ表".encode("cp932")))
    np.save(tmp_path / "flat.npy", PROBS)
    (tmp_path / "list.csv").write_text("path\nnowhere.png\n")
    with zipfile.ZipFile(tmp_path / "texts.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    with pytest.raises(FailrankError, match=f"{name}: .*{message}"):
        create(tmp_path, tmp_path / name)
    assert not (tmp_path / "project").exists()
