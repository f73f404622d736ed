import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from failrank import FailrankError, Project
from failrank.images.decode import UnreadableImage, read_image

DICOM = bytes(128) + b"DICM" + bytes(64)
UNREAD = {
    "scan.dcm": (DICOM, "DICOM"),
    "IM0001": (DICOM, "DICOM"),
    "shot.CR3": (b"\0\0\0\x18ftypcrx ", "camera raw"),
    "photo.jxl": (b"\xff\x0a\0\0", "JPEG XL"),
    "really-jxl.jpg": (b"\xff\x0a\0\0", "JPEG XL"),
    "drawing": (b'<?xml version="1.0"?>\n<!-- made by hand -->\n<svg width="1"/>', "SVG"),
    "layers.psd": (b"8BPS\0\x01", "Photoshop"),
    "light.exr": (b"v/1\x01", "OpenEXR"),
    "brain.nii.gz": (b"\x1f\x8b", "NIfTI"),
    "sky.fit": (b"SIMPLE  =                    T", "FITS"),
}
OTHERS = {"notes.txt": b"P1 is done", "labels.xml": b'<?xml version="1.0"?><annotations/>', "DICOMDIR": DICOM}


def write(folder, *names, **contents):
    folder.mkdir(exist_ok=True)
    for name in names:
        Image.new("RGB", (8, 8), (ord(name[0]), 0, 0)).save(folder / name, "TIFF" if name.endswith("nef") else None)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


def make(source, rows):
    """The prediction of each image is the number of its row."""
    classes = [str(row) for row in range(rows + 1)]
    probs = np.eye(rows, rows + 1)
    return Project.create(source.parent / "p", source, probs=probs, classes=classes, encoder="none")


def rows_of(project):
    return {entry.item: int(entry.predicted) for entry in project.queue(99, "deepgini")}


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar", "manifest"])
def test_images_that_are_not_read_are_listed_with_their_kind(tmp_path, kind):
    contents = {name: content for name, (content, _) in UNREAD.items()}
    source = write(tmp_path / "images", "a.png", "b.j2k", "c.pnm", "raw.nef", **contents, **OTHERS)
    if kind == "manifest":
        (source := source / "list.csv").write_text("\n".join(["path", "a.png", "b.j2k", "c.pnm", "raw.nef", *UNREAD]))
    elif kind != "folder":
        source = tmp_path / shutil.make_archive(tmp_path / "packed", kind, source)
    project = make(source, 3)
    expected = {name: found for name, (_, found) in UNREAD.items()} | {"raw.nef": "camera raw"}
    for reasons in (project.status()["set_aside"], project.sync()["set_aside"]):
        assert {name: reason.partition(" files are not read")[0] for name, reason in reasons.items()} == expected
    assert rows_of(project) == {"a.png": 0, "b.j2k": 1, "c.pnm": 2}


@pytest.mark.parametrize("packed", [False, True])
def test_a_source_of_unread_kinds_alone_says_so(tmp_path, packed):
    source = write(tmp_path / "images", one=DICOM, two=DICOM)
    source = tmp_path / shutil.make_archive(tmp_path / "packed", "zip", source) if packed else source
    with pytest.raises(FailrankError, match=r"can be read \(one: DICOM files are not read.*2 such files"):
        make(source, 2)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (2, {"a.png": 0, "e.png": 1}),
        (4, {"a.png": 0, "c.j2k": 1, "d.pnm": 2, "e.png": 3}),
        (5, {"a.png": 0, "c.j2k": 2, "d.pnm": 3, "e.png": 4}),
    ],
)
def test_unnamed_rows_go_on_the_files_that_they_were_made_for(tmp_path, rows, expected):
    project = make(write(tmp_path / "images", "a.png", "c.j2k", "d.pnm", "e.png", **{"b.dcm": DICOM}), rows)
    assert rows_of(project) == expected
    if rows == 2:
        write(tmp_path / "images", "f.png")
        with pytest.raises(FailrankError, match="3 rows fit the images in two ways"):
            project.sync(probs=np.eye(3))
        project.sync(probs=np.array([[0.0, 0, 1]]))
        assert rows_of(project) == expected | {"f.png": 2}


def test_unnamed_rows_that_fit_in_two_ways_are_refused(tmp_path):
    with pytest.raises(FailrankError, match="2 rows fit the images in two ways"):
        make(write(tmp_path / "images", "a.png", "c.pnm", **{"b.png": b"broken"}), 2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("planes", ["contig", "separate", None])
def test_a_tiff_of_many_bands_says_how_many(tmp_path, dtype, planes):
    values = np.ones((13, 32, 32) if planes == "separate" else (32, 32, 13), dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", planarconfig=planes)
    with pytest.raises(UnreadableImage, match="has 13 bands"):
        read_image(tmp_path / "a.tif", ranges={})
    if planes == "contig":
        with pytest.raises(UnreadableImage, match="has 13 bands"):
            read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(("bands", "sense"), [(2, "minisblack"), (3, "minisblack"), (4, "minisblack"), (8, "rgb")])
def test_a_tiff_of_few_bands_or_with_named_colours_is_read(tmp_path, bands, sense):
    values = np.tile(np.arange(10, 10 + bands, dtype=np.uint8), (8, 8, 1))
    extra = [0] * (bands - (3 if sense == "rgb" else 1))
    tifffile.imwrite(tmp_path / "a.tif", values, photometric=sense, planarconfig="contig", extrasamples=extra)
    assert read_image(tmp_path / "a.tif", ranges={}).getpixel((0, 0)) == ((10, 11, 12) if bands > 2 else (10, 10, 10))
