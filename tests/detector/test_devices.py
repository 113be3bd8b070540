import networkx as nx
import numpy as np
import pytest
import torch

from benchmarks.gpu import TOLERANCE, generated, largest_gap, with_fields
from lgkde import LGKDE
from lgkde.model import density
from tests.detector.samples import molecules


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_model_scores_alike_on_the_other_device(devices, preset):
    assert largest_gap(with_fields(100), *devices, preset=preset) <= TOLERANCE


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_tensor_is_made_on_the_chosen_device(tmp_path, preset):
    """A tensor made without naming its device lands on `meta` here, and fails as it would beside CUDA tensors."""
    sets = [with_fields(40)] + [generated(40)["generated, tree-like"]] * (preset == "default")
    with torch.device("meta"):
        for graphs in sets:
            LGKDE(preset=preset, epochs=1, device="cpu").fit(graphs, anomalies=graphs[:2]).save(tmp_path / "model")
            scores = LGKDE.load(tmp_path / "model", "cpu").score(graphs[:5], explain=True)
            assert np.isfinite(scores.anomaly_score).all()


def labelled(graphs):
    for graph in graphs:
        nx.set_node_attributes(graph, "C", "label")
    return graphs


def test_scoring_on_several_cores_changes_no_score_and_no_thread_count(on_molecules, monkeypatch):
    graphs, threads = molecules(60, seed=1), torch.get_num_threads()
    expected = on_molecules.decision_function(graphs)
    monkeypatch.setattr(density, "CHUNK_COST", 200)
    torch.set_num_threads(3)
    try:
        np.testing.assert_allclose(on_molecules.decision_function(graphs), expected, 1e-4, 2e-4)
        assert torch.get_num_threads() == 3
        dense = [nx.gnp_random_graph(200, 0.2, seed) for seed in range(2)]  # large matrices, on torch's own threads
        assert on_molecules.learned_.model.assess(on_molecules.conform(labelled(dense))).score.isfinite().all()
    finally:
        torch.set_num_threads(threads)
