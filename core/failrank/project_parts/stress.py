"""The facade's generated cases and certificates."""

from collections.abc import Mapping, Sequence
from typing import Any

from failrank.generation.plan import Generation
from failrank.jobs import tasks
from failrank.project_parts.base import ProjectBase
from failrank.results import (
    CertifiedNorm,
    CertifyResult,
    GeneratedCase,
    Noise,
    Origin,
    Run,
    RunWithCases,
    SampleKind,
    SourceChoice,
    Stacking,
)
from failrank.workflows.certify.request import Certification


class StressPart(ProjectBase):
    def generate(
        self,
        method: str = Generation.method,
        *,
        seeds: int | None = None,
        source: SourceChoice = Generation.source,
        seed: int = Generation.seed,
        transformations: Sequence[str] = Generation.transformations,
        calls: int = Generation.calls,
        keep: int = Generation.keep,
        epsilon: float = Generation.epsilon,
        against: Sequence[str | int] = (),
        stacking: Stacking = Generation.stacking,
    ) -> RunWithCases:
        """Make and store images that change the prediction of the version in use.

        DeepTest is from Tian et al., ICSE 2018, DeepHunter from Xie et al., ISSTA 2019, and DeepXplore from Pei et
        al., SOSP 2017.

        Args:
            method: "deeptest", "deephunter", "deepxplore", "fgsm", "bim", "pgd", "jsma", "deepfool" or "cw".
            seeds: How many images to start from: by default 100, or 16 for inputs over 64 px.
            source: Where to take them: "pool", "train", "holdout" or "auto". "auto" takes labeled images that the
                model gets right, then the training set's, then unlabeled ones. It is the default, but with `seeds`
                the default is "pool".
            seed: A random seed, to repeat a run. If none is given, each run brings new cases.
            transformations: Those that DeepTest and DeepHunter may use. By default they use all that they have.
            calls: How often DeepTest's search or DeepHunter may run the model for each source image.
            keep: The most of DeepTest's or DeepHunter's failures to save for each source.
            epsilon: The most that FGSM, BIM and PGD may change a pixel in [0, 1].
            against: DeepXplore's other models, by version or name. By default it takes all.
            stacking: How DeepTest stacks transformations: three at "random", or "guided" by coverage as in its paper.

        Returns:
            The run, as `runs` lists it, with its cases under `failures`.
        """
        names: Any = (transformations, against)
        plan = Generation(method, seeds, source, seed, names[0], calls, keep, epsilon, names[1], stacking)
        number = self._workspace.run(tasks.GENERATE, plan)
        return {**self._workspace.run_numbered(number), "failures": self.cases(number)}

    def runs(self) -> list[Run]:
        """List the runs of `generate`.

        Returns:
            Every run, oldest first, with its settings and figures but without its cases.
        """
        return self._workspace.runs()

    def cases(self, run: int | None = None) -> list[GeneratedCase]:
        """List generated cases.

        Args:
            run: A run's number. By default the cases of all runs are listed.

        Returns:
            Each case with its file, its source, its `decision`, and what bars it from training, if anything.
        """
        workspace = self._workspace.refresh()
        return workspace.cases(None if run is None else workspace.run_numbered(run)["run"])

    def review_cases(self, decisions: Mapping[int, bool | None]) -> None:
        """Decide on generated cases, all or nothing.

        Args:
            decisions: By id, True to accept a case for retraining, False to reject it, or None to undo either.
        """
        self._workspace.decide_cases(decisions, self._annotator)

    def delete_run(self, run: int) -> None:
        """Delete a run with its cases and their files. Versions that learned from them stay as they are.

        Args:
            run: Its number.
        """
        self._workspace.delete_run(run)

    def certify(
        self,
        items: Sequence[str] | str | None = None,
        *,
        n: int | None = None,
        source: Origin = Certification.source,
        seed: int = Certification.seed,
        norm: CertifiedNorm = Certification.norm,
        versions: Sequence[int] | int | str | None = None,
        epsilon: float | None = None,
        timeout: float = Certification.timeout,
        noise: Noise | None = None,
        confidence: float = Certification.confidence,
        sample: SampleKind | None = None,
        strength: float | None = None,
        samples: int | None = None,
    ) -> CertifyResult:
        """Find, for each image, a radius within which its prediction is proved to stay, and the smallest attack.

        Where no proof is within reach, the radius is None, and a statistical bound comes with the attack.
        docs/methods/certification.md gives the methods' papers, and the assumptions that a proof rests on.

        Args:
            items: The images to certify, by their names in `source`.
            n: Without `items`, this many random ones: by default 20, or 3 for a larger network.
            source: Where to take them: "pool", "train" or "holdout".
            seed: The random seed of the choice of images.
            norm: How a change is measured: "linf" by its largest pixel change, or "l2" by its Euclidean length.
            versions: The model versions' numbers, or "all". By default it is the one in use.
            epsilon: Also decide whether any change of up to this size alters the prediction, for pixels in [0, 1].
            timeout: The most seconds that this decision may take for an image.
            noise: "uniform" or "gaussian": also find how much such noise a prediction withstands.
            confidence: The probability with which it must withstand it, and the confidence of a statistical bound.
            sample: "gaussian", "uniform" or "transformations": the random changes of a statistical bound. By default
                they are `noise`, or else Gaussian. This or either of the next two asks for a bound with any model.
            strength: The noise's σ or half-width, by default 8/255, or the transformations' severity, by default 2.
            samples: How many are drawn for each image, by default 500.

        Returns:
            A certificate for each version and image under `images`, and certified accuracy under `curves`.
        """
        request = Certification(
            items, n, source, seed, norm, versions, epsilon, timeout, noise, confidence, sample, strength, samples
        )
        return self._workspace.run(tasks.CERTIFY, request)
