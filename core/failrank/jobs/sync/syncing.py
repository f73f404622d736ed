"""A sync in two transactions: first the files that the project knows, then, once they are computed, the new ones."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from failrank.errors import FailrankError
from failrank.formats.arrays import Matrix
from failrank.jobs.derived import load_signals
from failrank.jobs.indexing import file_digests, index_images
from failrank.jobs.labeled_sets import check_apart
from failrank.jobs.model_access import pool_root
from failrank.jobs.sync.growing import Growth, check_given
from failrank.jobs.sync.matching import match_files
from failrank.records import Progress
from failrank.sources.listing import Listing
from failrank.sources.opening import open_source
from failrank.store.catalog import add_items, item_digests, rename_items
from failrank.store.drafts import alone
from failrank.store.folder import ProjectFolder, retired_name
from failrank.store.label_log import LabelLog
from failrank.store.metadata import store_metadata

_WAITING = "not computed yet; run `failrank sync` again"


def sync_project(
    path: Path, source: Path | None, given: Mapping[str, Matrix], module: object, progress: Progress
) -> dict[str, Any]:
    """Returns the names that were added, changed and removed, and those that moved. `source` replaces the old one."""
    folder = ProjectFolder(path)
    root = pool_root(folder)
    source = source or folder.source() or root
    check_apart(folder.holdout_root(), None, source)
    check_given(folder, given, module)
    folder.cache.folder.mkdir(exist_ok=True)
    with alone(folder.cache.folder / "sync.lock", f"{folder.path}: another sync is running"):
        try:
            folder = ProjectFolder(path)
            listing = open_source(source, folder.inputs.folder / f"images-{uuid.uuid4().hex[:8]}", progress)
            return _sync(folder, source, listing, given, module, progress)
        finally:
            ProjectFolder(path).remove_unused_copies("images")


def _sync(
    folder: ProjectFolder,
    source: Path,
    listing: Listing,
    given: Mapping[str, Matrix],
    module: object,
    progress: Progress,
) -> dict[str, Any]:
    listed, old_names, was_there = sorted(listing.names), folder.names, ~folder.removed
    files = file_digests(listing.root, listed, progress)
    matches = match_files(old_names, item_digests(folder), files)
    if not matches:
        raise FailrankError(f"{source}: holds none of this project's images; for other images, make a new project")
    names = {row: name for name, row in matches.items()}
    gone = {row: name for row, name in enumerate(old_names) if was_there[row] and row not in names}
    labeled = LabelLog(folder.database, len(old_names)).answers().codes >= 0
    usable, failed_before = folder.usable(), folder.set_aside()
    returned = [name for name, row in matches.items() if not usable[row]]
    new = [name for name in listed if name not in matches]

    changes = {row: name for row, name in names.items() if name != old_names[row]}
    changes |= {row: retired_name(row, name) for row, name in gone.items()}
    waiting = dict.fromkeys([*returned, *new], _WAITING)
    # Files that failed before are tried without the networks, which take long to load.
    doubtful = [name for name in new if name in failed_before and failed_before[name] != _WAITING]
    set_aside = (
        listing.set_aside | index_images(listing.root, doubtful, None, None, False, folder.journal, progress).unreadable
    )
    folder.forget_kept_results()
    rename_items(folder, changes, waiting | set_aside, source, listing.root)

    folder = ProjectFolder(folder.path)
    index = Growth(folder, given, module, progress).add([n for n in new if n not in set_aside], returned, listed)
    add_items(folder, index.names, [digest or "" for digest in index.digests], set_aside | index.unreadable)
    shutil.rmtree(folder.journal, ignore_errors=True)

    folder = ProjectFolder(folder.path)
    store_metadata(folder.database, {field: folder.by_row(values) for field, values in listing.metadata.items()})
    load_signals(folder, progress)
    arrived = {*index.names, *(name for name, row in matches.items() if not was_there[row])}
    return {
        "items": int((~folder.removed).sum()),
        "added": sorted(arrived - set(gone.values())),
        "changed": sorted(arrived & set(gone.values())),
        "moved": {old_names[row]: name for row, name in sorted(names.items()) if row in changes and was_there[row]},
        "removed": sorted(set(gone.values()) - arrived),
        "labels_put_by": int(labeled[list(gone)].sum()),
        "set_aside": folder.set_aside(),
    }
