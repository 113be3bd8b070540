"""Drops of every format, drops that are links, drops from a bucket, and traces that two drops share."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lgkde import LGKDE, read_graphs
from lgkde.scores import read_scores
from lgkde_flows.scoring import inbox
from lgkde_flows.scoring.trace_pieces import pieces
from lgkde_flows.tools import registry
from lgkde_flows.workspace import Workspace
from tests.pipeline.support import edit_params, names_in, score_files, scored_ids, write_graphs
from tests.reading import sessions, tracing
from tests.reading.s3 import bucket


def fitted(source, **options):
    return LGKDE(epochs=1, seed=0, device="cpu").fit(read_graphs(source, **options))


def crown(root, detector):
    """Put a detector in the champion's file, which spares a training run."""
    detector.save(registry.model_file(root, "champion"))


def scores_of(root, name):
    return read_scores(score_files(root, name)[-1]).set_index("graph_id")


@pytest.fixture(scope="module")
def trace_detector(tmp_path_factory):
    return fitted(tracing.as_otlp(tracing.random_spans(500, 0), tmp_path_factory.mktemp("traces")))


def test_traces_are_scored_from_any_tool(root, lgkde, trace_detector):
    crown(root, trace_detector)
    spans, writers = tracing.random_spans(8, 1), (tracing.as_collector_zstd, tracing.as_jaeger, tracing.as_zipkin)
    expected = [trace_detector.score(writer(spans, root / "data/drops")) for writer in writers]
    lgkde("drops")
    for path, scores in zip(score_files(root), expected, strict=True):
        assert read_scores(path)["anomaly_score"].tolist() == pytest.approx(scores["anomaly_score"].tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("writers", "options"),
    [
        ([sessions.as_raw_log], {"session_pattern": r"session=(\S+)"}),
        ([sessions.as_lines, sessions.as_xes, sessions.as_workbook, sessions.as_files], {}),
    ],
)
def test_sessions_are_scored_in_any_format(root, lgkde, tmp_path, writers, options):
    crown(root, fitted(writers[0](sessions.random_sessions(500, 0), tmp_path), **options))
    log = sessions.random_sessions(8, 1)
    for writer in writers:
        writer(log, root / "data/drops")
    lgkde("drops")
    assert scored_ids(root) == sorted([*log["graph_id"].unique()] * len(writers))
    assert all((read_scores(path)["unseen_labels"] == "").all() for path in score_files(root))


def test_a_trace_that_two_drops_share_is_judged_once_and_whole(root, lgkde, trace_detector, tmp_path):
    crown(root, trace_detector)
    traces = tracing.by_trace(tracing.random_spans(36, 1))
    traces[11] = [span._replace(service="miner") if span.service == "mail" else span for span in traces[11]]
    traces[23].reverse()  # its root comes first, so only the next drop shows that it was cut
    spans = [span for own in traces for span in own]
    first, second = (spans.index(traces[number][3]) for number in (11, 23))
    whole = trace_detector.score(tracing.as_otlp(spans, tmp_path)).set_index("graph_id")

    def send(name, own, time):
        path = tracing.as_otlp(own, tmp_path).rename(root / "data/drops" / name)
        os.utime(path, (time, time))

    send("1.jsonl", spans[:first], 1)
    lgkde("drops")
    send("2.jsonl", spans[first:second], 2)
    send("3.jsonl", spans[second:], 3)
    lgkde("drops")
    drops = [scores_of(root, name) for name in "123"]
    assert [len(scores) for scores in drops] == [12, 13, 13]
    for scores in drops[:2]:
        assert not scores["is_anomaly"].iloc[-1] and "piece of a trace" in scores["explanation"].iloc[-1]
    judged = pd.concat([drops[0][:-1], drops[1][:-1], drops[2]])
    assert judged["anomaly_score"].to_dict() == pytest.approx(whole["anomaly_score"].to_dict(), rel=1e-3, abs=1e-3)
    assert judged["is_anomaly"][traces[11][0].trace]


def test_only_evidence_makes_a_trace_a_piece(tmp_path):
    def found(spans):
        graphs = read_graphs(tracing.as_otlp(spans, tmp_path))
        return np.flatnonzero(pieces(graphs, normal)).tolist()

    def without(number, *services, kinds=("client", "server")):
        gone = [span for span in traces[number] if span.kind in kinds and {span.service, span.name[5:]} & {*services}]
        return [span for span in spans if span not in gone]

    spans = tracing.random_spans(80, 1)
    traces, normal = tracing.by_trace(spans), read_graphs(tracing.as_otlp(spans, tmp_path))
    assert found(spans) == []
    assert found(spans[:-1]) == [79]  # the root has not been sent
    assert found(without(79, "pay", "mail")) == [79]  # they began after the range that was exported
    assert found(without(75, "pay", kinds=["server"])) == [75]
    assert found(without(20, "pay", kinds=["server"])) == found(without(75, "mail")) == found(without(79, "pay")) == []
    assert found([*spans[:-1], spans[-1]._replace(duration=10**6)]) == []
    idle = [root._replace(trace=f"{number + 1:x}") for number, (*_, root) in enumerate(traces[:20])]
    assert found([*idle, *without(79, "pay", "mail")]) == [99]  # though that operation often makes no call at all
    assert found([span._replace(parent=span.parent or "ab") for span in spans]) == []  # called from outside
    assert found([*traces[79][:2], traces[79][-1]]) == [0]  # the model knows what is usual where the drop cannot tell
    assert found([*spans[:-1], spans[-1]._replace(duration=45_000)]) == []  # slow, but it has made all its calls


def test_calls_that_run_side_by_side_may_be_cut_without_a_silence(tmp_path):
    def found(spans):
        return np.flatnonzero(pieces(read_graphs(tracing.as_otlp(spans, tmp_path)), normal)).tolist()

    spans = []
    for *calls, root in tracing.by_trace(tracing.random_spans(80, 1))[1::2]:
        together = [call._replace(start=root.start + 100 * n, duration=9000) for n, call in enumerate(calls[1::2])]
        spans += [*together, root._replace(duration=9200)]
    normal = read_graphs(tracing.as_otlp(spans, tmp_path))
    assert found(spans) == found(spans[:2] + spans[3:]) == []
    assert found(spans[:-2] + spans[-1:]) == [39]


def test_a_piece_is_flagged_only_for_what_no_cut_can_add(trace_detector, tmp_path):
    spans = [span for span in tracing.random_spans(2, 1) if span.parent and span.service != "pay"]
    spans = [span._replace(service="miner") if span.service == "mail" else span for span in spans]
    graphs = replace(read_graphs(tracing.as_otlp(spans, tmp_path)), cut=np.ones(2, bool))
    scores = trace_detector.score_conformed(trace_detector.conform(graphs), explain=True)
    assert scores["is_anomaly"].tolist() == [False, True] and scores["severity"].tolist() == ["", "low"]
    assert scores["explanation"][1] == "a piece of a trace has miner, which no learned graph has"


def test_a_link_is_archived_with_its_content_and_its_target_is_left_alone(root, lgkde, tmp_path):
    theirs, drops = tmp_path / "theirs", root / "data/drops"
    ids = [write_graphs(theirs / f"{name}.csv", 3) for name in ("a", "folder/b", "inner/c")]
    (theirs / "bad.csv").write_text("x,y\n1,2\n")
    (theirs / "folder/loop").symlink_to(".")
    (drops / "mixed").mkdir()
    links = {"file.csv": "a.csv", "folder": "folder", "mixed/inner": "inner", "bad.csv": "bad.csv"}
    for name, target in links.items():
        (drops / name).symlink_to(os.path.relpath(theirs / target, (drops / name).parent))
    (drops / "everything").symlink_to(tmp_path)
    before = {path: path.read_bytes() for path in theirs.rglob("*.csv")}
    lgkde("drops", "--set", "drops.folder_grace_seconds=0", status=2)

    assert scored_ids(root) == sorted(graph for own in ids for graph in own) and names_in(drops) == []
    assert {path: path.read_bytes() for path in theirs.rglob("*.csv")} == before
    assert next(root.glob("data/rejected/*/bad.csv")).read_text() == "x,y\n1,2\n"
    assert "holds the drops" in "".join(path.read_text() for path in root.glob("data/rejected/*.txt"))
    shutil.rmtree(theirs)
    for entry in Workspace(root).ledger.scored_drops():
        archived = root / "data/archive" / entry.key / entry.name
        assert inbox.look_at(archived).identify()[0] == entry.key and len(read_graphs(archived)) == 3


def test_an_archived_drop_that_the_user_changed_is_not_replaced(tmp_path):
    write_graphs(tmp_path / "drops/a.csv", 1)
    write_graphs(tmp_path / "archive/a.csv", 2)
    inbox.look_at(tmp_path / "drops/a.csv").move_to(tmp_path / "archive")
    assert sorted(len(read_graphs(path)) for path in (tmp_path / "archive").iterdir()) == [1, 2]


def test_each_object_in_a_bucket_is_scored_once_and_stays_there(root, lgkde, status, tmp_path):
    edit_params(root, drops={"bucket": "s3://drops/in", "folder_grace_seconds": 600})
    with bucket("drops") as s3:

        def put(key, seed):
            ids = write_graphs(tmp_path / "object.csv", 3, seed=seed, prefix=f"g{seed}")
            s3.put_object(Bucket="drops", Key=key, Body=(tmp_path / "object.csv").read_bytes())
            return ids

        expected = put("in/hour=1/a.csv", 1) + put("in/hour=1/b.csv", 2)
        put("inner/other.csv", 3)
        parts = put("in/job/part-0.csv", 4) + put("in/job/part-1.csv", 5)
        lgkde("drops")
        assert scored_ids(root) == sorted(expected)

        # As after a crash between copying an object and noting it
        Workspace(root).ledger.forget_fact("fetched s3://drops/in/hour=1/a.csv")
        expected += put("in/hour=1/b.csv", 6) + parts
        lgkde("drops", "--set", "drops.folder_grace_seconds=0")
        assert scored_ids(root) == sorted(expected) and len(score_files(root, "job")) == 1

        lgkde("gc", "--set", "drops.retention_days=0")
        assert "No drop to score" in lgkde("drops").stderr
        assert s3.list_objects_v2(Bucket="drops")["KeyCount"] == 5

        edit_params(root, drops={"bucket": "s3://absent/in"})
        local = write_graphs(root / "data/drops/local.csv", 3)
        lgkde("drops")
        assert "s3://absent/in cannot be read" in lgkde("drops", status=2).stderr
        assert scored_ids(root) == local and "scoring" in status()["failures"]
