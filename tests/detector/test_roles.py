"""Which training graphs fit, which calibrate, and which are mere copies."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from benchmarks.awkward import long_tail, overlapping, repeating, traces
from lgkde import LGKDE, InputError, read_graphs
from lgkde.data.content import graph_keys
from lgkde.data.graphs import concatenate
from lgkde.settings import Settings
from lgkde.stats.roles import assign_roles
from tests.detector.samples import molecules, renumbered, rings


def roles(graphs, seed=0, gate=0.0):
    return assign_roles(read_graphs(graphs), Settings.resolve(seed=seed), gate)


def test_the_gate_s_graphs_stay_its_own_as_data_grows_and_is_reordered():
    old = molecules(300)
    before, after = roles(old, 0, 0.15), roles([*molecules(200, 1), *map(renumbered, old[::-1])], 1, 0.15)
    both = before.merge(after, on="key")
    assert len(both) == 300 and ((both["role_x"] == "gate") == (both["role_y"] == "gate")).all()


def test_a_graph_that_truly_repeats_fills_every_role():
    shares = roles([nx.path_graph(4)] * 2000, gate=0.15)["role"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({"fit": 0.68, "calibrate": 0.17, "gate": 0.15}, abs=0.03)
    assert "copy" not in set(roles(repeating(np.random.default_rng(0), 3000))["role"])


def test_a_small_set_gives_up_its_gate_before_it_is_refused():
    assert roles(rings(38), gate=0.15)["role"].tolist() == ["fit"] * 38
    with pytest.raises(InputError, match="at least 38"):
        roles(rings(37))


@pytest.mark.parametrize("source", [traces, long_tail])
def test_copies_under_new_ids_count_once(source):
    rng = np.random.default_rng(0)
    assert (roles(overlapping(source(rng, 300), rng))["role"] != "copy").sum() == 300


def test_sessions_that_are_exported_twice_keep_their_true_counts():
    graphs = read_graphs(repeating(np.random.default_rng(0), 400))
    assert (roles(concatenate([graphs, graphs[100:]]))["role"] != "copy").sum() == 400
    by_position = replace(graphs, ids=(np.arange(400) % 20).astype(str).astype(object))  # as from 20 files
    assert "copy" not in set(roles(by_position)["role"])


def test_too_few_graphs_are_refused_however_often_they_are_copied():
    graphs = read_graphs(traces(np.random.default_rng(0), 20))
    with pytest.raises(InputError, match="there are 20, not counting 40 copies"):
        LGKDE().fit(concatenate([graphs] * 3))


def test_nothing_is_learned_from_the_graphs_that_calibrate():
    table = long_tail(np.random.default_rng(0), 600)
    found, detector = roles(table).set_index("graph_id")["role"], LGKDE(epochs=0).fit(table)
    fitting = table[table["graph_id"].map(found) == "fit"]
    assert set(detector.schema_.node_categories["label"]) == set(fitting["event"]) != set(table["event"])
    alone = LGKDE(epochs=0).learn(fitting).calibrate(table.drop(fitting.index))
    pd.testing.assert_frame_equal(detector.score(table), alone.score(table))


def test_the_paper_preset_holds_graphs_out_however_few_they_are():
    found = assign_roles(read_graphs(rings(30)), Settings.resolve(preset="paper"))
    assert found["role"].value_counts().to_dict() == {"fit": 21, "calibrate": 9}


def test_keys_are_those_of_the_first_release():
    """The gate compares a challenger's keys with those that the champion's training stored."""
    path = nx.path_graph(3, nx.DiGraph)
    weighted = nx.Graph([(0, 1, {"weight": 2.0})])
    assert [int(graph_keys(read_graphs([graph]))[0]) for graph in (path, weighted, nx.empty_graph(2))] == [
        12326881668287461836,
        13402748776087699795,
        16450900311656588560,
    ]
