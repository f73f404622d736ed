"""The audit's statistics, against the truth of made-up pools and against scipy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest

from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_comparison import places_in, score_places
from failrank.evaluation.audit_design import draw_audit
from failrank.evaluation.audit_sample import counted_parts, weighted_sample
from failrank.evaluation.breakdown import Breakdown
from failrank.evaluation.gain import accuracy, paired_gain
from failrank.evaluation.metrics import apfd
from failrank.records import BAD_IMAGE, NONE_OF_THESE, SKIPPED, UNANSWERED, Answers, is_open

SIZE, REPEATS = 3000, 300


class World:
    """A pool of four classes, where `chances` are each item's true chance of failure."""

    def __init__(self, seed=0, size=SIZE):
        self.random = np.random.default_rng(seed)
        fixed = np.random.default_rng(99)
        self.chances = fixed.beta(0.25, 0.75, size)
        self.predicted = fixed.integers(4, size=size)
        self.wrong = fixed.random(size) < self.chances
        self.truth = (self.predicted + self.wrong) % 4
        self.answers, self.audits = Answers.none(size), []
        self.hunted, self.learned = np.zeros((2, size), dtype=bool)

    def answer(self, rows, codes=None):
        self.answers = self.answers.changed(rows, self.truth[rows] if codes is None else codes, 1)

    def audit(self, n):
        self.audits.append(draw_audit(self.chances, self.predicted, is_open(self.answers.codes), n, self.random))
        return self.audits[-1].rows

    def hunt(self, n):
        """As no real ranker could, it finds nothing but failures."""
        self.answer(rows := np.flatnonzero(self.wrong & is_open(self.answers.codes))[:n])
        self.hunted[rows] = True

    def sample(self):
        return weighted_sample(self.parts(), len(self.truth))

    def parts(self):
        return counted_parts(self.audits, self.answers, self.hunted, self.learned)

    def pool(self):
        return PoolAccuracy(self.sample(), self.answers.codes, self.predicted, self.learned)

    def estimate(self):
        pool = self.pool()
        return [pool.accuracy_at(failures) for failures in (pool.failures, pool.most, pool.fewest)]


def whole(world):
    world.hunt(100)
    world.answer(world.audit(120))


def stopped_then_hunted(world):
    world.answer(world.audit(600)[:50])
    world.hunt(300)


def several_with_hunts_between(world):
    for _ in range(4):
        world.answer(world.audit(60)[:30])
        world.hunt(80)


def overlapping(world):
    world.answer(np.concatenate([world.audit(60), world.audit(60)]))


def hunted_near_the_audits_failures(world):
    rows = world.audit(100)
    world.answer(rows)
    world.answer(np.minimum(rows[world.wrong[rows], None] + np.arange(8), SIZE - 1).ravel())


def misled(world):
    world.chances = expit(3 * logit(world.chances.clip(1e-6, 1 - 1e-6)))[::-1]
    world.answer(world.audit(120))


@pytest.mark.parametrize(
    "story",
    [whole, stopped_then_hunted, several_with_hunts_between, overlapping, hunted_near_the_audits_failures, misled],
)
def test_the_estimate_is_unbiased_and_its_interval_covers(story):
    runs = []
    for seed in range(REPEATS):
        story(world := World(seed))
        runs.append(world.estimate())
    truth, (value, low, high) = 1 - world.wrong.mean(), np.array(runs).T
    assert abs(value.mean() - truth) < 3.5 * value.std() / REPEATS**0.5
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    assert np.mean(high - low) < 6 * value.std()
    if story is whole:
        assert value.var() < 0.6 * truth * (1 - truth) / 120


@pytest.mark.parametrize(("size", "share", "sureness"), [(100, 0.9, 3), (500, 0.95, 1)])
def test_the_interval_covers_when_the_audit_takes_most_of_the_pool(size, share, sureness):
    covered = []
    for seed in range(REPEATS):
        world = World(seed, size)
        chances = world.random.beta(0.4, 0.6, size).clip(1e-6, 1 - 1e-6)
        world.wrong = world.random.random(size) < chances
        world.truth = (world.predicted + world.wrong) % 4
        world.chances = expit(sureness * logit(chances))
        world.answer(world.audit(size)[: round(share * size)])
        pool = world.pool()
        covered.append(pool.fewest - 1e-6 <= world.wrong.sum() <= pool.most + 1e-6)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("added", [300, 1500])
def test_audits_from_before_and_after_a_sync_join_though_the_added_images_are_harder(added):
    runs = []
    for seed in range(100):
        world = World(seed)
        world.truth[-added::2] = NONE_OF_THESE
        old = SIZE - added
        world.audits = [draw_audit(world.chances[:old], world.predicted[:old], np.ones(old, bool), 300, world.random)]
        world.answer(world.audits[0].rows)
        world.answer(world.audit(60))
        runs.append(world.estimate())
    truth, (value, low, high) = np.mean(world.truth == world.predicted), np.array(runs).T
    assert value.mean() == pytest.approx(truth, abs=0.015)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92


@pytest.mark.parametrize("how", ["skipped", "passed over"])
def test_dodging_the_failures_cannot_flatter_the_model(how):
    covered = 0
    for seed in range(60):
        world = World(seed)
        rows = world.audit(120)
        world.answer(rows[~world.wrong[rows]])
        if how == "skipped":
            world.answer(rows[world.wrong[rows]], SKIPPED)
        _, low, high = world.estimate()
        covered += low <= 1 - world.wrong.mean() <= high
    assert covered >= 56


@pytest.mark.parametrize("fixed", [0, 0.5, 1])
def test_failures_that_a_new_version_learned_are_not_subtracted_twice(fixed):
    covered = 0
    for seed in range(60):
        world = World(seed)
        world.answer(world.audit(300))
        world.hunt(300)
        world.learned = world.hunted.copy()
        mended = (world.random.random(SIZE) < fixed) & ~world.learned
        world.predicted = np.where(mended, world.truth, world.predicted)
        pool = world.pool()
        covered += pool.fewest <= np.sum(world.truth != world.predicted) <= pool.most
    assert covered >= 56
    world.answer(rows := world.audit(300))
    assert [part.rows.tolist() for part in world.parts()] == [rows.tolist()]


def test_a_tiny_audit_does_not_silence_a_large_one_with_gaps_but_a_skipped_one_waits():
    world = World()
    world.answer(np.delete(world.audit(1000), np.s_[::14]))
    before = world.estimate()
    world.answer(world.audit(1))
    world.answer(world.audit(300), SKIPPED)
    assert world.estimate() == pytest.approx(before, abs=0.002)


def test_bad_images_leave_the_pool_and_those_of_no_class_fail():
    runs = []
    for seed in range(REPEATS):
        world = World(seed)
        world.truth[:600], world.truth[600:900] = BAD_IMAGE, NONE_OF_THESE
        world.answer(world.audit(150))
        runs.append(world.estimate())
    truth, (value, low, high) = np.mean((world.truth == world.predicted)[600:]), np.array(runs).T
    assert value.mean() == pytest.approx(truth, abs=0.008)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92


@pytest.mark.parametrize("failures", [0, 7, 50])
def test_with_one_stratum_and_a_large_pool_the_interval_is_wilsons(failures):
    world = World(size=400_000)
    world.truth = world.predicted.copy()
    world.chances[:] = failures / 100
    audit = draw_audit(world.chances, world.predicted, np.ones(400_000, bool), 100, world.random)
    world.audits = [replace(audit, strata=0 * audit.strata, sizes=np.array([400_000]), chances=audit.chances[:1])]
    world.truth[audit.rows[:failures]] = NONE_OF_THESE
    world.answer(audit.rows)
    expected = binomtest(100 - failures, 100).proportion_ci(method="wilson")
    assert world.estimate() == pytest.approx([1 - failures / 100, *expected], abs=0.002)


def test_every_item_is_drawn_as_often_as_its_weight_says():
    totals = np.zeros(40)
    for seed in range(1500):
        world = World(seed, size=40)
        world.answer(world.audit(20)[:15])
        sample = world.sample()
        totals[sample.rows] += sample.weights
    assert totals / 1500 == pytest.approx(np.ones(40), abs=0.25)


def test_the_labels_asked_for_bring_about_the_width_asked_for():
    widths = []
    for seed in range(20):
        world = World(seed)
        rows = world.audit(SIZE)
        world.answer(rows[:100])
        world.answer(rows[: 100 + world.pool().labels_for(0.06)])
        widths.append(np.diff(world.estimate()[1:]))
    assert np.mean(widths) == pytest.approx(0.06, rel=0.12)
    assert world.pool().labels_for(0.5) == 0
    world.answer(rows[:100], SKIPPED)
    assert world.pool().labels_for(0.02) is None


@given(st.integers(1, 40), st.lists(st.tuples(st.integers(0, 5), st.integers(1, 45)), max_size=8), st.integers(0, 99))
def test_any_history_gives_an_interval_that_the_labels_allow(size, steps, seed):
    world = World(seed, size)
    world.answer(world.audit(size)[:1])
    for kind, count in steps:
        rows = world.random.permutation(size)[:count]
        if kind < 2 and is_open(world.answers.codes).any():
            world.answer(world.audit(count)[: count // (1 + kind)])
        elif kind >= 2:
            world.answer(rows[: 1 + count // 4], [None, SKIPPED, BAD_IMAGE, UNANSWERED][kind - 2])
    codes = world.answers.codes
    if world.parts() and (codes >= 0).any():
        value, low, high = world.estimate()
        right, judged, open_ = np.sum(codes == world.predicted), np.sum(codes >= 0), is_open(codes).sum()
        assert world.sample().weights.sum() == pytest.approx(size)
        assert right / (judged + open_) - 1e-9 <= low <= value <= high <= (right + open_) / (judged + open_) + 1e-9


def test_class_figures_follow_the_pool_and_not_the_hunt():
    recalls, precisions, cells = [], [], []
    for seed in range(150):
        whole(world := World(seed))
        breakdown = Breakdown(world.sample(), world.answers.codes, world.predicted, world.pool())
        first = breakdown.by_class("abcd")[0]
        recalls.append(first["recall"])
        precisions.append(first["precision"])
        cells.append(sum(c["share"] for c in breakdown.confusion("abcd") if (c["true"], c["predicted"]) == ("b", "a")))
    assert np.mean(cells) == pytest.approx(np.mean((world.truth == 1) & (world.predicted == 0)), abs=0.005)
    for figures, among in ((recalls, world.truth == 0), (precisions, world.predicted == 0)):
        truth = 1 - world.wrong[among].mean()
        assert np.mean([figure["value"] for figure in figures]) == pytest.approx(truth, abs=0.025)
        assert np.mean([figure["low"] <= truth <= figure["high"] for figure in figures]) >= 0.92
    hunted_only = np.isin(np.arange(SIZE), [*world.audits[0].outside[:5], np.flatnonzero(world.answers.codes < 0)[0]])
    assert breakdown.accuracy(hunted_only) is None


def test_a_weighted_holdout_and_a_selectors_score_cover_the_whole_pools():
    covered = np.zeros(3)
    for seed in range(200):
        world = World(seed)
        world.answer(rows := world.audit(200))
        weights, before = world.sample().weights, ~world.wrong
        after = (before | (world.chances > 0.7)) & (np.arange(SIZE) % 20 > 0)
        order = np.argsort(-world.chances)
        figures = (
            (accuracy(after[rows], weights), after.mean()),
            (paired_gain(before[rows], after[rows], weights), after.mean() - before.mean()),
            (score_places({"own": places_in(order, rows)}, weights, world.wrong[rows])[0], apfd(world.wrong[order])),
        )
        covered += [figure["low"] <= truth <= figure["high"] for figure, truth in figures]
    assert (covered >= 180).all()
