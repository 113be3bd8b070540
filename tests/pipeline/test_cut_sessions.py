"""Sessions that a log's first or last line cuts, as when it is rotated."""

import os
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from lgkde import LGKDE, read_graphs
from lgkde.scores import read_scores
from lgkde_flows.reviewing import archive
from lgkde_flows.scoring.cut_sessions import mended_sessions
from lgkde_flows.tools import registry
from lgkde_flows.workspace import Workspace
from tests.pipeline.support import score_files
from tests.reading import sessions

PATTERN = {"session_pattern": r"session=(\S+)"}


def busy(count, seed):
    """A log with about ten sessions open at any time."""
    log = sessions.random_sessions(count, seed)
    earlier = pd.to_timedelta(6 * log["graph_id"].str.split("-").str[1].astype(int), "s")
    return log.assign(timestamp=log["timestamp"] - earlier).sort_values("timestamp", kind="stable", ignore_index=True)


def fitted(source, **options):
    return LGKDE(epochs=0, seed=0, device="cpu").fit(read_graphs(source, **options))


def is_cut(part, log):
    sizes = part["graph_id"].value_counts(sort=False)
    return sizes < log["graph_id"].value_counts()[sizes.index]


@pytest.fixture(scope="module")
def detector():
    return fitted(busy(700, 0)[100:-100])


def test_a_logs_edges_are_no_incident(detector):
    log = busy(300, 1)
    for part in (log[200:900], log[900:1500]):
        scores, cut = detector.score(part, explain=True).set_index("graph_id"), is_cut(part, log)
        assert cut.sum() > 15 and (scores["explanation"].str.contains("piece of a session") == cut).all()
        assert "high" not in set(scores["severity"]) and detector.diagnose(part)["verdict"] == "normal"


def test_sessions_that_stop_early_elsewhere_are_faults(detector):
    log = busy(300, 1)
    faulty = log["graph_id"].str.fullmatch(r"s1-(\d|1\d)5")
    log = log[~(faulty & (log["event"] == "E5"))]
    assert detector.diagnose(log[200:1500])["verdict"] == "incident"

    offsets = log["timestamp"] - log.groupby("graph_id")["timestamp"].transform("min")  # such times show no edge
    scores = detector.score(log.assign(timestamp=offsets.dt.total_seconds()), explain=True).set_index("graph_id")
    assert scores["is_anomaly"][log["graph_id"][faulty]].all() and not scores["explanation"].str.contains("piece").any()


def test_joined_sessions_are_what_the_whole_log_gives():
    options, rng = {"category_columns": ["desk"], "attribute_columns": ["cost"]}, np.random.default_rng(0)
    train, log = (
        own.assign(desk=rng.choice(["a", "b"], len(own)), cost=rng.random(len(own)))
        for own in (busy(300, 0), busy(200, 1))
    )
    detector = fitted(train, **options)
    first, unfinished = mended_sessions(read_graphs(log[:500], **options), [], detector)
    second, _ = mended_sessions(read_graphs(log[500:], **options), [unfinished], detector)
    assert set(first.ids[first.cut]) == set(first.ids) & set(second.ids) and not second.cut.any()

    whole = read_graphs(log, **options)
    whole = whole[pd.Index(whole.ids).get_indexer(second.ids)]
    assert second.node_ids.tolist() == whole.node_ids.tolist() and second.steps.tolist() == whole.steps.tolist()
    assert second.edge_index.tolist() == whole.edge_index.tolist() and (second.periods == whole.periods).all()
    assert second.edges.to_numpy() == pytest.approx(whole.edges.to_numpy())
    assert second.nodes["cost"].to_numpy() == pytest.approx(whole.nodes["cost"].to_numpy())


def test_an_id_that_comes_again_is_not_joined(detector):
    log = busy(200, 1)
    _, unfinished = mended_sessions(read_graphs(log[:500]), [], detector)
    tomorrow = read_graphs(log.assign(timestamp=log["timestamp"] + pd.Timedelta(days=1)))
    for graphs in (tomorrow, read_graphs(log[400:])):  # the second overlaps the first
        assert mended_sessions(graphs, [unfinished], detector)[0].step_counts.tolist() == graphs.step_counts.tolist()


def test_rotated_logs_are_judged_as_the_whole_log_is(root, lgkde, tmp_path):
    detector = fitted(sessions.as_raw_log(busy(700, 0)[100:-100], tmp_path), **PATTERN)
    detector.save(registry.model_file(root, "champion"))
    log, workspace = busy(300, 1), Workspace(root)
    unpaid = log["graph_id"][:600][log["event"][:600] == "E1"].iloc[-1]  # it begins just before the first drop ends
    log = log[(log["graph_id"] != unpaid) | (log["event"] != "E3")]
    whole = detector.score(sessions.as_raw_log(log, tmp_path)).set_index("graph_id")
    for number, (start, stop) in enumerate(pairwise([0, 600, 1200, len(log)]), 1):
        os.utime(
            sessions.as_raw_log(log[start:stop], tmp_path).rename(root / f"data/drops/{number}.log"), (number,) * 2
        )
    lgkde("drops")

    rows = pd.concat(map(read_scores, score_files(root))).set_index("graph_id")
    pieces = rows["explanation"].str.startswith("not judged: this is a piece of a session")
    assert pieces.sum() > 15 and not rows["is_anomaly"][pieces].any()
    assert rows["anomaly_score"][~pieces].to_dict() == pytest.approx(whole["anomaly_score"].to_dict(), 1e-3, 1e-3)
    assert rows["severity"][~pieces].to_dict() == whole["severity"].to_dict() and whole["severity"][unpaid]

    (record,) = workspace.ledger.find_records("2.log", 1, 0)
    (reviewed,) = archive.chosen_graphs(workspace, record, pd.Series([unpaid]))
    assert reviewed.step_counts.tolist() == [(log["graph_id"] == unpaid).sum()]
