"""Each fast path against a slow, obvious formula."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lgkde import LGKDE, read_graphs
from lgkde.evaluation.planted import KINDS, plant
from lgkde.evaluation.ranking import ranking_metrics
from lgkde.model.features.gnn import GCN
from lgkde.model.features.walks import ClosedWalks
from lgkde.model.fit.adam import Adam
from lgkde.model.fit.perturb import reshape_spectrum, spectral
from lgkde.model.fit.references import fingerprints
from lgkde.model.kde import log_mixture
from lgkde.model.method import new_model
from lgkde.model.mmd import Clouds, exact_mmd, fourier_pool
from lgkde.model.ops.kernels import in_order, numbered, products, smallest, waves
from lgkde.model.ops.tensors import Random, without_self
from lgkde.model.parts.graph import spreads
from lgkde.model.parts.nodes import Nodes
from lgkde.model.views.subtrees import Subtrees
from lgkde.settings import Settings
from tests.detector.samples import CPU, batch_of, details_of, molecules, renumbered

seeded = settings(max_examples=15, derandomize=True, deadline=None, database=None)
random_graphs = st.builds(nx.gnp_random_graph, st.integers(1, 20), st.floats(0, 0.6), st.integers(0, 999))
WALKS = ClosedWalks.new()


def unfitted(details):
    return new_model(Settings.resolve(), details.schema, CPU)


def node_views(details):
    return unfitted(details).distance.raw_views(details.batch)


def slow_returns(graph):
    adjacency = nx.to_numpy_array(graph)
    step = adjacency / adjacency.sum(1, keepdims=True).clip(min=1)
    return np.stack([np.linalg.matrix_power(step, k).diagonal() for k in range(2, 10)], 1)


@seeded
@given(st.lists(random_graphs, min_size=1, max_size=4))
def test_return_probabilities(graphs):
    found = WALKS(batch_of(graphs))[0]
    np.testing.assert_allclose(found, np.concatenate([*map(slow_returns, graphs)]), atol=1e-5)


def test_ring_counts():
    graph = nx.connected_watts_strogatz_graph(12, 4, 0.4, seed=1)
    graph.add_edge(0, 12)
    batch = batch_of([nx.path_graph(30), graph])

    def ways(before, node, goal, steps):
        onward = (other for other in graph[node] if other != before)
        return sum(ways(node, other, goal, steps - 1) for other in onward) if steps else node == goal

    links = (torch.stack(batch.links, 1) - 30).tolist()
    for (u, v), found in zip(links, WALKS(batch)[1].tolist(), strict=True):
        if u >= 0:
            assert found[:4] == [ways(None, u, v, steps) for steps in range(2, 6)]
            assert found[4] == pytest.approx(20 * (1 / nx.resistance_distance(graph, u, v) - 1), abs=0.06)


@seeded
@given(random_graphs, st.integers(2, 40))
def test_the_bounded_walks_are_exact_on_trees_and_triangles(graph, size):
    tree = nx.random_labeled_tree(size, seed=size)
    batch = batch_of([tree, graph])
    returns, rings = WALKS.bounded(batch)
    np.testing.assert_allclose(returns[:size], slow_returns(tree), atol=1e-5)
    np.testing.assert_allclose(returns[size:, :2], slow_returns(graph)[:, :2], atol=1e-5)
    assert rings[:, 0].tolist() == WALKS(batch)[1][:, 0].tolist()


def test_a_large_graph_ignores_node_order():
    graph = nx.powerlaw_cluster_graph(1500, 3, 0.5, seed=0)
    views = node_views(details_of([graph, nx.path_graph(3), renumbered(graph)]))
    for values in views.values():
        torch.testing.assert_close(values[:1500].sort(0).values, values[1503:].sort(0).values, atol=1e-4, rtol=1e-4)


def test_subtrees_sketch_the_shared_colours():
    graphs = molecules(12)
    hashes = (nx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="label", iterations=4) for graph in graphs)
    colours = [set(itertools.chain(*found.values())) for found in hashes]
    sketch = Subtrees.new(depths=[1, 2, 3, 4])(batch_of(graphs), {})
    cosines = [[len(a & b) / math.sqrt(len(a) * len(b)) for b in colours] for a in colours]
    np.testing.assert_allclose(sketch @ sketch.T, cosines, atol=0.16)


def test_fingerprints_tell_apart_what_colour_refinement_cannot():
    two_triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    details = details_of([nx.cycle_graph(6), two_triangles, renumbered(nx.cycle_graph(6))])
    ring, triangles, again = fingerprints(details, node_views(details)).tolist()
    assert ring == again != triangles


def test_the_published_encoder_convolves_with_self_loops():
    graph, encoder = molecules(1)[0], GCN.new(columns=4)
    encoder.start(Random(0, CPU))
    batch, adjacency = batch_of([graph]), torch.tensor(nx.to_numpy_array(graph)).float() + torch.eye(len(graph))
    root = adjacency.sum(1).rsqrt()
    expected = root[:, None] * adjacency * root @ batch.labels @ encoder.first.lin.weight.T
    torch.testing.assert_close(encoder.first(batch.labels, torch.stack(batch.links)), expected)


def test_the_sum_over_neighbours_and_its_gradient():
    graph = molecules(1)[0]
    values = Random(0, CPU).normal(len(graph), 4).requires_grad_()
    sums = batch_of([graph]).neighbour_sum(values), torch.tensor(nx.to_numpy_array(graph)).float() @ values
    torch.testing.assert_close(*sums)
    torch.testing.assert_close(*(torch.autograd.grad(result.sin().sum(), values) for result in sums))


def test_walks_change_smoothly_from_the_exact_form_to_the_bounded():
    rings = [nx.circulant_graph(size, [1, 2]) for size in range(120, 215)]
    batch = batch_of(rings)
    found = WALKS(batch).returns[batch.starts]
    torch.testing.assert_close(found[0], torch.tensor(slow_returns(rings[0])[0]).float())
    torch.testing.assert_close(found[-1], WALKS.bounded(batch).returns[-1])
    assert found.diff(dim=0).abs().max() < 0.025 * (found[0] - found[-1]).abs().max()


@torch.no_grad()
def test_exact_and_fourier_mmd():
    random, sizes = Random(0, CPU), torch.tensor([3, 600, 1, 40])
    points = random.normal(int(sizes.sum()), 3).mul(2).round() / 4  # with repeats
    clouds = [cloud.double() for cloud in points.split(sizes.tolist())]

    def slow(width):
        inner = torch.tensor([[(-torch.cdist(a, b).square() / width).exp().mean() for b in clouds] for a in clouds])
        return (inner.diag()[:, None] + inner.diag() - 2 * inner).float()

    exact = Clouds.of(points, sizes, 1 / sizes, (0.1, 1, 10))
    torch.testing.assert_close(exact_mmd(exact, exact, (0.1, 1, 10)), torch.stack([*map(slow, (0.1, 1, 10))]).amax(0))
    pooled = fourier_pool(points, sizes, 1 / sizes, random.normal(8192, 3) * math.sqrt(2 / 0.5))
    torch.testing.assert_close(torch.cdist(pooled, pooled).square(), slow(0.5), atol=0.03, rtol=0.03)


@torch.no_grad()
@pytest.mark.parametrize("rows", [1, 17, 64, 700])
def test_products(rows):
    random = Random(0, CPU)
    left, right, bias = random.normal(rows, 64), random.normal(600, 64), random.normal(600)
    torch.testing.assert_close(products(left, right, bias), left @ right.T + bias, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_quick_sorts_and_sines_give_what_torch_does(count):
    random = Random(0, CPU)
    keys, values = (random.normal(count) * 300).long() << 40, random.normal(count, 50) * 40
    torch.testing.assert_close(in_order(keys), keys.sort().values)
    torch.testing.assert_close(numbered(keys), keys.unique(return_inverse=True))
    torch.testing.assert_close(waves(values), (values.cos(), values.sin()))
    for kept, length in ((1, 50), (32, 50), (50, 50), (9, 64), (32, 1003)):
        values = (random.normal(count, length) * 40).round()  # with ties
        least, positions = smallest(values, kept)
        torch.testing.assert_close(least, values.sort().values[:, :kept])
        torch.testing.assert_close(values.gather(1, positions), least)


def test_the_mixture_by_hand_and_far_in_its_tail():
    def gaussian(squared, width):
        return math.exp(-squared / 2 / width**2) / (math.sqrt(2 * math.pi) * width) ** 3

    squared, weights = torch.tensor([[0.0, 4.0], [1e4, 2e4]]), torch.tensor([0.25, 0.75])
    found = log_mixture(squared, torch.tensor([1.0, 2.0]), torch.tensor([1.0, 2.0]), weights.log(), 3)
    near = 0.25 * (gaussian(0, 1) + 2 * gaussian(4, 1)) + 0.75 * (gaussian(0, 2) + 2 * gaussian(4, 2))
    assert found.tolist() == pytest.approx([math.log(near), math.log(0.75 * gaussian(0, 2)) - 1e4 / 8], rel=1e-5)


@torch.no_grad()
def test_the_even_mixture_ranks_like_the_power_law():
    kde, random = unfitted(details_of(molecules(1))).kde, Random(0, CPU)
    squared = 0.05 + random.uniform(200, 1) * 3 + random.uniform(200, 100)
    found, closed = kde(*kde.nearest(squared, torch.ones(100))[:2]), (-8 * (squared + 0.01).log()).logsumexp(1)
    assert torch.corrcoef(torch.stack([found, closed]).argsort(1).argsort(1).float())[0, 1] > 0.995


@torch.no_grad()
def test_keeping_duplicates_once_changes_nothing():
    kde, points, copies = unfitted(details_of(molecules(1))).kde, Random(0, CPU).normal(30, 4), torch.arange(30) % 7 + 1
    first, every = copies.cumsum(0) - copies, points.repeat_interleave(copies, 0)
    once = (
        torch.cdist(points.double(), points.double()).square().float(),
        without_self(copies.float(), torch.arange(30)),
    )
    each = torch.cdist(points.double(), every.double()).square().float(), without_self(torch.ones(len(every)), first)
    torch.testing.assert_close(kde(*kde.nearest(*once)[:2]), kde(*kde.nearest(*each)[:2]))
    torch.testing.assert_close(spreads(*once, 10), spreads(*each, 10))


@torch.no_grad()
@pytest.mark.parametrize("most", [64, 1024])
def test_the_nearest_node_search(most):
    random, nodes = Random(0, CPU), Nodes.new()
    points, graphs = random.normal(700, 40), torch.arange(700) // 10
    owners = nodes.fit_points(points, graphs, most, random)
    distances = torch.cdist(points.double(), nodes.points.double()).float()
    for hidden, allowed in ((None, distances), ((graphs, owners), distances + 1e3 * (graphs[:, None] == owners))):
        expected = (allowed.amin(1).square() + nodes.softening**2).sqrt() - nodes.softening
        torch.testing.assert_close(nodes.distances(points, hidden), expected)
    assert len(nodes.points.unique(dim=0)) == min(most, 700)


@pytest.mark.parametrize("adding", [False, True])
def test_the_spectral_edit_follows_the_published_recipe(adding):
    adjacency = nx.to_numpy_array(nx.gnp_random_graph(14, 0.4, seed=3))
    left, singular, right = np.linalg.svd(adjacency)
    before = (np.cumsum(singular**2) - singular**2) / (singular**2).sum()
    high, low = before < 0.5, before >= 0.75
    ratio = min(singular[high].mean() / singular[low].mean(), 10)
    singular[low if adding else high] *= ratio if adding else 1 / ratio
    rebuilt = left * singular @ right
    found = reshape_spectrum(torch.tensor(np.pad(adjacency, (0, 2)))[None], torch.tensor([adding]))[0]
    assert (
        found.tolist() == np.pad((rebuilt + rebuilt.T) / 2 > 0.5, (0, 2)).tolist() != np.pad(adjacency, (0, 2)).tolist()
    )


def test_a_large_graph_is_edited_in_one_patch():
    batch = batch_of([nx.triangular_lattice_graph(30, 30)] * 4)
    edit = spectral(batch, torch.ones(4, dtype=torch.long), Random(0, CPU), 16)
    ends = torch.cat([edit.source, edit.target, batch.source[edit.removed], batch.target[edit.removed]]).unique()
    assert 0 < torch.bincount(batch.graph[ends]).max() <= 16


@pytest.mark.parametrize(
    ("kind", "labels", "gone", "new"),
    [
        ("swap_labels", 2, 0, 0),
        ("relabel", 1, 0, 0),
        ("add_edge", 0, 0, 1),
        ("remove_edge", 0, 1, 0),
        ("move_edge", 0, 1, 1),
        ("rewire", 0, 2, 2),
    ],
)
def test_each_planted_edit_is_one_of_its_kind(kind, labels, gone, new):
    graphs = read_graphs(molecules(30))
    planted = plant(graphs, kind)
    assert kind in KINDS
    assert len(planted) >= 25
    for position, name in enumerate(planted.ids):
        before, after = graphs[int(name)], planted[position]
        old, now = ({frozenset(edge) for edge in graph.edge_index.T.tolist()} for graph in (before, after))
        assert ((before.nodes.label != after.nodes.label).sum(), len(old - now), len(now - old)) == (labels, gone, new)


def test_view_distances_add_up():
    model = (detector := LGKDE(epochs=0).fit(molecules(50))).learned_.model
    found, nearest = model.assess(detector.conform(molecules(4, seed=1))), torch.arange(4)
    by_view = model.distance.squared_by_view(found.seen.embedding, model.references[nearest])
    torch.testing.assert_close(sum(by_view.values()), found.seen.squared.diagonal(), atol=1e-4, rtol=1e-4)


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=40))
def test_ranking_metrics_match_scikit_learn(rows):
    from sklearn import metrics

    scores, truth = zip((1, True), (2, False), *rows, strict=True)
    rate, recall, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    expected = (
        metrics.roc_auc_score(truth, scores),
        metrics.average_precision_score(truth, scores),
        rate[recall >= 0.95][0],
    )
    assert tuple(ranking_metrics(scores, truth).values()) == pytest.approx(expected)


def test_a_split_batch_is_its_runs_of_graphs():
    batch = batch_of(molecules(9))
    for piece, run in zip(batch.split([2, 4, 3]), torch.arange(9).split([2, 4, 3]), strict=True):
        for name in ("sizes", "colours", "source", "target", "edge_colours", "links", "degree"):
            torch.testing.assert_close(getattr(piece, name), getattr(batch[run], name))


def test_adam_takes_the_steps_of_torchs_own():
    ours, theirs = (torch.linspace(-9, 9, 7).requires_grad_() for _ in range(2))
    optimiser, usual = Adam([ours], 0.1, 0.01, longest=5.0), torch.optim.Adam([theirs], 0.1, weight_decay=0.01)
    for _ in range(20):
        optimiser.step(ours.square().sum())
        usual.zero_grad()
        theirs.square().sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 5.0)
        usual.step()
    torch.testing.assert_close(ours, theirs)
