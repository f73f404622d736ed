import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from failrank.evaluation import reach
from failrank.neighbors import unit_length


def made_up(size, seed=0):
    random = np.random.default_rng(seed)
    return unit_length(random.normal(size=(size, 8))), random.integers(3, size=size), random


@given(size=st.integers(3, 150), share=st.floats(0, 1), seed=st.integers(0, 99))
def test_it_agrees_with_brute_force(size, share, seed):
    context, predicted, random = made_up(size, seed)
    labeled, among = random.random(size) < share**3, (random.random(size) < 0.9) | (np.arange(size) < 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reach, "_BATCH", 40)
        patch.setattr(reach, "_LABELS_AT_ONCE", 3)
        found = reach.measure_reach(context, predicted, labeled, among)
    pairs = 1 - pdist(context[among], "cosine")
    alike = 1 - cdist(context, context, "cosine") >= np.quantile(pairs[pairs < 0.98], 0.96)
    near = (alike & (predicted[:, None] == predicted) & labeled & among).any(axis=1)
    assert (sorted(found.unreached), found.weight) == (np.flatnonzero(among & ~near).tolist(), 1)


def share_unreached(context, predicted):
    found = reach.measure_reach(context, predicted, np.arange(len(context)) < 60, np.ones(len(context), bool))
    return found.weight * len(found.unreached) / (len(context) - 60), found.weight


def test_neither_the_pools_size_nor_a_sample_of_it_changes_the_share(monkeypatch):
    context, predicted, _ = made_up(30_000)
    whole, _ = share_unreached(context, predicted)
    assert whole == pytest.approx(0.96**20, abs=0.05)
    assert share_unreached(context[:1500], predicted[:1500])[0] == pytest.approx(whole, abs=0.04)
    monkeypatch.setattr(reach, "MAX_COMPARISONS", 1)
    assert share_unreached(context, predicted) == pytest.approx((whole, 29_940 / 20_000), abs=0.01)


def test_copies_do_not_narrow_what_is_near():
    context, predicted, _ = made_up(400)
    context[200:] = context[0]
    assert reach.near_similarity(context, np.arange(400)) < 0.8
    assert share_unreached(context[200:], predicted[200:])[0] == 0
