"""The facade's audits, reports and comparisons."""

from collections.abc import Sequence, Sized
from dataclasses import asdict, replace

from failrank.errors import FailrankError
from failrank.evaluation.comparison import Protocol
from failrank.files import PathLike, user_path
from failrank.jobs import tasks
from failrank.project_parts.base import ProjectBase
from failrank.ranking.registry import selector_names
from failrank.ranking.selector import Options
from failrank.records import (
    Estimate,
    check_whole,
)
from failrank.results import (
    Comparison,
    Report,
)
from failrank.state.auditing import close_audits
from failrank.state.model_files import changed_model_warnings
from failrank.state.version_pair import VersionPair, stop_samples
from failrank.version_records import CheckResult, FailIf
from failrank.workflows.compare.request import (
    DEFAULT_BUDGET,
    DEFAULT_PICKS,
    DEFAULT_SELECTORS,
    ComparisonMode,
    ComparisonRequest,
)
from failrank.workflows.report.request import ReportRequest


class MeasuringPart(ProjectBase):
    def audit(self, n: int, seed: int = 0, between: Sequence[int] | None = None) -> list[str]:
        """Draw a random sample of the unlabeled items: a stratified one for `estimate`, or one for `check`.

        Each call is a new, independent audit, and all are stored. Their items are never trained on.

        Args:
            n: The most items to draw.
            seed: The random seed of the draw.
            between: Two versions, to draw only among the items on which they differ. Such calls continue one
                sample, and return its unanswered items first.

        Returns:
            The items. Answer them with `label`, in this order; you may stop anywhere.
        """
        check_whole("n", n, 0)
        check_whole("seed", seed, 0)
        workspace = self._workspace.refresh()
        n = min(int(n), len(workspace.names))
        rows = workspace.audit(n, int(seed)) if between is None else self._pair(between).draw(n, int(seed))
        for row in rows.tolist():
            self._offered_by.pop(row, None)
        return [workspace.names[row] for row in rows]

    def audit_queue(self, between: Sequence[int] | None = None) -> list[str]:
        """List the audit items that still need an answer.

        Args:
            between: Two versions, for the sample between them instead. Its skipped items come last.

        Returns:
            The drawn items that have no answer yet, in the order to answer them.
        """
        pair = None if between is None else self._pair(between)
        rows = [*pair.owed, *pair.skipped] if pair else self._workspace.refresh().audit_state().owed
        return [self._workspace.names[row] for row in rows]

    def close_audits(self, between: Sequence[int] | None = None) -> int:
        """End the open audits. Their answers are kept, and their other items may then be trained on.

        Args:
            between: Two versions, to end only the sample between them.

        Returns:
            How many items were freed.
        """
        if between is not None:
            return self._pair(between).stop()
        folder = self._workspace.refresh().folder
        return close_audits(folder, self._workspace.answers()) + stop_samples(folder, self._workspace.answers())

    def check(
        self,
        version: int | None = None,
        against: int | None = None,
        *,
        fail_if: FailIf = "worse",
        class_drop: bool = False,
        keep_right: Sequence[str] | str = (),
    ) -> CheckResult:
        """Say whether a version is better than another on the pool, from the labels of `audit`.

        Args:
            version: The version to check. By default it is the newest.
            against: The version to compare it with. By default it is the one in use or, if that is `version`, the one
                in use before.
            fail_if: "worse" fails if it is shown to be worse, and "not-better" unless it is shown to be better.
            class_drop: Also fail if it is shown to be worse on any one class.
            keep_right: Also fail if the version is wrong on a labeled item with one of these tags.

        Returns:
            `passed`, and the `gain` with `low`, `high` and `verdict`. `gain` is None until random labels measure it.
        """
        tags = [keep_right] if isinstance(keep_right, str) else keep_right
        return self._workspace.check_version(version, against, fail_if, class_drop, tags)

    def _pair(self, between: Sequence[int]) -> VersionPair:
        if not isinstance(between, Sized) or len(between) != 2:
            raise FailrankError(f"between: must be two versions, such as (0, 1), not {between!r:.100}")
        return self._workspace.version_pair(*between)

    def estimate(self) -> Estimate:
        """Estimate the accuracy of the version in use on the pool, from the audits.

        Images that no audit covers are left out, and counted in `not_audited`. While `answers_needed` is above 0, the
        figure rests on too few answers to be quoted. Without a model it is the accuracy of the head as it stands, on
        the images that it has not learned from: the unlabeled ones and the audits'.

        Returns:
            The accuracy and the failures not yet found, each with a 95% interval.

        Raises:
            FailrankError: No audit has answers yet. The message says how to get some.
        """
        workspace = self._workspace.refresh()
        predicted = workspace.guesses()  # First: computing the cache again can set images aside.
        estimate = workspace.audit_state().estimate(predicted)
        return replace(estimate, notes=(*changed_model_warnings(workspace.folder), *estimate.notes))

    def accuracy_curve(self) -> list[dict[str, float]]:
        """Give the audited accuracy against the number of labels, in a project without a model.

        Each point is the head as it was after that many labels, scored on all audit answers so far.

        Returns:
            Up to 11 points, each with `labels`, `accuracy`, and the 95% interval `low` to `high`. The last is that of
            `estimate`.

        Raises:
            FailrankError: A model is in use, or there is no accuracy figure yet.
        """
        return [asdict(point) for point in self._workspace.refresh().accuracy_curve()]

    def report(self, html: PathLike | None = None) -> Report:
        """Report how accurate the version in use is, and what is wrong with it.

        Args:
            html: A file to write the report to, with pictures, to send to others.

        Returns:
            The `estimate`, the figures by class, the failure `groups`, the `slices` and the labels to `review`.
        """
        return self._workspace.run(tasks.REPORT, ReportRequest(None if html is None else str(user_path(html))))

    def compare(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | bool | None = None,
        audit: bool = False,
        budget: int | None = None,
        batch: int = Protocol.batch,
        seeds: int = Protocol.seeds,
        start: int = Protocol.start,
        seed: int = Options.seed,
        k: int = Options.k,
        passes: int = Options.passes,
    ) -> Comparison:
        """Simulate labeling with each selector or, without true classes, list their picks. No label is stored.

        Args:
            selectors: Their names, or "all" for every one that the project can use.
            truth: A file of true classes, or False for none. By default it is the project's, if it has one.
            audit: Score the selectors on the project's audit instead.
            budget: Labels to spend, 500 by default; or picks to list, 50 by default.
            batch: Labels between re-rankings.
            seeds: How many runs, wherever chance plays a part.
            start: Random labels that every selector is given first, outside the budget.
            seed: The random seed of the first run.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.

        Returns:
            Each selector's figures or picks, under `selectors`. `mode` is "replay", "audit" or "picks".
        """
        file = None if truth is None or isinstance(truth, bool) else str(user_path(truth))
        with_truth = self._workspace.has_truth() if truth is None else bool(truth)
        names = selector_names(DEFAULT_SELECTORS if selectors is None else selectors)
        if budget is None:
            budget = DEFAULT_BUDGET if with_truth else DEFAULT_PICKS
        protocol = Protocol(budget, batch, seeds, start)
        if audit and truth:
            raise FailrankError("give either the truth or audit, and not both")
        mode: ComparisonMode = "audit" if audit else "replay" if with_truth else "picks"
        return self._workspace.run(
            tasks.COMPARE, ComparisonRequest(names, mode, file, protocol, Options(seed, k, passes))
        )
