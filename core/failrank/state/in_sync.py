"""Making sure that the pool's files are still the images that its rows stand for."""

from contextlib import AbstractContextManager

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.indexing import file_digests
from failrank.records import Progress
from failrank.store.catalog import item_digests
from failrank.store.drafts import alone
from failrank.store.folder import ProjectFolder


def pool_lock(folder: ProjectFolder, busy: str) -> AbstractContextManager[None]:
    """A sync and a promotion each hold it, since a version must be scored for the pool that it will rank."""
    folder.cache.folder.mkdir(exist_ok=True)
    return alone(folder.cache.folder / "sync.lock", FailrankError(busy, path=folder.path))


def check_in_sync(folder: ProjectFolder, progress: Progress) -> None:
    """Before the model runs on the pool. A file that is gone is set aside, so that it is computed if it returns."""
    if (root := folder.image_root()) is None or not root.is_dir():
        return
    stored = item_digests(folder)
    names = [folder.names[row] for row in np.flatnonzero(folder.usable())]
    found = file_digests(root, names, progress)
    if changed := [name for name, digest in found.items() if digest != stored[folder.row_of[name]]]:
        count = f"{len(changed):,} of its files, such as {changed[0]},"
        raise FailrankError(f"{count} no longer hold the images that they held; run `failrank sync`", path=root)
    if found and len(found) < len(names) and not folder.was_synced():
        gone = {name: "is no longer there" for name in names if name not in found}
        folder.replace_set_aside(folder.set_aside() | gone)
