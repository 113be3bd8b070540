"""Roles, the gate's tests and drift, without the tools."""

import random

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lgkde import LGKDE, read_graphs
from lgkde.stats.calibration import Calibration
from lgkde.stats.drift import DriftCheck
from lgkde_flows.training import gate
from lgkde_flows.workspace.params import Gate
from tests.pipeline.support import ring_edges


def rings(count, seed=0):
    rng = random.Random(seed)
    return [nx.Graph(ring_edges(rng)) for _ in range(count)]


def test_auroc_comparison_holds_its_level_and_sees_a_real_loss():
    rng = np.random.default_rng(0)

    def p_value(loss):
        normal, abnormal = (rng.normal(size=n) + rng.normal(size=(2, n)) / 2 for n in (60, 30))
        normal, abnormal = normal.round(), (abnormal + np.array([[1.5], [1.5 - loss]])).round()  # with ties
        _, second, p = gate.compare_auroc(normal, abnormal, margin=0)
        assert second == pytest.approx(roc_auc_score([0] * 60 + [1] * 30, [*normal[1], *abnormal[1]]))
        return p

    assert 0.02 < np.mean([p_value(0) < 0.05 for _ in range(400)]) < 0.08
    assert np.mean([p_value(1) < 0.05 for _ in range(50)]) > 0.9


def test_the_gate_passes_a_twin_refuses_a_noisy_one_and_holds_what_it_cannot_judge():
    def outcome(challenger, graphs):
        return gate.decide(champion, challenger, read_graphs(graphs), None, None, Gate())

    champion, fresh = LGKDE(epochs=0).fit(rings(200)), rings(150, 1)
    assert outcome(LGKDE(epochs=0, seed=1).fit(rings(200, 2)), fresh).outcome == "passed"
    assert "false alarms" in outcome(LGKDE(epochs=0, gamma_th=0.5).fit(rings(200)), fresh).reasons[0]
    assert "planted" in " ".join(
        outcome(LGKDE(epochs=0, views={"size": 1}, node_weight=0).fit(rings(200)), fresh).reasons
    )
    assert outcome(champion, fresh[:5]).outcome == outcome(champion, read_graphs(fresh)[:0]).outcome == "held"
    changed = outcome(LGKDE(epochs=0).fit([nx.DiGraph(graph.edges) for graph in rings(50)]), fresh)
    assert changed.outcome == "held" and "directed was False" in changed.reasons[0]


@pytest.mark.parametrize(
    ("count", "shift", "anomalies", "verdict"),
    [
        (100_000, 0, 0, "stable"),
        (500, 0, 0.25, "anomalies"),
        (200, 0, 0.04, "anomalies"),
        (500, -1, 0, "stable"),
        (500, 1, 0, "drift"),
        (500, 50, 0, "drift"),
        (5, 50, 0, "too few graphs"),
    ],
)
def test_drift_copes_with_ties_that_rounding_has_broken(count, shift, anomalies, verdict):
    rng = np.random.default_rng(0)

    def scores(n):
        return rng.poisson(0.7, n) + rng.normal(0, 1e-6, n)

    calibration = Calibration(np.sort(scores(300)), np.full(300, 9), np.full(300, 9), 0.05)
    p_values = calibration.p_values(scores(count) + 1e-5 + shift + 50 * (rng.random(count) < anomalies))
    check = DriftCheck(calibration)
    check.add(pd.DataFrame({"p_value": p_values, "nodes": 9, "edges": 9}))
    assert check.assess()["verdict"] == verdict
