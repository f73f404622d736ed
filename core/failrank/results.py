"""The shapes of the results that the facade returns, the store holds and jobs cache.

Each is a plain dict of JSON values. Released programs read their keys, so a key may be added but never changed.
Accuracies, gains and shares run from 0 to 1 unless a field says otherwise, and `low` and `high` are the ends of a 95%
interval, except in a `Band`.
"""

from collections.abc import Callable
from typing import Literal, NotRequired, TypedDict, final

from failrank.records import Estimate

Origin = Literal["pool", "train", "holdout"]
Stacking = Literal["random", "guided"]
# "auto" takes the images whose cases can be trained on first, from the pool and the training set.
SourceChoice = Literal["auto", Origin]
Mode = Literal["finetune", "scratch", "last_layer"]
VersionOrigin = Literal["original", "retrained", "added"]
# A project without a model trains a head on its embeddings.
TrainedKind = Literal["model", "head"]
ContextKind = Literal["given", "encoder", "model", "probabilities"]
IndexingState = Literal["running", "paused", "interrupted", "failed"]
Standing = Literal["best", "worse", "too close to call"]
GainVerdict = Literal["better", "worse", "too close to call"]
PropertyVerdict = Literal["holds", "violated", "unknown"]
Decision = Literal["pending", "accepted", "rejected"]
AttackNorm = Literal["linf", "l2", "l0"]
CertifiedNorm = Literal["linf", "l2"]
Noise = Literal["uniform", "gaussian"]
SampleKind = Literal["uniform", "gaussian", "transformations"]
AttackSearch = Literal["gradients", "scores", "verifier"]

# "class" is a keyword, so the results that have this key inherit it.
_OfClass = TypedDict("_OfClass", {"class": str})
_OfClassOrNone = TypedDict("_OfClassOrNone", {"class": str | None})


# The project


class Counts(TypedDict):
    """The indexed images are counted by their answers."""

    labeled: int  # with a class
    failures: int
    none_of_these: int
    bad_images: int
    skipped: int  # part of `unlabeled`
    unlabeled: int


class IndexingStatus(TypedDict):
    """This is how far the indexing of an incomplete pool has come."""

    state: IndexingState
    ready: int  # images that can be labeled now
    done: int
    total: int
    seconds_left: int | None  # None until a rate is known
    stage: str | None  # only while it runs
    error: str | None  # only once it has failed


class PromiseStatus(TypedDict):
    """What Finish has promised of the pool, with the machine's labels in it."""

    accuracy: float
    stands: bool
    text: str  # the promise, or why it no longer stands


class Status(Counts):
    """`Project.status` returns the project's counts and its set-up."""

    path: str
    items: int
    machine_labels: int  # They count among the `unlabeled`, and in no other figure.
    promise: PromiseStatus | None  # None unless the machine has labeled
    indexing: IndexingStatus | None  # None once the pool is complete
    classes: list[str]
    images: str | None  # the folder that they are read from
    source: str | None  # what they were given as, such as an archive
    model: str | None  # None for stored probabilities, and for no model
    has_predictions: bool  # False while no model is in use. Then no label counts among the `failures`.
    version: int
    version_origin: VersionOrigin
    trained_on: int  # the images that `failures` leaves out, as an added version had learned them
    offers: list[str]  # to add a version, each with its command
    further_models: list[str]
    train: str | None
    holdout: str | None
    metadata: list[str]  # the columns' names
    context: ContextKind
    encoder: str | None
    encoder_size: int | None  # in pixels; None without an encoder, or if it is not on record
    set_aside: dict[str, str]  # the reason, by file
    notes: list[str]
    warnings: list[str]  # of the model's set-up


class SyncResult(TypedDict):
    """`Project.sync` returns what changed in the pool, by name."""

    items: int
    added: list[str]
    changed: list[str]
    moved: dict[str, str]  # the new name, by the old one
    removed: list[str]
    resaved: list[str]  # the same picture in other bytes, which keeps all that it had
    labels_put_by: int  # of removed or changed images; they return if the images do
    labels_unproven: list[str]  # those changed ones among them whose old pixels were not on record to compare
    set_aside: dict[str, str]  # the reason, by file
    notes: list[str]  # on how the given predictions and embeddings were read, and on the promise
    unused_probs: NotRequired[str]  # a file whose predictions for known images differ from the stored ones


class ClassInfo(TypedDict):
    """One of the project's classes."""

    name: str
    labels: int  # images that have it
    description: str
    key: str  # the letter that gives it on the Label page, or ""
    former_names: list[str]  # its earlier names, and those of the classes that were merged into it


class ClassChangeRecord(TypedDict):
    """One change of the classes in the log."""

    token: str
    change: str  # in words
    annotator: str
    time: str
    undone: bool


class BadRow(TypedDict):
    """A place in a file of labels that refuses the import."""

    file: str  # its name within a folder or a zip, or "" if it is the one that was given
    place: str
    cause: str


class TrainingExport(TypedDict):
    """One export for training. `withheld` counts the labeled images that were kept back for evaluation."""

    file: str
    annotator: str
    time: str
    images: int
    withheld: int


class Replacement(TypedDict):
    """An answer that an import replaces."""

    item: str
    old: str
    new: str
    annotator: str | None  # None for an image that is not indexed yet


class ImageNote(TypedDict):
    """An image's note, which may be empty, and who asks their colleagues about it, if anyone does."""

    note: str
    asked_by: str | None


class ImportPreview(TypedDict):
    """What an import does to the answers. With any bad row it does nothing, and the counts are of the other rows."""

    new: int
    unchanged: int
    replaced: list[Replacement]
    bad_rows: list[BadRow]
    numbering_doubt: str  # why the class numbers may count from one, or ""
    new_classes: list[str]  # that the file names and the project lacks; unless they are added, their rows are bad
    annotated: int  # images that get a tag, a note or a question
    digest: str  # of what would be stored, and of what that replaces


class ModelInspection(TypedDict):
    """The model check finds what the original model sees, and what known labels say of its set-up."""

    size: list[int]  # the input's width and height
    grey: bool
    bgr: NotRequired[bool]  # A result that an earlier release cached lacks these two.
    outputs: NotRequired[str | None]
    mean: list[float]  # for each channel
    std: list[float]
    pictures: list[list[str]]  # pairs of data URIs: an image, and what the model gets of it
    evidence: str | None  # the labels that it was tried on; None if there were too few
    warnings: list[str]


class AddedVersion(TypedDict):
    """The job that adds a version caches its number and its notes for the page."""

    version: int
    notes: list[str]


class MapRecord(TypedDict):
    """A cached map is noted with the size of the pool that it was laid out for."""

    rows: int


# The team


class Labeler(TypedDict):
    """A labeler's work is counted without skips."""

    name: str
    answers: int
    second_opinions: int
    from_sheets: int  # labels that were accepted on sheets, and are not among `answers`


class Agreement(TypedDict):
    """Agreement is measured on the images that two labelers answered."""

    images: int
    agreement: float
    low: float
    high: float
    kappa: float | None  # Cohen's; None where chance would give full agreement


class PairAgreement(Agreement):
    """This is the agreement of two named labelers."""

    labelers: list[str]


class ConflictAnswer(TypedDict):
    """One labeler gave this answer for an image in dispute."""

    annotator: str
    label: str | None
    answer: str  # "class", or else an `Answer`'s value


class Conflict(TypedDict):
    """Two labelers differ on this item, and its label has not been set again."""

    item: str
    answers: list[ConflictAnswer]


class TeamSummary(TypedDict):
    """`Project.team` returns the labelers, their agreement and their conflicts."""

    overlap: float  # the share of images that two labelers are given
    labelers: list[Labeler]
    agreement: Agreement | None  # None until an image has two answers
    pairs: list[PairAgreement]
    conflicts: list[Conflict]


# Comparing selectors


class Band(TypedDict):
    """A curve over several seeds has its mean, lowest and highest value at each point."""

    mean: list[float]
    low: list[float]
    high: list[float]


class Histogram(TypedDict):
    """A selector's scores are binned apart for the items that the model gets right and wrong."""

    edges: list[float]  # one more than there are bins
    right: list[int]
    wrong: list[int]


class ReplayScore(TypedDict):
    """A selector's figures in simulated labeling are means over its runs. One that is undefined is None."""

    selector: str
    runs: int  # 1 where no seed could change the outcome
    failures: float  # found within the budget
    trc: float | None  # in percent, like the next two
    atrc: float | None
    apfd: float | None
    tau: float | None
    confusions: float
    seconds: float  # for one run
    curve: Band  # failures found after each label
    histogram: Histogram  # of the first run


class AuditScore(TypedDict):
    """A selector is scored by where it had placed the failures that an audit then found."""

    selector: str
    apfd: float  # in percent, like its interval
    low: float
    high: float
    in_top_tenth: float
    standing: Standing
    curve: list[float]  # the share of failures found, at even steps through the pool


class Pick(TypedDict):
    """This is a `QueueEntry` as a dict."""

    item: str
    score: float
    predicted: str


class SelectorPicks(TypedDict):
    """A selector would offer these items next."""

    selector: str
    picks: list[Pick]
    overlap: dict[str, int]  # picks in common, by selector


class SelectorOptions(TypedDict):
    """Every comparison starts with the options that its selectors were given."""

    seed: int
    k: int
    passes: int


class ReplayComparison(SelectorOptions):
    """`Project.compare` replays the labeling loop where the truth is known."""

    mode: Literal["replay"]
    budget: int
    batch: int
    seeds: int
    start: int
    truth: str | None  # the file's name; None for the project's own
    items: int  # that could be offered
    failures: float  # among those, as the mean over seeds
    selectors: list[ReplayScore]
    notes: list[str]
    version: int


class AuditComparison(SelectorOptions):
    """`Project.compare` scores the selectors on the project's audit when asked to."""

    mode: Literal["audit"]
    labels: int
    failures: int
    selectors: list[AuditScore]
    notes: list[str]
    version: int


class PicksComparison(SelectorOptions):
    """`Project.compare` lists each selector's picks where there is nothing to score them on."""

    mode: Literal["picks"]
    budget: int  # picks in each list
    labels: int  # that the project has
    selectors: list[SelectorPicks]
    notes: list[str]
    version: int


Comparison = ReplayComparison | AuditComparison | PicksComparison


# The report


class EstimateFigures(TypedDict):
    """This is an `Estimate` as a dict."""

    accuracy: float
    low: float
    high: float
    unfound: float
    unfound_low: float
    unfound_high: float
    audit_labels: int
    none_of_these: int
    bad_images: int
    unanswered: int
    notes: list[str]
    not_audited: int
    from_queue: int
    answers_needed: int


def estimate_figures(estimate: Estimate) -> EstimateFigures:
    """Return the estimate as the report and `failrank estimate --json` give it."""
    return {
        "accuracy": estimate.accuracy,
        "low": estimate.low,
        "high": estimate.high,
        "unfound": estimate.unfound,
        "unfound_low": estimate.unfound_low,
        "unfound_high": estimate.unfound_high,
        "audit_labels": estimate.audit_labels,
        "none_of_these": estimate.none_of_these,
        "bad_images": estimate.bad_images,
        "unanswered": estimate.unanswered,
        "notes": list(estimate.notes),
        "not_audited": estimate.not_audited,
        "from_queue": estimate.from_queue,
        "answers_needed": estimate.answers_needed,
    }


class ShareRight(TypedDict):
    """The model is right on this share of a part of the pool."""

    value: float
    low: float
    high: float
    labels: int  # that it rests on


class ClassFigures(_OfClass):
    """A class has its size and its figures. A figure is None where no audit label speaks for it."""

    share: float  # of the pool
    predicted_share: float
    precision: ShareRight | None
    recall: ShareRight | None
    weak: bool  # the recall is below the pool's accuracy by more than chance explains


class ConfusionCell(TypedDict):
    """The confusion matrix is listed as its cells that are not empty."""

    true: str | None  # None for "none of these classes"
    predicted: str
    share: float  # of the pool
    labels: int  # from an audit


class ClassShare(_OfClassOrNone):
    """A class has this share of a failure group. The class None is "none of these classes"."""

    share: float


class GroupExample(TypedDict):
    """This item is shown for its failure group."""

    item: str
    true: str | None  # the label if `found`, and otherwise the ranker's guess
    predicted: str
    found: bool


class GroupSummary(TypedDict):
    """A failure group holds found and suspected failures that look alike."""

    true: list[ClassShare]  # the commonest first, as in the next
    predicted: list[ClassShare]
    found: int
    suspected: int
    failures: float  # expected among both
    share: float  # of the pool
    examples: list[GroupExample]
    items: list[str]  # a sample, if the group is large


class Slice(TypedDict):
    """A slice is the part of the pool with one sub-folder, or one value or range in a metadata column."""

    name: str
    images: int
    labels: int
    failures: int
    suspected: int
    accuracy: ShareRight | None
    weak: bool  # that is below the pool's by more than chance explains


class SlicesBy(TypedDict):
    """These are the slices of one way to cut the pool."""

    by: str  # "Sub-folder", or the column's name
    slices: list[Slice]


class DoubtedLabel(TypedDict):
    """The model and the item's neighbours both contradict this label."""

    item: str
    label: str
    predicted: str
    neighbors: str  # the class that they favour
    suggested: str
    belief: float  # in the label, of a ranker that never saw it


class SharedPair(TypedDict):
    """A holdout image has this near-duplicate in the training set."""

    holdout: str
    train: str


class SharedImages(TypedDict):
    """The training set and the holdout are searched for images that they share."""

    train_images: int
    holdout_images: int
    pairs: list[SharedPair]


class UnreachedClass(_OfClass):
    """The model gives this class to some of the images that no label is near."""

    images: int
    share: float  # of the images that the model gives the class
    examples: list[str]  # items, drawn at random


class Unreached(TypedDict):
    """No label is near these images: none is on a look-alike that the model gives the same class."""

    images: int
    share: float  # of the pool, without its bad images
    exact: bool  # False if the counts come from a random sample of the pool
    classes: list[UnreachedClass]  # up to ten, the one with most first


class Report(TypedDict):
    """`Project.report` returns the model's accuracy, and what is wrong with it."""

    project: str  # the folder's name
    model: str | None
    has_predictions: bool  # False while no model is in use: then it is of the head, and `labels` are audit answers
    version: int
    created: str  # ISO 8601
    items: int
    labels: int
    failures: int
    bad_images: int
    skipped: int
    estimate: EstimateFigures | None  # None until the audits have enough answers for a figure
    next_step: str | None  # what to do while no audit is representative; the next two are empty until then
    classes: list[ClassFigures]
    confusion: list[ConfusionCell]  # the largest first, as in the next
    groups: list[GroupSummary]
    unreached: Unreached
    slices: list[SlicesBy]
    review: list[DoubtedLabel]  # the most doubtful first
    shared: SharedImages | None  # None unless both sets could be read
    notes: list[str]


class CachedReport(Report):
    """The page's report is cached with a digest of what it was built from."""

    state: str


# Retraining


class TrainingSettings(TypedDict):
    """A round ran with these settings, once every default had been chosen."""

    mode: Mode
    soft_labels: bool
    steps: int
    batch: int
    learning_rate: float
    seed: int
    augment: bool
    cases: NotRequired[bool]  # missing in rounds of formats 1 and 2


class ImageCounts(TypedDict):
    """A round's images are counted by their use. Those kept out are near-duplicates of holdout or audit images."""

    labels: int
    replayed: int  # from the training set
    distilled: int  # with the parent's own predictions
    soft: int
    cases: NotRequired[int]  # missing in rounds of formats 1 and 2, like the next
    kept_out_cases: NotRequired[int]  # also those that have changed or cannot be read
    kept_out_labels: int
    kept_out_pool: int
    kept_out_training: int


class CurvePoint(TypedDict):
    """A point of a round's progress has the training loss, the figures on a sample of the holdout, or both."""

    step: int
    loss: NotRequired[float]
    holdout_accuracy: NotRequired[float]
    holdout_loss: NotRequired[float]


Curve = list[CurvePoint]
# It is called with a round's curve so far, and the number of steps that the round will take.
Watch = Callable[[Curve, int], None]


class Accuracy(TypedDict):
    """An accuracy comes with Wilson's interval."""

    accuracy: float
    low: float
    high: float


class HoldoutScores(Accuracy):
    """One model scores this on the holdout."""

    loss: float


class Gain(TypedDict):
    """A gain is the change in accuracy between two models on the same images."""

    gain: float
    low: float
    high: float
    fixed: int
    broken: int
    verdict: GainVerdict


class ClassChange(_OfClass, Gain):
    """This is the gain on the holdout images of one class."""

    images: int
    before: float
    after: float


class ControlGain(Gain):
    """This is a round's gain over its control round."""

    version: int  # the control's


class HoldoutFigures(TypedDict):
    """A round is measured on the holdout or, without one, on the audit."""

    key: str | None  # equal for rounds that were measured on the same holdout
    audit: bool
    images: int
    original: HoldoutScores
    before: HoldoutScores
    after: HoldoutScores
    gain: Gain
    gain_over_original: Gain
    classes: list[ClassChange]


class Robustness(TypedDict):
    """FGSM must change an image by this mean share of its norm, before and after a round."""

    key: str  # equal for rounds that were measured on the same images
    images: int
    before: float
    after: float


class LeftOutCases(TypedDict):
    """This many generated cases are not trained on, for one reason."""

    cases: int
    reason: str
    remedy: str


class RoundRecord(TypedDict):
    """A round is stored in its version's round.json. `Versions.record` fills in what earlier formats left out."""

    parent: int
    created: str  # ISO 8601
    kind: TrainedKind
    control: bool  # it had no new labels or cases
    settings: TrainingSettings
    augmentations: list[str]
    labels: int
    new_labels: int
    cases: int
    new_cases: int
    cases_left_out: list[LeftOutCases]
    images: ImageCounts
    guarded: str | None  # the key of the holdout whose near-duplicates were kept out
    holdout: HoldoutFigures | None
    robustness: Robustness | None
    robustness_note: str  # what the figures leave out, or why there are none
    curve: list[CurvePoint]
    seconds: float
    notes: list[str]


class StoredVersion(RoundRecord):
    """The store gives a round with its number and its file of weights."""

    version: int
    weights: str


class Version(StoredVersion):
    """`Project.versions` and `Project.retrain` add how a version stands among the others."""

    in_use: bool
    against_control: ControlGain | None
    root: int  # version 0, or the added one that it descends from: the `original` of its figures


class VersionEntry(TypedDict):
    """Every version has these keys, however it was made."""

    version: int
    name: str | None
    origin: VersionOrigin
    source: str | None  # the name of its model, or of the file that it was added from
    kind: Literal["model", "head", "predictions", "none"]
    parent: int | None
    created: str | None  # ISO 8601
    in_use: bool
    hidden: bool
    trained_on: int  # the images that it, or the added version that it descends from, learned elsewhere
    gaps: int  # the images that it has no prediction for
    lacks: str | None  # says so, and how to give them
    notes: list[str]


class LearningCurve(TypedDict):
    """A selector's simulated rounds are measured on the holdout, from round zero."""

    selector: str
    gain: float  # from the first to the last
    standing: Standing
    accuracy: Band
    loss: Band


class SimulationResult(TypedDict):
    """`Project.simulate` returns each selector's learning curve."""

    mode: Literal["rounds"]
    kind: TrainedKind
    rounds: int
    labels: int  # in each round
    seeds: int
    settings: TrainingSettings
    holdout: int  # its size
    selectors: list[LearningCurve]
    notes: list[str]


# Generated cases. The members of each union are final, so that a test for a key tells them apart.


class GenerationSettings(TypedDict):
    """A run was made with these arguments of `Project.generate`."""

    method: str
    seeds: int | None
    source: SourceChoice
    seed: int
    transformations: list[str]
    calls: int
    keep: int
    epsilon: float
    against: list[str]
    stacking: NotRequired[Stacking]  # An earlier release's run lacks it, and was guided.


class ClassRates(_OfClass):
    """These are DeepTest's failure rates on the sources of one class."""

    sources: int
    rates: dict[str, list[float]]


class StackedCounts(TypedDict):
    """DeepTest's search tried this many stacks of transformations."""

    tried: int
    failed: int


class TwoWayShares(TypedDict):
    """These shares of the on/off combinations of two neurons of a layer were seen, before a search and after it."""

    per_source: list[float]
    all_sources: list[float]


class SearchCoverage(TypedDict):
    """A search's images activate these shares of the model's neurons."""

    neurons: int
    per_source: list[float]  # by the number of calls in the search, from zero
    all_sources: list[float]
    two_way: NotRequired[TwoWayShares | None]  # None if no layer has two neurons. An earlier release's run lacks it.


class NeuronCoverage(SearchCoverage):
    """DeepTest also has the coverage of each transformation alone."""

    transformations: dict[str, float]  # for each source, with all severities of one transformation


@final
class DeepTestFigures(TypedDict):
    """A DeepTest run has a failure rate for each transformation and severity."""

    severities: list[int]
    rates: dict[str, list[float]]  # by transformation, one for each severity
    classes: list[ClassRates]
    stacked: StackedCounts
    coverage: NeuronCoverage | None  # None if the model hides its neurons


class MutantCounts(TypedDict):
    """DeepHunter ran the model on this many mutants with one last mutation."""

    tried: int
    queued: int
    failed: int


@final
class DeepHunterFigures(TypedDict):
    """A DeepHunter run counts what became of its mutants."""

    mutations: dict[str, MutantCounts]
    failed_sources: list[int]  # by the number of calls for each source, from zero
    coverage: SearchCoverage | None  # None if the model hides its neurons


class ModelCoverage(TypedDict):
    """A model in DeepXplore has this neuron coverage, or None if it hides its neurons."""

    name: str
    sources: float | None
    with_cases: float | None
    two_way_sources: NotRequired[float | None]  # An earlier release's run lacks these two.
    two_way_with_cases: NotRequired[float | None]


@final
class DeepXploreFigures(TypedDict):
    """A DeepXplore run has a failure rate for each constraint."""

    disputed: int  # sources that the models disagreed on unchanged
    constraints: dict[str, float]
    models: list[ModelCoverage]


@final
class AttackFigures(TypedDict):
    """An attack leaves this accuracy at each size of change."""

    norm: AttackNorm
    epsilon: list[float]
    accuracy: list[float]
    no_gradient: NotRequired[int]  # sources that stood for want of a usable gradient, and are in no accuracy


RunFigures = DeepTestFigures | DeepHunterFigures | DeepXploreFigures | AttackFigures


class Spread(TypedDict):
    """The spread says how varied a run's wrong predictions are."""

    evenness: float | None  # None for fewer than two cases
    predicted: dict[str, int]  # cases by class, the commonest first


class PoolDistance(TypedDict):
    """A sample of the cases, and their sources, lie at these cosine distances from the nearest pool image."""

    space: Literal["encoder", "model"]
    pool: int  # images compared with
    median: float
    sources_median: float
    beyond: float  # the share of cases that lie farther out than 95% of the sources
    cases: list[float]
    sources: list[float]


class RunRecord(TypedDict):
    """A run is stored with its settings and its figures."""

    method: str
    version: int
    created: str  # ISO 8601
    settings: GenerationSettings
    sources: int
    labeled: int  # among the sources
    already_wrong: int  # chosen images that gave no case, as the model gets them wrong unchanged
    failed_sources: int
    # Runs of earlier releases lack these three.
    trainable: NotRequired[int]  # sources whose cases could be trained on when the run was made
    from_training_set: NotRequired[int]  # among the sources
    repeats: NotRequired[int]  # failures that were not saved, as the project had them already or had rejected them
    lost_in_saving: int  # candidates whose files no longer changed the prediction
    # The pixels around each saved image that the model's crop takes off: before and after on both axes, or where
    # the axes differ, top, bottom, left and right.
    border: list[int]
    figures: RunFigures
    spread: Spread
    distance: PoolDistance | None
    seconds: float


class Run(RunRecord):
    """`Project.runs` gives each run with its number, and its cases counted by decision."""

    run: int
    pending: int
    accepted: int
    rejected: int


class TransformationStep(TypedDict):
    """This is one transformation of one image."""

    name: str
    severity: int
    amount: float
    seed: int


@final
class DeepTestParameters(TypedDict):
    """DeepTest or DeepHunter made a case by these steps, in order."""

    steps: list[TransformationStep]


@final
class DeepXploreParameters(TypedDict):
    """DeepXplore made a case by gradient steps under one constraint."""

    constraint: str
    iterations: int
    unmoved: list[str]  # the models that kept the class
    votes: NotRequired[dict[str, int]]  # each other model's class: a code when found, an id in the store


class AttackSettings(TypedDict, total=False):
    """An attack has only those of these settings that its method takes."""

    steps: int
    rel_stepsize: float
    candidates: int
    overshoot: float
    binary_search_steps: int
    initial_const: float
    confidence: float
    epsilon: float  # the bound of FGSM, BIM and PGD
    stretch: float  # by which a minimal change was scaled, to survive rounding
    theta: float  # the direction in which JSMA moves pixels


@final
class AttackParameters(AttackSettings):
    """An attack made a case with these settings, at this distance from its source."""

    norm: AttackNorm
    distance: float


CaseParameters = DeepTestParameters | DeepXploreParameters | AttackParameters


class GeneratedCase(TypedDict):
    """`Project.cases` gives each image that changed a prediction, as it stands now."""

    id: int
    run: int
    method: str | None  # None if the run was deleted while its cases were read
    source: str
    origin: Origin
    path: str
    source_path: str  # the source as the model got it
    label: str | None  # the source's
    before: str  # the prediction for the source
    predicted: str
    parameters: CaseParameters
    seed: int
    decision: Decision
    barred: str | None  # why it cannot be trained on
    others: dict[str, str]  # by name, the predictions of DeepXplore's other models for it


class RunWithCases(Run):
    """`Project.generate` returns the new run with its cases."""

    failures: list[GeneratedCase]


# Certificates


class Sampling(TypedDict):
    """A statistical bound is about these random changes of an image."""

    kind: SampleKind
    strength: float  # the noise's half-width or σ, or the transformations' severity
    samples: int  # an image, fixed beforehand
    confidence: float


class SampledBound(TypedDict):
    """The chance that a random change alters the prediction has this exact interval. It is no proof."""

    changed: int
    samples: int
    low: float
    high: float


class Certificate(TypedDict):
    """One version's prediction for one image is bracketed by a proof and an attack, for pixels in [0, 1]."""

    item: str
    version: int
    label: str | None
    right: bool | None  # None without an answer that tells
    predicted: str
    attacked: str | None  # the class at the counterexample
    radius: float | None  # within which the prediction is proved to stay
    no_proof: str | None  # why there is no radius, as a sentence
    attack: float | None  # the size of the smallest one found
    search: AttackSearch  # what found it, or was tried last
    searched_up_to: float | None  # where none was found
    verdict: PropertyVerdict | None  # at the `epsilon` that was asked for
    noise_level: float | None  # of the `noise` that was asked for
    sampled: SampledBound | None
    input: str  # an .npy file, like the next
    counterexample: str | None


class CertifiedCurve(TypedDict):
    """At each ε, a version's true accuracy under attack lies between `certified` and `unbroken`."""

    version: int
    epsilon: list[float]
    certified: list[float]
    unbroken: list[float]


class CertifyResult(TypedDict):
    """`Project.certify` returns a certificate for each version and image."""

    source: Origin
    norm: CertifiedNorm
    epsilon: float | None
    noise: Noise | None
    confidence: float
    sampling: Sampling | None  # None if no image has a statistical bound
    images: list[Certificate]
    curves: list[CertifiedCurve]
    seconds: float


class CachedCertificates(CertifyResult):
    """The latest certificates are cached with the name of the folder that holds their files."""

    folder: str


class InputRange(TypedDict):
    """A box has two closed ends for each input. An end is None where there is no limit."""

    lower: list[float | None]
    upper: list[float | None]


class MutationFigures(TypedDict):
    """These are DeepMutation's figures for some mutants. Without any mutant, the shares are None."""

    mutants: int
    killed: int  # those that get any image wrong
    score: float | None  # the share of the pairs of a mutant and a class in which it gets one of the class wrong
    error_rate: float | None


class KilledClass(TypedDict):
    """This is one class's part in a mutation score."""

    name: str
    right: int  # its labeled images that the model gets right
    score: float  # the share of mutants that get one of those wrong


class MutationScore(MutationFigures):
    """`mutation_score` returns how well a labeled set reveals faults that are planted in the model."""

    left_out: int  # mutants that are too broken
    version: int
    source: Origin
    settings: dict[str, float]
    labeled: int
    right: int
    layers: int
    mutated_layers: int
    operators: dict[str, MutationFigures]
    classes: list[KilledClass]
    seconds: float


class CachedMutationScore(MutationScore):
    """A page shows this."""

    labels: str  # the `Answers.digest` that it began with


class ViolationDetails(TypedDict, total=False):
    """A network's violation comes with `outputs`, and a tree ensemble's with the other keys."""

    outputs: list[float]
    ranges: list[InputRange]  # in which every input violates the property
    grown: bool  # False if time ran out while the last range was growing
    complete: bool  # the ranges cover every violation
    hull: InputRange | None  # no violation lies outside


class VerifyResult(ViolationDetails):
    """`verify` returns whether a model can violate a property."""

    verdict: PropertyVerdict
    reason: str  # what decided it, or why nothing did
    counterexample: list[float] | None  # flat
    seconds: float
