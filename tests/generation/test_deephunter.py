"""DeepHunter's fuzzing, and DeepCT's two-way coverage."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn

from failrank.generation.deephunter import DeepHunter, Seed, SeedQueue, hunt, mutations_among, within_limits
from failrank.generation.deeptest import DeepTest
from failrank.generation.deepxplore import DeepXplore, Member
from failrank.generation.plan import AFFINE, TRANSFORMATIONS, Generation
from failrank.generation.subject import Sources
from failrank.generation.transformations import Step, as_saved, transformed
from failrank.generation.two_way import MAX_WIDTH, TwoWayCoverage
from failrank.models.loaded import Loaded
from failrank.wording.coverage import coverage_rows

SMOOTH = ndimage.gaussian_filter(np.random.default_rng(0).random((3, 3, 16, 16)), (0, 0, 1.5, 1.5))
IMAGES = as_saved(torch.tensor((SMOOTH - SMOOTH.min()) / np.ptp(SMOOTH), dtype=torch.float32))
NAMES = mutations_among(TRANSFORMATIONS)


class Watched(nn.Module):
    """A small network that keeps every batch that it is given."""

    def __init__(self, activation=nn.ReLU):
        super().__init__()
        torch.manual_seed(0)
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(768, 40), activation())
        self.head = nn.Linear(40, 5, bias=False)
        self.classifier = lambda: Loaded("m", self).classifier((16, 16), None, None)
        self.sources = Sources(IMAGES, self.classes(IMAGES), np.arange(3))
        self.batches = []

    def forward(self, images):
        self.batches.append(images.clone())
        return 1e4 * self.head(self.hidden(images - 0.5))  # No lead is too close to count.

    def classes(self, images):
        return self.head(self.hidden(images - 0.5)).argmax(dim=1).numpy()

    def active(self):
        """(calls + 1, sources, neurons)."""
        hidden = torch.stack([self.hidden(batch - 0.5) for batch in self.batches]).detach()
        low, high = hidden.amin(2, True), hidden.amax(2, True)
        return (hidden - low > 0.2 * (high - low)).numpy()


def brute_force(active, widths):
    layers = np.split(active, np.cumsum(widths)[:-1], axis=1)
    seen = [len(set(zip(*pair, strict=True))) for layer in layers for pair in combinations(layer.T.tolist(), 2)]
    return np.mean(seen) / 4 if seen else None


@given(st.lists(st.integers(1, 7), min_size=1, max_size=3), st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_two_way_coverage_is_that_of_brute_force_however_it_is_batched(widths, images, rate, seed):
    active = np.random.default_rng(seed).random((images, sum(widths))) < rate
    coverage = TwoWayCoverage(widths)
    for batch in np.split(active, [seed % images]):
        coverage.add(batch)
    assert coverage.share() == pytest.approx(brute_force(active, widths))


def test_a_wide_layer_is_sampled_and_weighs_as_all_its_pairs():
    # The wide layer's second half never changes, and in the narrow one nothing does.
    wide = 4 * MAX_WIDTH
    active = np.random.default_rng(0).random((80, wide + MAX_WIDTH)) < 0.5
    active[:, wide // 2 :] = False
    coverage = TwoWayCoverage([wide, MAX_WIDTH])
    coverage.add(active)
    assert coverage.share() == pytest.approx((16 * (3 / 4) ** 2 + 1 / 4) / 17, abs=0.03)


def test_the_limits_allow_few_pixels_or_a_small_change():
    def allowed(pixels, levels):
        image = torch.zeros(1, 3, 10, 20)
        image[0, 1, 0, :pixels] = levels / 255
        return within_limits(image, torch.zeros_like(image)).item()

    assert [allowed(*each) for each in [(3, 255), (4, 50), (4, 51), (20, 50)]] == [True, True, False, True]


def test_the_noises_have_their_stated_size_and_keep_grey_images_grey():
    grey = torch.full((2, 3, 100, 100), 128 / 255)
    noise, specks = transformed(grey, [[Step("noise", 5, 0)], [Step("specks", 5, 0)]]) - grey
    assert (float(noise.std()), int(specks[0].count_nonzero())) == (pytest.approx(0.04, 0.03), 100)
    assert noise[0].equal(noise[2])
    assert specks[0].equal(specks[2])


def test_a_less_fuzzed_seed_is_drawn_more_and_a_full_queue_keeps_its_source():
    queue = SeedQueue(IMAGES[0], NAMES, 0)
    source = queue.seeds[0]
    queue.add(mutant := Seed((Step("shear", 1, 0),), IMAGES[1], IMAGES[1]))
    drawn = []
    for _ in range(400):
        source.fuzzed, mutant.fuzzed = 100, 0
        drawn.append(queue.draw())
    own = [step.name for seed, step in drawn if seed is mutant]
    assert len(own) / 400 == pytest.approx(1 / 1.1, abs=0.04)
    assert set(own) == set(NAMES) - set(AFFINE)
    mutant.fuzzed = 1
    for _ in range(31):
        queue.add(Seed((), IMAGES[2], IMAGES[2]))
    assert (len(queue.seeds), source in queue.seeds, mutant in queue.seeds) == (32, True, False)


def test_a_hunt_spends_its_calls_and_queues_only_what_passes_and_adds_coverage():
    model = Watched()
    found = hunt(model.classifier(), model.sources, NAMES, 40)
    assert [len(batch) for batch in model.batches] == [3] * 41
    failed = np.array([model.classes(batch) != model.sources.classes for batch in model.batches])
    assert [len(chains) for chains in found.failures] == failed.sum(axis=0).tolist()
    assert found.failed_sources == np.maximum.accumulate(failed).sum(axis=1).tolist()
    covered = np.maximum.accumulate(model.active() & ~failed[:, :, None]).sum(axis=2)
    assert 0 < found.queued.total() == np.count_nonzero(np.diff(covered, axis=0)) < 120 - failed.sum()
    assert max(len(chain) for chains in found.failures for chain in chains) > 1


def test_without_neurons_all_that_pass_are_queued_and_long_chains_stay_near_their_source():
    model = Watched(nn.Identity)
    hunter = DeepHunter(model.classifier(), Generation("deephunter", calls=60, keep=50))
    cases = hunter.generate(model.sources)
    figures = hunter.figures()
    assert figures["coverage"] is None
    assert all(each["tried"] == each["queued"] + each["failed"] for each in figures["mutations"].values())
    assert max(len(case.parameters["steps"]) for case in cases) > 3
    for case in cases:
        steps = case.parameters["steps"]
        moves = [Step(step["name"], step["severity"], step["seed"]) for step in steps if step["name"] in AFFINE]
        change = (case.image - transformed(IMAGES[[case.place]], [moves])[0]).abs().amax(dim=0)
        assert len(moves) <= 1
        assert change.max() < 0.2 or change.count_nonzero() < 0.02 * 256
        assert model.classes(case.image[None]) != model.sources.classes[case.place]


def test_a_runs_coverage_is_that_of_the_images_that_the_model_saw():
    model = Watched()
    hunter = DeepHunter(model.classifier(), Generation("deephunter", calls=5, transformations=("blur", "fog")))
    for part in (slice(0, 1), slice(1, 3)):
        hunter.generate(Sources(IMAGES[part], model.sources.classes[part], np.arange(3)[part]))
    model.batches = [torch.cat(pair) for pair in zip(model.batches[:6], model.batches[6:], strict=True)]
    active = model.active()
    figures = hunter.figures()
    assert list(figures["mutations"]) == ["blur", "noise", "specks"]
    assert figures["coverage"]["per_source"] == pytest.approx(np.maximum.accumulate(active).mean(axis=(1, 2)))
    assert figures["coverage"]["two_way"] == {
        "per_source": pytest.approx([0.25, np.mean([brute_force(active[:, each], [40]) for each in range(3)])]),
        "all_sources": pytest.approx([brute_force(active[0], [40]), brute_force(active.reshape(-1, 40), [40])]),
    }


def test_deepxplore_has_two_way_coverage_of_its_sources_and_with_its_cases():
    model = Watched()
    steady = nn.Sequential(nn.Flatten(), nn.Linear(768, 5))
    nn.init.zeros_(steady[1].weight)
    steady[1].bias.data = torch.eye(5)[model.sources.classes[1]]
    other = Member("b", Loaded("b", steady).classifier((16, 16), None, None), (16, 16))
    explorer = DeepXplore([Member("a", model.classifier(), (16, 16)), other])
    cases = explorer.generate(Sources(IMAGES[1:2], model.sources.classes[1:2], np.arange(1)))
    model.batches = [IMAGES[1:2], *(case.image[None] for case in cases)]
    own, hidden = explorer.figures()["models"]
    assert 0.25 == own["two_way_sources"] < own["two_way_with_cases"]
    assert own["two_way_with_cases"] == pytest.approx(brute_force(model.active()[:, 0], [40]))
    assert hidden["two_way_with_cases"] is None


def test_the_coverage_table_shows_two_way_figures_where_a_run_has_them():
    def shares(**figures):
        return [row[1:] for row in coverage_rows({"figures": figures})[1:]]

    old = {"neurons": 9, "per_source": [0.1, 0.15, 0.2], "all_sources": [0.3, 0.35, 0.4]}
    pairs = {"per_source": [0.25, 0.5], "all_sources": [0.6, 0.7]}
    assert shares(coverage=old) == [["10.0%", "20.0%"], ["30.0%", "40.0%"]]
    assert shares(coverage=old | {"two_way": pairs})[2:] == [["25.0%", "50.0%"], ["60.0%", "70.0%"]]
    model = {"name": "a", "sources": 0.1, "with_cases": 0.2}
    models = [model, model | {"two_way_sources": 0.3, "two_way_with_cases": 0.4}]
    assert shares(models=models) == [["10.0%", "20.0%"], ["10.0%", "20.0%"], ["30.0%", "40.0%"]]
    assert shares(coverage=None) == shares(norm="l2") == []


@pytest.mark.parametrize(("settings", "lengths"), [({}, {1, 3}), ({"stacking": "guided"}, {1, 2, 3})])
def test_deeptest_stacks_three_unless_it_is_guided(settings, lengths):
    model = Watched()
    plan = Generation(keep=50, calls=20, transformations=("translation", "rotation", "fog"), **settings)
    cases = DeepTest(model.classifier(), plan, list("abcde")).generate(model.sources)
    assert {len(case.parameters["steps"]) for case in cases} == lengths
