"""Neighbour search and the two graph methods, against brute force and peer libraries."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import cosine_similarity
from torch_geometric.nn import GCNConv

from failrank.neighbors import nearest_others, reduce_context, unit_length
from failrank.ranking import evidence, softmax_fit, true_class
from failrank.ranking.gcn import ContextGCN, normalised_adjacency
from failrank.ranking.labeled_graph import NO_LINK, LabeledGraph
from failrank.ranking.selector import Options, Signals
from failrank.records import UNANSWERED

POINTS = unit_length(np.random.default_rng(0).normal(size=(80, 6)))


def test_nearest_others_matches_brute_force():
    similarity = cosine_similarity(POINTS) - 9 * np.eye(80)
    indices, similarities = nearest_others(POINTS, 5)
    assert np.array_equal(indices, np.argsort(-similarity, axis=1)[:, :5])
    assert similarities == pytest.approx(np.take_along_axis(similarity, indices, axis=1), abs=1e-5)


def test_no_item_is_its_own_neighbour_among_duplicates():
    indices, _ = nearest_others(np.tile(POINTS[:1], (30, 1)), 5)
    assert indices.shape == (30, 5)
    assert not (indices == np.arange(30)[:, None]).any()


@pytest.mark.parametrize("shape", [(400, 160), (150, 300)])
def test_reduced_context_keeps_the_similarities_of_scikit_learns_pca(shape):
    embeddings = np.random.default_rng(0).normal(size=shape) * np.geomspace(1, 0.05, shape[1])
    context = reduce_context(embeddings)
    components = PCA(128, svd_solver="full").fit_transform(unit_length(embeddings))
    spreads = components.std(axis=0)
    expected = cosine_similarity(components / np.sqrt(spreads.clip(spreads[0] / 10)))
    assert np.abs(context @ context.T - expected).max() < 2e-3


@given(st.lists(st.sets(st.integers(0, 79), max_size=60), min_size=1, max_size=6))
def test_the_labeled_graph_matches_brute_force_after_any_changes(toggles):
    graph, labeled = LabeledGraph(POINTS, 4), np.zeros(80, dtype=bool)
    for rows in toggles:
        labeled[list(rows)] ^= True
        graph.update(labeled)
        for row in range(80):
            others = [other for other in np.argsort(-POINTS @ POINTS[row]) if labeled[other] and other != row]
            assert set(graph.links[row]) - {NO_LINK} == set(others[:4])


def test_the_adjacency_equals_torch_geometrics_own_normalisation():
    graph = LabeledGraph(POINTS, 6)
    graph.update(np.arange(80) < 5)
    targets, slots = np.nonzero(graph.links != NO_LINK)
    edges = torch.tensor(np.stack([graph.links[targets, slots], targets]))
    weights = torch.tensor(graph.similarities[targets, slots]).clamp_min(0)
    peer, ours = GCNConv(6, 3), GCNConv(6, 3, normalize=False)
    ours.load_state_dict(peer.state_dict())
    features = torch.tensor(POINTS)
    torch.testing.assert_close(ours(features, normalised_adjacency(graph)), peer(features, edges, weights))

    network, adjacency = ContextGCN(features.shape[1]), normalised_adjacency(graph)
    expected = features * features.shape[1] ** 0.5
    for layer in network.layers:
        expected = layer(expected, adjacency).relu()
    found = network(features, adjacency, adjacency.t().to_sparse_csr())
    gradients = [torch.autograd.grad(each.sum(), network.layers.parameters()) for each in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]))


def test_failrank_matches_a_dense_model_fitted_by_autograd(pool):
    signals = Signals.from_arrays(pool.probs[:150], pool.embeddings[:150])
    labels = np.where(np.arange(150) < 40, pool.truth[:150], UNANSWERED)
    graph = np.zeros((150, 150))
    np.put_along_axis(graph, signals.neighbors, signals.similarities.clip(1e-3) ** 3, axis=1)
    graph = (graph + graph.T) / (20 + (graph > 0).sum(axis=0))
    graph /= graph.sum(axis=1, keepdims=True)
    two_hops = graph @ graph * (1 - np.eye(150))
    probs, votes = np.pad(signals.probs, ((0, 0), (0, 1))), np.eye(5)[labels] * (labels >= 0)[:, None]
    hops = np.log([np.linalg.matrix_power(graph, hop) @ probs + 0.01 / 5 for hop in (0, 1, 3)])
    known = evidence.Evidence(signals)
    terms = torch.tensor(
        np.array([*hops, known.terms[3], np.log(two_hops @ votes + 0.02), np.log(graph @ votes + 0.04)])
    )
    start = torch.tensor([*known.weights, 0, 0.3 * known.trust], dtype=torch.float64)
    context = unit_length(signals.context * signals.context.std(axis=0))
    inputs = torch.tensor(np.c_[known.trust * (0.6 * context + 0.4 * graph @ context), np.full(150, 0.6)])
    weights, linear = start.clone().requires_grad_(), torch.zeros(25, 5, dtype=torch.float64, requires_grad=True)

    def logits():
        return torch.einsum("t,tnc->nc", weights, terms) + inputs @ linear

    def loss():
        optimizer.zero_grad()
        penalty = softmax_fit.WEIGHT_PULL * (weights - start).square().sum() + softmax_fit.RIDGE * linear.square().sum()
        value = (
            torch.nn.functional.cross_entropy(logits()[:40], torch.tensor(labels[:40]), reduction="sum") + penalty / 2
        )
        value.backward()
        return value

    optimizer = torch.optim.LBFGS([weights, linear], max_iter=500, line_search_fn="strong_wolfe")
    optimizer.step(loss)
    doubt = 1 - logits().softmax(dim=1).detach().numpy()[np.arange(150), signals.predicted]
    expected = expit(logit(doubt) * known.weights.sum() ** (-0.6 * 50 / (50 + 40)))
    selector = true_class.FailRank(signals, Options())
    assert selector.fit(labels).scores == pytest.approx(expected, abs=2e-3)


def test_class_clusters_agree_with_scikit_learns_discriminant_analysis(pool):
    signals = Signals.from_arrays(np.eye(4, dtype=np.float32)[pool.truth], pool.embeddings)
    peer = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1, priors=[0.25] * 4).fit(signals.context, pool.truth)
    expected = softmax(0.3 * peer.decision_function(signals.context), axis=1)
    assert np.abs(np.exp(evidence.Evidence(signals).terms[3][:, :4]) - expected).mean() < 0.01
