"""`lgkde serve` and the commands' own temporary server, with no team server to lean on."""

import os
import signal
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from lgkde_flows.tools import registry
from lgkde_flows.workspace import Workspace
from tests.pipeline.support import edit_params, finish, record, score_files, scored_ids, start, wait_for, write_graphs


@pytest.fixture
def alone(tmp_path):
    """The environment of a user with an empty home folder, which must stay empty."""
    home = tmp_path / "home"
    home.mkdir()
    ours = ("PREFECT_", "MLFLOW_", "XDG_")
    yield {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"HOME": str(home)}
    assert list(home.rglob("*")) == []


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_serve_scores_on_schedule_replaces_a_dead_scorer_and_stops_cleanly(root, lgkde, alone, monkeypatch):
    from prefect.client.base import PrefectHttpxSyncClient

    from lgkde_flows.tools import tracking

    edit_params(root, drops={"schedule": 2}, retrain={"schedule": "0 0 29 2 *"})
    workspace, server = Workspace(root), start(root, "serve", env=alone, stderr=None)
    try:
        about = wait_for(lambda: server.poll() is not None or workspace.serving())
        assert about["prefect"] in server.stdout.readline() and about["mlflow"] in server.stdout.readline()
        assert "scored every 2 seconds" in server.stdout.readline() and "0 0 29 2 *" in server.stdout.readline()
        lgkde("health")
        assert httpx.get(about["prefect"], follow_redirects=True).is_success
        models = httpx.get(f"{about['mlflow']}/api/2.0/mlflow/registered-models/search").json()["registered_models"]
        assert models[0]["aliases"] == [{"alias": "champion", "version": "1"}]

        ids = write_graphs(root / "data/drops/first.csv", 30)
        wait_for(lambda: score_files(root))
        os.kill(about["processes"]["drops"], signal.SIGKILL)
        ids += write_graphs(root / "data/drops/second.csv", 30)

        # Three retraining runs were missed. The worker is held so that it finds them together.
        api = PrefectHttpxSyncClient(base_url=about["prefect_api"], timeout=60)  # retries while SQLite is locked
        deployment = api.get("/deployments/name/lgkde-train/lgkde").json()
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
        os.kill(about["processes"]["retrain"], signal.SIGSTOP)
        runs = []
        for hours in (3, 2, 1):
            due = {"scheduled_time": (datetime.now(UTC) - timedelta(hours=hours)).isoformat()}
            state = {"state": {"type": "SCHEDULED", "state_details": due}}
            runs.append(api.post(f"/deployments/{deployment['id']}/create_flow_run", json=state).json()["id"])
        os.kill(about["processes"]["retrain"], signal.SIGCONT)

        def states():
            return [api.get(f"/flow_runs/{run}").json()["state"]["name"] for run in runs]

        wait_for(lambda: len(score_files(root)) == 2)
        wait_for(lambda: states()[-1] in ("Completed", "Failed"))
        assert states() == ["Skipped", "Skipped", "Completed"] and scored_ids(root) == sorted(ids)

        monkeypatch.setenv("MLFLOW_TRACKING_URI", about["mlflow"])  # as a team's server
        assert "mlflow_run" in lgkde("lineage").stdout
        tracking.log_drop(workspace, record(root, "first") | {"model": {"version": 7}}, step=1)
        client = registry.client(workspace)
        (run,) = client.search_runs([client.get_experiment_by_name("lgkde-drops").experiment_id], "tags.version = '7'")
        assert run.data.metrics["graphs"] == 30

        family = psutil.Process(server.pid).children(recursive=True)
        sockets = [socket for process in family if not gone(process) for socket in process.net_connections()]
        assert {address.ip for socket in sockets for address in (socket.laddr, socket.raddr) if address} == {
            "127.0.0.1"
        }
    finally:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        server.terminate()
        stopped = finish(server)
    assert stopped.returncode == 0 and all(map(gone, family))
    lgkde("health", status=1)


def test_a_killed_command_leaves_no_server_behind(root, alone):
    write_graphs(root / "data/drops/a.csv", 5)
    command = start(root, "drops", env=alone)
    family = wait_for(psutil.Process(command.pid).children)
    command.kill()
    finish(command)
    assert wait_for(lambda: all(map(gone, family)), seconds=60)
