"""Intervals, the holdout's guard, batches and augmentation."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from scipy.stats import binomtest

from failrank import FailrankError
from failrank.evaluation.gain import accuracy, paired_gain, standing
from failrank.evaluation.leakage import HoldoutGuard, signatures, sketch
from failrank.training.augment import shift, tolerated
from failrank.training.loop import Examples, batches, optimise, seeded
from failrank.training.plan import MODES, replay_repeats, share_draws


@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_accuracy_has_wilsons_interval(right):
    expected = binomtest(sum(right), len(right)).proportion_ci(method="wilson")
    figures = accuracy(np.array(right))
    assert (figures["low"], figures["high"]) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(("images", "fixed", "broken"), [(2000, 0.1, 0.04), (100, 0.05, 0.05), (30, 0.1, 0.02)])
def test_the_paired_interval_covers_the_true_gain(images, fixed, broken):
    draws = np.random.default_rng(0).choice(3, (1500, images), p=[fixed, broken, 1 - fixed - broken])
    gains = [paired_gain(draw != 0, draw != 1) for draw in draws]
    assert 0.935 < np.mean([gain["low"] <= fixed - broken <= gain["high"] for gain in gains]) < 0.995


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict"),
    [(0, 0, "too close to call"), (12, 8, "too close to call"), (20, 5, "better"), (5, 20, "worse")],
)
def test_verdicts_agree_with_the_sign_test(fixed, broken, verdict):
    change = np.repeat([0, 1, 2], [fixed, broken, 500])
    assert paired_gain(change != 0, change != 1)["verdict"] == verdict
    assert (fixed > 0 and binomtest(fixed, fixed + broken).pvalue < 0.05) == (verdict != "too close to call")


def test_a_selector_is_worse_only_if_its_seeds_agree():
    best, places = np.ones((3, 1000), dtype=bool), np.arange(1000)
    assert standing(places >= np.array([[30], [31], [29]]), best) == "worse"
    assert standing(places >= np.array([[90], [0], [0]]), best) == "too close to call"


def scenes(count, seed):
    cells = np.random.default_rng(seed).integers(30, 200, size=(count, 6, 6, 3), dtype=np.uint8)
    return [Image.fromarray(cell).resize((120, 90), Image.Resampling.BICUBIC) for cell in cells]


def sketches(images):
    return np.stack([sketch(image) for image in images])


def as_jpeg(image):
    image.save(stream := io.BytesIO(), "jpeg", quality=40)
    return Image.open(stream)


@pytest.mark.parametrize(
    "change",
    [
        as_jpeg,
        ImageOps.mirror,
        lambda image: image.resize((50, 50)),
        lambda image: ImageEnhance.Brightness(image).enhance(1.25),
        lambda image: image.crop((9, 7, 111, 83)),
        lambda image: image.convert("L").convert("RGB"),
    ],
)
def test_the_guard_finds_changed_copies_and_nothing_else(change):
    holdout, others = scenes(60, seed=0), scenes(200, seed=1)
    guard = HoldoutGuard(sketches(holdout), sketches(others))
    given = sketches([*map(change, holdout[:20]), *others])
    assert np.flatnonzero(guard.leaking(given)).tolist() == list(range(20))
    assert np.flatnonzero(guard.seen_in(signatures(given).astype(np.float16))).tolist() == list(range(20))


def test_the_guard_keeps_images_that_all_look_alike():
    part = np.asarray(scenes(1, seed=0)[0], dtype=float)
    shots = sketches([Image.fromarray((0.85 * part + 0.15 * np.asarray(s)).astype("u1")) for s in scenes(200, seed=1)])
    assert np.flatnonzero(HoldoutGuard(shots[:50], shots[50:]).leaking(shots[49:])).tolist() == [0]


@given(st.sampled_from(MODES), st.integers(2, 10**6), st.tuples(*[st.integers(0, 10**5)] * 3).filter(any))
def test_draws_add_up_and_go_only_where_there_are_examples(mode, draws, sizes):
    shares = share_draws(mode, draws, *sizes)
    assert sum(shares) == draws
    assert all(share >= 0 and (size > 0 or share == 0) for share, size in zip(shares, sizes, strict=True))
    assert (shares[0] > 0) == (sizes[0] > 0)


@given(st.integers(1, 20), st.integers(0, 24), st.integers(0, 99))
def test_batches_keep_inputs_with_their_targets_and_go_through_examples_evenly(size, draws, seed):
    hard, soft = np.arange(size), np.arange(100, 105)
    parts = [
        Examples(torch.tensor, hard, hard % 3, draws),
        Examples(torch.tensor, soft, np.eye(3, dtype="f4")[soft % 3], 24 - draws),
    ]
    inputs, targets = (torch.cat(parts) for parts in zip(*batches(parts, 6, 3, seed), strict=True))
    assert targets.argmax(dim=1).equal(inputs % 3)
    seen = np.bincount(inputs, minlength=105)[:size]
    assert (len(inputs), seen.sum()) == (24, draws) and np.ptp(seen) <= 1


def test_a_diverging_round_stops_with_advice():
    layer, feed = torch.nn.Linear(1, 2), iter([(torch.tensor([[float("inf")]]), torch.eye(2)[:1])])
    with pytest.raises(FailrankError, match=r"diverged at step 1; give a learning rate below 0\.1"):
        list(optimise(layer, list(layer.parameters()), feed, 1, 0.1))


def test_a_shift_moves_each_image_by_itself():
    images = torch.zeros(200, 3, 24, 36)
    images[:, 1, 10, 20] = 1
    with seeded(0):
        places = shift(images).nonzero()
    assert places[:, :2].tolist() == [[row, 1] for row in range(200)]
    assert [sorted(set(places[:, axis].tolist())) for axis in (2, 3)] == [list(range(8, 13)), list(range(17, 24))]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (lambda images: images.mean(dim=(2, 3)), ["shift", "mirror"]),
        (lambda images: torch.stack([half.mean(dim=(1, 2, 3)) for half in images.chunk(2, dim=3)], 1), ["shift"]),
        (lambda images: images[:, 0, 11:13].sum(dim=2) - images[:, 0, 13:15].sum(dim=2), ["mirror"]),
    ],
    ids=["colour", "left-or-right", "exact-row"],
)
def test_only_changes_that_the_model_ignores_are_used(scores, expected):
    with seeded(0):
        images = (
            torch.rand(300, 3, 24, 24) + torch.rand(300, 3, 1, 1) + torch.rand(300, 1, 1, 2).repeat_interleave(12, 3)
        )
        assert list(tolerated(lambda change: scores(change(images)).log_softmax(dim=1).numpy())) == expected


def test_replay_moves_toward_the_pools_classes_and_drops_none():
    replayed = np.repeat([0, 1, 2], [60, 10, 30])
    repeats = replay_repeats(replayed, np.array([600.0, 400.0, 0.0, 0.0]))
    assert np.bincount(replayed, repeats).tolist() == [180, 120, 30]
