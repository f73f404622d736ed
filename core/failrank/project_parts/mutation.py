"""The facade's mutation testing."""

from failrank.jobs import tasks
from failrank.models.mutation_plan import MutationPlan
from failrank.project_parts.base import ProjectBase
from failrank.results import MutationScore, Origin
from failrank.workflows.stress.request import MutationTest


class MutationPart(ProjectBase):
    def mutation_score(
        self,
        *,
        source: Origin = MutationTest.source,
        mutants: int = MutationPlan.mutants,
        ratio: float = MutationPlan.ratio,
        seed: int = MutationPlan.seed,
    ) -> MutationScore:
        """Measure how well the labeled images reveal small faults that are planted in the version in use.

        The method is from Ma et al., "DeepMutation", ISSRE 2018. The model itself is never changed.

        Args:
            source: Which labeled images to score: "pool", "train" or "holdout".
            mutants: How many faulty copies of the model to make. Those that change over a fifth of the pool's
                predictions are left out.
            ratio: The share of one layer's neurons that a mutant changes.
            seed: The random seed of the faults.

        Returns:
            The `score`, which is the share of pairs of a mutant and a class that the images kill, and the mutants'
            mean `error_rate`. Both are over the images that the model gets right, and are also given by operator.
        """
        return self._workspace.run(tasks.MUTATION, MutationTest(source, MutationPlan(mutants, ratio, seed)))
