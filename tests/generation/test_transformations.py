"""DeepTest's transformations and search, and the public relations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torch import nn

from failrank import FailrankError, Relation, transformation, within_mse
from failrank.generation.plan import SEVERITIES, TRANSFORMATIONS
from failrank.generation.search import GuidedStacker, RandomStacker, search
from failrank.generation.spread import evenness, nearest_distances
from failrank.generation.subject import Sources
from failrank.generation.transformations import Step, as_saved, transformed
from failrank.models.loaded import Loaded

SMOOTH = ndimage.gaussian_filter(np.random.default_rng(0).random((3, 32, 48)), (0, 2, 2))
SCENE = as_saved(torch.tensor(0.1 + 0.6 * (SMOOTH - SMOOTH.min()) / np.ptp(SMOOTH), dtype=torch.float32))
STEPS = st.builds(Step, st.sampled_from(TRANSFORMATIONS), st.sampled_from(SEVERITIES), st.integers(0, 2**31))


def once(name, severity, seed=0, image=SCENE):
    return transformed(image[None], [[Step(name, severity, seed)]])[0].numpy()


def warped(matrix):
    """SciPy's picture of SCENE, where `matrix` takes a result's (row, column) to the source's, about the middle."""
    middle = (np.array(SCENE.shape[1:]) - 1) / 2
    options = {"offset": middle - np.array(matrix) @ middle, "order": 1, "mode": "nearest"}
    return np.array([ndimage.affine_transform(channel, matrix, **options) for channel in SCENE.numpy()])


def test_each_transformation_matches_an_independent_one():
    cos, sin, grey = (
        np.cos(np.radians(18)),
        np.sin(np.radians(18)),
        np.average(SCENE.mean((1, 2)), weights=[299, 587, 114]),
    )
    expected = {
        "brightness": SCENE.numpy() + 0.24,
        "contrast": np.clip(grey + 1.25**3 * (SCENE.numpy() - grey), 0, 1),
        "scale": warped(np.eye(2) / 1.08**3),
        "shear": warped([[1, 0], [-0.3, 1]]),
        "rotation": warped([[cos, sin], [-sin, cos]]),
        "blur": ndimage.gaussian_filter(SCENE.numpy(), (0, 0.75, 0.75), mode="nearest"),
    }
    assert {name for name in expected if np.abs(once(name, 3) - expected[name]).max() > 1 / 255} == set()
    dot = torch.zeros(3, 50, 50)
    dot[:, 24:26, 24:26] = 1
    assert np.hypot(*np.subtract(ndimage.center_of_mass(once("translation", 5, 3, dot)[0]), 24.5)) == pytest.approx(
        10, 0.01
    )


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_higher_severity_changes_more(name):
    changes = [np.abs(once(name, severity) - SCENE.numpy()).mean() for severity in (1, 3, 5)]
    assert changes[0] < changes[1] < changes[2]


def test_fog_is_a_patchy_veil_that_thickens_upward_and_rain_falls_in_streaks():
    black = torch.zeros(3, 96, 96)
    veils = np.array([once("fog", 3, seed, black)[0] for seed in range(8)])
    assert veils[:, :20].mean() > veils[:, -20:].mean() + 0.05
    assert veils.std(axis=2).mean() > 0.01 > np.abs(np.diff(veils, axis=2)).mean()
    rain = once("rain", 4, 0, black)[0]
    assert np.abs(np.diff(rain, axis=1)).mean() > 1.5 * np.abs(np.diff(rain, axis=0)).mean() > 0


@given(st.lists(st.lists(STEPS, max_size=3), min_size=1, max_size=4), st.integers(2, 20), st.integers(2, 20))
def test_a_result_fits_a_file_and_depends_on_its_own_steps_alone(chains, height, width):
    images = SCENE[None, :, :height, :width].repeat(len(chains), 1, 1, 1)
    together = transformed(images, chains)
    assert together.equal(as_saved(together))
    assert images[0].equal(SCENE[:, :height, :width])
    assert torch.allclose(transformed(images[:1], chains[-1:])[0], together[-1], atol=3.1 / 255)


def test_the_guided_search_builds_on_what_raised_coverage_and_gives_up_after_three_misses():
    stacker = GuidedStacker(TRANSFORMATIONS, 0)
    stacker.learn(stacker.propose(), False)
    stacker.learn(useful := stacker.propose(), True)
    for _ in range(3):
        stacker.learn(chain := stacker.propose(), False)
        assert (chain[:2], len({step.name for step in chain})) == (useful, 3)
    stacker.learn(fresh := stacker.propose(), True)
    assert len(fresh) == 2
    stacker.learn(longest := stacker.propose(), True)
    for _ in range(3):
        stacker.learn(stacker.propose(), False)
    assert len(longest) == 3 > len(stacker.propose())


@pytest.mark.parametrize("stacker", [GuidedStacker, RandomStacker])
def test_a_search_spends_its_calls_and_lists_what_really_failed(stacker):
    torch.manual_seed(0)
    model, calls = nn.Sequential(nn.Flatten(), nn.Linear(SCENE.numel(), 16), nn.ReLU(), nn.Linear(16, 5)), []
    images = torch.stack([SCENE, 1 - SCENE])
    classes = model(images).argmax(dim=1).numpy()
    with model.register_forward_hook(lambda _, given, out: calls.append((given[0], out.argmax(dim=1).numpy()))):
        stackers = [stacker(TRANSFORMATIONS, seed) for seed in (1, 2)]
        found = search(
            Loaded("m", model).classifier((48, 32), None, None), Sources(images, classes, np.arange(2)), stackers, 12
        )
    assert len(calls) == 13
    assert [len(chains) for chains in found.failures] == sum(seen != classes for _, seen in calls).tolist() != [0, 0]
    hidden = torch.stack([model[:3](batch) for batch, _ in calls]).detach()
    low, high = hidden.amin(2, True), hidden.amax(2, True)
    assert (
        np.array(found.trace.own).tolist()
        == ((hidden - low) > 0.2 * (high - low)).cummax(dim=0).values.sum(dim=2).tolist()
    )


def test_evenness_and_distance_by_hand():
    assert [evenness(np.array(each), 4) for each in ([2, 2, 2], [0, 1], [0, 0, 1, 1], [1])] == [0, 1, 0.5, None]
    assert nearest_distances(np.array([[3, 0.0], [1, 1]]), np.array([[1, 0], [-1, 0.0]])) == pytest.approx(
        [0, 1 - 0.5**0.5]
    )


GREYS = torch.tensor([51, 102, 153, 204]).view(4, 1, 1, 1).expand(4, 3, 4, 4) / 255


def test_the_default_relation_is_the_same_class_and_leaves_the_model_as_it_was():
    class DarkOrLight(nn.Dropout):
        def forward(self, images):
            shade = super().forward(images).mean(dim=(1, 2, 3))
            return torch.stack([0.5 - shade, shade - 0.5], dim=1)

    pictures = [Image.new("L", (4, 4), shade) for shade in (51, 102, 153, 204)]
    for images in (GREYS, GREYS.numpy(), GREYS[:, :1], pictures):
        result = Relation(lambda batch: batch.add_(0.2)).check(model := DarkOrLight(0.99), images, batch=3)
        assert (result.violated.tolist(), result.rate, model.training) == ([False, True, False, False], 0.25, True)
    first, again, other = (Relation(transformation("rain")).check(model, GREYS, seed=s).images for s in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


def test_a_relation_gives_a_model_its_own_channels_and_number_type():
    model = nn.Sequential(nn.Conv2d(1, 2, 4), nn.Flatten()).double()
    assert Relation(transformation("fog")).check(model, [Image.new("L", (4, 4))]).images.shape == (1, 1, 4, 4)


def test_the_regression_relation_by_hand():
    def violated(*arguments):
        # Errors of 0.1 before, so an MSE of 0.01; squared errors of 0.01, 0.09, 0.01 and 0.09 after.
        relation = Relation(lambda images: images + 0.2, within_mse(*arguments))
        return relation.check(lambda images: images.mean(dim=(1, 2, 3))[:, None], GREYS, [0.3, 0.3, 0.7, 0.7]).violated

    assert [violated(*each).tolist() for each in [(5,), (10,), (5, 0.001)]] == [
        [False, True] * 2,
        [False] * 4,
        [True] * 4,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: transformation("snow"), "choose from brightness"),
        (lambda: transformation("fog", 6), "severity"),
        (lambda: Relation("fog"), "must be a function"),
        (lambda: within_mse(-1), "factor"),
        (lambda: Relation(abs).check(nn.Flatten(), 255 * GREYS), r"in \[0, 1\]"),
        (lambda: Relation(abs).check(nn.Flatten(), GREYS.permute(0, 2, 3, 1)), "shaped"),
        (lambda: Relation(abs).check(lambda x: x.mean((1, 2, 3)), GREYS), "see within_mse"),
        (lambda: Relation(abs, within_mse()).check(nn.Flatten(), GREYS), "needs finite targets"),
        (lambda: Relation(abs, lambda *_: True).check(nn.Flatten(), GREYS), "for each image"),
        (lambda: Relation(lambda x: 255 * x).check(nn.Flatten(), GREYS), "transform: must give floats"),
        (lambda: Relation(abs).check(nn.Linear(5, 2), GREYS), "model: fails"),
        (lambda: Relation(abs).check(lambda x: x.flatten(1) * torch.nan, GREYS), "NaN"),
        (lambda: Relation(abs, within_mse).check(nn.Flatten(), GREYS), "expect: fails"),
        (lambda: Relation(lambda x: x[0]).check(nn.Flatten(), GREYS), "one image for each"),
    ],
)
def test_a_wrong_use_of_a_relation_says_why(call, message):
    with pytest.raises(FailrankError, match=message):
        call()
