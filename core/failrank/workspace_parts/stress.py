"""A workspace's generated cases and certificates."""

from collections.abc import Mapping

from failrank.case_words import Bar, SourceCounts, tally
from failrank.generation.plan import Generation
from failrank.obstacles import Obstacle
from failrank.records import no_progress
from failrank.results import (
    CachedCertificates,
    CachedMutationScore,
    Decision,
    GeneratedCase,
    LeftOutCases,
    Run,
)
from failrank.state import cases
from failrank.state.cached_results import mutation_score_of
from failrank.state.labeled_sets import origin_obstacle
from failrank.workflows.certify.results import cached_certificates
from failrank.workflows.stress.preconditions import method_obstacle, rivals
from failrank.workflows.stress.source_order import SourceOrder
from failrank.workspace_parts.base import WorkspaceBase


class StressPart(WorkspaceBase):
    def method_obstacle(self, method: str) -> Obstacle | None:
        return method_obstacle(self.predictor, method)

    def origin_obstacle(self, origin: str) -> Obstacle | None:
        return origin_obstacle(self.folder, origin)

    def rivals(self) -> list[str]:
        return [voter.name for voter in rivals(self.predictor)]

    def runs(self) -> list[Run]:
        return self.folder.cases.runs()

    def run_numbered(self, number: int) -> Run:
        return self.folder.cases.run(number)

    def cases(
        self, run: int | None = None, decision: Decision | None = None, start: int = 0, count: int = -1
    ) -> list[GeneratedCase]:
        return cases.described(self.folder, self.folder.cases.select(run, decision, start, count), self.answers().codes)

    def case_page(
        self, run: int, decision: Decision | None, start: int, count: int
    ) -> tuple[list[GeneratedCase], dict[int, tuple[int, int]]]:
        """The cases and, by id, the row and the last action of each source that may be labeled on its card."""
        chosen = self.folder.cases.select(run, decision, start, count)
        answers = self.answers()
        return cases.described(self.folder, chosen, answers.codes), cases.sources_to_label(self.folder, chosen, answers)

    def trainable_cases(self, run: int) -> tuple[int, list[LeftOutCases]]:
        """How many of the run's accepted cases can be trained on, and why the others cannot."""
        ready, bars = cases.trainable_cases(self.folder, self.answers().codes, run)
        return len(ready), tally(bar for bar in bars if bar is not Bar.PENDING)

    def expected_sources(self, plan: Generation) -> SourceCounts:
        return SourceOrder(self.predictor, plan, no_progress).expected()

    def decide_cases(self, decisions: Mapping[int, bool | None], labeler: str) -> None:
        cases.decide(self.folder, decisions, labeler)

    def last_mutation_score(self) -> CachedMutationScore | None:
        """It is of the version in use."""
        return mutation_score_of(self.predictor.key).get(self.folder)

    def delete_run(self, number: int) -> None:
        self.folder.cases.delete_run(number)

    def last_certificates(self) -> CachedCertificates | None:
        return cached_certificates(self.folder)
