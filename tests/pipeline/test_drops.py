"""Records, alerts, drift, backfills and retention."""

import hashlib
import json
import shutil

import pandas as pd

from lgkde import LGKDE
from lgkde.scores import read_scores
from lgkde_flows.tools import registry
from lgkde_flows.workspace import Workspace
from tests.pipeline.support import dvc, finish, names_in, record, register_twin, score_files, start, write_graphs


def test_a_drop_gets_the_library_s_scores_and_a_record(root, lgkde, monkeypatch):
    monkeypatch.setattr("lgkde.readers.SHARD_ROWS", 500)
    drop = root / "data/drops/today.csv"
    write_graphs(drop, 200, cliques=3, seed=1)
    drop.write_text(drop.read_text() + "=torn,1,\n")
    detector = LGKDE.load(registry.model_file(root, "champion"))
    expected, digest = detector.score(drop, explain=True), hashlib.sha256(drop.read_bytes()).hexdigest()
    lgkde("drops")

    scores, found = read_scores(score_files(root)[0]), record(root, "today")
    pd.testing.assert_frame_equal(scores, expected, check_dtype=False, rtol=1e-3, atol=1e-3)
    assert found["drop"]["sha256"] == digest and found["threshold"] == detector.calibration_.threshold
    assert found["counts"] == {"graphs": 204, "scored": 203, "flagged": scores["is_anomaly"].sum(), "rejected": 1}
    assert all("clique" in graph for graph in found["most_abnormal"][:3])
    findings = {(finding["kind"], finding["rule"].split()[3]): finding for finding in found["validation"]["findings"]}
    assert findings["malformed", "well"]["graphs"] == ["=torn"]
    assert all("clique" in graph for graph in findings["unusual", "edges"]["graphs"])


def test_drift_and_flags_reach_the_webhook_and_mlflow_even_after_an_outage(root, lgkde, status, webhook):
    write_graphs(root / "data/drops/usual.csv", 150, seed=1)
    write_graphs(root / "data/drops/faults.csv", 150, cliques=50, seed=2)
    write_graphs(root / "data/drops/<moved>.csv", 150, seed=3, sizes=(15, 25))
    (root / "data/drops/empty.csv").touch()
    webhook.status = 500
    messages = lgkde("drops", status=2).stderr
    assert "Could not reach the webhook" in messages and "secret-token" not in messages
    verdicts = {found["drop"]["name"]: found["drift"]["verdict"] for found in status()["recent"]}
    assert verdicts == {"usual.csv": "stable", "faults.csv": "anomalies", "<moved>.csv": "drift"}

    webhook.status = 200
    lgkde("drops")
    lgkde("drops")
    events = [(event["event"], event["details"]["drop"]["name"]) for event in webhook.events]
    assert {("flags", "faults.csv"), ("drift", "<moved>.csv"), ("rejections", "empty.csv")} <= set(events)
    assert [name for event, name in events if event == "anomalies"] == ["faults.csv"]
    assert len(events) == len(set(events)) and not any("<" in event["text"] for event in webhook.events)
    client = registry.client(Workspace(root))
    (run,) = client.search_runs([client.get_experiment_by_name("lgkde-drops").experiment_id])
    assert sorted(point.value for point in client.get_metric_history(run.info.run_id, "drift")) == [0, 0, 1]
    assert "drift" in lgkde("status").stdout


def test_a_damaged_model_is_not_blamed_on_the_drop(root, lgkde, status, webhook):
    registry.model_file(root, "champion").write_bytes(b"damaged")
    write_graphs(root / "data/drops/a.csv", 5)
    for _ in range(2):
        assert "model.lgkde" in lgkde("drops", status=2).stderr
    assert names_in(root / "data/drops") == ["a.csv"] and "scoring" in status()["failures"]
    assert [event["event"] for event in webhook.events] == ["failure"]


def test_backfill_gc_and_a_dvc_remote(root, lgkde, tmp_path):
    dvc(root, "remote", "add", "--default", "team", str(tmp_path / "remote"))
    write_graphs(root / "data/drops/may/edges.csv", 20)
    write_graphs(root / "data/drops/june.csv", 20)
    shutil.copyfile(root / "data/train/normal.csv", root / "data/drops/same-as-training.csv")
    lgkde("run")
    register_twin(root)

    (june,) = root.glob("data/archive/*/june.csv")
    content = june.read_bytes()
    june.unlink()
    dvc(root, "checkout", str(june.parent / ".drop.dvc"))
    assert june.read_bytes() == content

    shutil.rmtree(next(root.glob("data/archive/*/may")))
    shutil.move(root / ".dvc/cache", tmp_path / "cache")
    lgkde("backfill", "ma*", "--version", 2)  # from the remote
    old, new = score_files(root, "may")
    assert (old.suffixes[-2], new.suffixes[-2]) == (".v1", ".v2") and old.read_bytes() == new.read_bytes()
    assert "already scored" in lgkde("backfill", "may", "--version", 2).stderr
    assert "no archived drop" in lgkde("backfill", "july", status=2).stderr
    shutil.rmtree(root / ".dvc/cache")
    shutil.move(tmp_path / "cache", root / ".dvc/cache")

    def cached(name):
        dvc_hash = json.loads(next(root.glob(f"data/scores/{name}*.json")).read_text())["drop"]["dvc_hash"]
        return (root / ".dvc/cache/files/md5" / dvc_hash[:2] / dvc_hash[2:]).exists()

    assert "Deleted 0 drops" in lgkde("gc").stdout
    lgkde("gc", "--set", "drops.retention_days=0", "--dry-run")
    assert cached("june") and len(score_files(root)) == len(list(root.glob("mlruns/lgkde-drops/**/*.html"))) == 4
    shutil.copyfile(old, tmp_path / "forwarded.csv")
    lgkde("gc", "--set", "drops.retention_days=0")
    assert not score_files(root) and names_in(root / "data/archive") == []
    assert not [*root.glob("data/scores/*.html"), *root.glob("mlruns/lgkde-drops/**/*.html")]
    assert not cached("june") and cached("same-as-training")
    assert json.loads(lgkde("lineage", tmp_path / "forwarded.csv", "--json").stdout)["scores"]["drop"]["name"] == "may"
    (root / "data/drops/june.csv").write_bytes(content)
    lgkde("drops")
    assert len(score_files(root, "june")) == 1


def test_everyday_commands_import_no_heavy_tool(root):
    forbid = (
        "import sys; sys.modules.update(dict.fromkeys('torch pandas prefect mlflow dvc great_expectations'.split()))"
    )
    for command in ("drops", "status"):
        done = finish(start(root, command, before=forbid))
        assert done.returncode == 0, done.stderr
