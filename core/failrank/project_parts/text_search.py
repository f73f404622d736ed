"""The facade's search by text."""

from collections.abc import Sequence

import numpy as np

from failrank.files import PathLike
from failrank.jobs import tasks
from failrank.project_parts.base import ProjectBase
from failrank.records import check_whole, log_note
from failrank.search_records import SearchHit, SearchPlan
from failrank.search_words import plan_text, readiness_text
from failrank.workflows.explore.text_indexing import TextIndexing


class TextSearchPart(ProjectBase):
    def prepare_search(self, model: PathLike | None = None, *, dry_run: bool = False) -> SearchPlan:
        """Prepare the images for search by text. After an interruption or a sync, it does only those that are left.

        Args:
            model: A SigLIP or CLIP model, as a Hugging Face name or a folder. The default is the one in use, or else
                google/siglip2-base-patch16-224, which is a download of 1.5 GB.
            dry_run: Only say what it would take.

        Returns:
            How many images are ready, and what is left to download and to embed.
        """
        workspace = self._workspace.refresh()
        plan = workspace.search_plan(model)
        if dry_run:
            return plan
        workspace.folder.database.check_writable()
        log_note(plan_text(plan))
        workspace.run(tasks.TEXT_INDEX, TextIndexing(plan["model"]))
        return workspace.refresh().search_plan()

    def search(self, text: str, n: int = 20, *, among: Sequence[str] | None = None) -> list[SearchHit]:
        """Find the items that match a text best, labeled or not. It searches what `prepare_search` has embedded.

        Args:
            text: A few words, such as "held in a hand".
            n: The most items.
            among: Take only these items.

        Returns:
            The best first, each with its `item` and `score`.

        Raises:
            FailrankError: No image is embedded yet, or the text is empty or longer than the model reads.
        """
        check_whole("n", n, 1)
        workspace = self._workspace.refresh()
        wanted = workspace.folder.usable()
        if among is not None:
            wanted &= workspace.mask_of(workspace.rows_named(among))
        scores = workspace.search_text_here(text)
        counts = workspace.search_readiness()
        if counts["ready"] < counts["total"]:
            log_note(readiness_text(counts))
        rows = np.flatnonzero(wanted & ~np.isnan(scores))
        best = rows[np.argsort(-scores[rows], kind="stable")[:n]]
        return [{"item": workspace.names[row], "score": float(scores[row])} for row in best]
