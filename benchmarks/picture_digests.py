"""The CPU time that picture digests add to reading an image for indexing, and to a key press."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from image_files import unpacked
from indexing import camera_jpeg

from failrank.images.decode import ImageFile, read_image
from failrank.images.digests import pixel_digest
from failrank.images.scan import list_images
from failrank.project import Project
from failrank.state.picture_records import record_some
from failrank.store.folder import ProjectFolder
from failrank.workflows.label.request import OutboxEvent, Seat
from failrank.workspace import Workspace

_ROUNDS = 7
_PRESSES = 300


def as_for_a_model(side: int) -> int:
    return 640


def plain(file: ImageFile) -> object:
    return file.digest(), file.decode(as_for_a_model)


def digested(file: ImageFile) -> object:
    picture, coded = file.decode_for_digest(as_for_a_model)
    return file.digest(), coded or pixel_digest(picture)


def whole(file: ImageFile) -> object:
    return file.digest(), file.picture_digest()


def milliseconds(read: Callable[[ImageFile], object], files: list[Path]) -> float:
    started = time.process_time()
    for file in files:
        read(ImageFile(file))
    return 1000 * (time.process_time() - started) / len(files)


def key_presses(pool: Path, project: Path) -> None:
    """Storing an answer, in turns with and without the thread that records a pool which has no digests."""
    count = len(list_images(pool))
    Project.create(project, pool, probs=np.eye(2)[[0] * count], classes=["a", "b"], encoder="none")
    workspace = Workspace(project, steady=True)
    for turn, recording in enumerate((False, True, False, True)):
        if recording:
            with workspace.folder.database.writing() as connection:
                connection.execute("DELETE FROM pictures")
        times = []
        for row in range(turn * _PRESSES, (turn + 1) * _PRESSES):
            event: OutboxEvent = {"client": "c", "seq": row, "row": row, "class": "a", "selector": None, "time": 0}
            started = time.perf_counter()
            if recording:
                workspace._shared.recorder.wake(workspace.folder)
            workspace.store_outbox([event], Seat("user"))
            times.append(1000 * (time.perf_counter() - started))
            time.sleep(0.01)
        middle, high = np.percentile(times, [50, 95])
        print(f"Storing a key press, {'with' if recording else 'without'} the thread: {middle:.1f} ms, p95 {high:.1f}")
        while record_some(ProjectFolder(project)):
            pass
        time.sleep(2.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        photos = sorted(unpacked(arguments.data, "photos", work).glob("*.jpg"))
        grocery = unpacked(arguments.data, "grocery", work) / "pool"
        for seed, photo in enumerate(photos[:4]):
            (work / f"camera-{seed}.jpg").write_bytes(camera_jpeg(photo, seed))
        for seed, photo in enumerate(photos):
            read_image(photo).resize((32, 32)).save(work / f"tiny-{seed}.jpg")
        cases = {
            "32 px JPEGs": list(work.glob("tiny-*")) * 5,
            "Groceries, 192 px": sorted(grocery.rglob("*.jpg"))[:300],
            "Photos": photos,
            "12-megapixel JPEGs": list(work.glob("camera-*")),
        }
        print("| Images | Read and decode | With the digest | With every pixel's |\n|---|---|---|---|")
        for title, files in cases.items():
            rounds = [[milliseconds(read, files) for read in (plain, digested, whole)] for _ in range(_ROUNDS)]
            print(f"| {title} | {' | '.join(f'{best:.2f}' for best in np.min(rounds, axis=0))} |")
        key_presses(grocery, work / "project")


if __name__ == "__main__":
    main()
