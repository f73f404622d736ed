"""Finding the files that were saved again: the same name and the same picture, in other bytes."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from failrank.files import CODED
from failrank.images.decode import ImageFile, UnreadableImage
from failrank.inference.feeding import reading_threads
from failrank.records import Progress
from failrank.state.picture_records import record_files
from failrank.store.catalog import item_digests
from failrank.store.folder import ProjectFolder, last_name

_AT_ONCE = 64


@dataclass(frozen=True)
class Resaved:
    digests: dict[int, str]  # of the new bytes, by row
    unproven: list[int]  # rows whose files have changed, and whose old pixels are not on record to compare


def find_resaved(folder: ProjectFolder, root: Path, files: Mapping[str, str], progress: Progress) -> Resaved:
    """`files` gives the digest of each name under `root`."""
    candidates = _candidates(folder, files)
    found = _same_pictures(folder, root, files, candidates, progress)
    doubtful = {name: folder.row_of[name] for name in candidates if name not in found and name in folder.row_of}
    if root.resolve() != folder.pool_root().resolve():  # The old files may still be there to compare.
        old_files = folder.pictures.lacking_pixels(doubtful.values())
        record_files(folder, old_files, progress)
        found |= _same_pictures(folder, root, files, {file.name: [file.row] for file in old_files}, progress)
    recorded = folder.pictures.of(doubtful.values())
    return Resaved(
        {row: files[name] for name, row in found.items()},
        [row for name, row in doubtful.items() if name not in found and recorded.get(row, CODED).startswith(CODED)],
    )


def _candidates(folder: ProjectFolder, files: Mapping[str, str]) -> dict[str, list[int]]:
    """For each changed file, the rows that have had its name: the present one, and then the latest."""
    digests = item_digests(folder)
    known = set(digests)
    rows = defaultdict(list)
    for name, row in folder.row_of.items():
        if files.get(name, digests[row]) != digests[row]:
            rows[name].append(row)
    for row in reversed(folder.removed.nonzero()[0].tolist()):
        if (name := last_name(folder.names[row])) in files and files[name] not in known:
            rows[name].append(row)
    return rows


def _same_pictures(
    folder: ProjectFolder, root: Path, files: Mapping[str, str], candidates: Mapping[str, list[int]], progress: Progress
) -> dict[str, int]:
    recorded = folder.pictures.of([row for rows in candidates.values() for row in rows])

    def row_of(name: str) -> int | None:
        try:
            file = ImageFile(root / name, folder.settings.pixel_ranges)
            digest = cache(file.picture_digest)
            rows = (row for row in candidates[name] if row in recorded)
            same = (row for row in rows if digest(recorded[row].startswith(CODED)) == recorded[row])
            return next(same, None) if file.digest() == files[name] else None
        except UnreadableImage:
            return None

    names = [name for name, rows in candidates.items() if any(row in recorded for row in rows)]
    found: dict[str, int] = {}
    with ThreadPoolExecutor(reading_threads()) as threads:
        for start in range(0, len(names), _AT_ONCE):
            progress("Comparing the pictures of changed files", start, len(names))
            chunk = names[start : start + _AT_ONCE]
            found |= {name: row for name, row in zip(chunk, threads.map(row_of, chunk), strict=True) if row is not None}
    return found
