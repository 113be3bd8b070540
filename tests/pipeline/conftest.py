"""One Prefect server and one trained workspace serve all these tests. Each test gets a copy, at another path."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lgkde.cli import main
from lgkde_flows.service import local_servers
from lgkde_flows.workspace import Workspace
from tests.pipeline.support import edit_params, write_graphs

# Before any test imports Prefect: keep away from the developer's own servers and home folder.
for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "LGKDE_WEBHOOK_URL"):
    os.environ.pop(name, None)
os.environ["PREFECT_HOME"] = tempfile.mkdtemp()
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """A team's Prefect server, as this process and its children see it."""
    port = local_servers.free_port()
    url = f"http://{local_servers.HOST}:{port}/api"
    server = local_servers.start_prefect(Workspace.create(tmp_path_factory.mktemp("prefect")), port, temporary=True)
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    local_servers.wait_until_healthy(server, f"{url}/health")
    with temporary_settings({PREFECT_API_URL: url}), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", url)
        yield url
        EventsWorker.drain_all()
        APILogWorker.drain_all()
    server.stop()


@pytest.fixture(scope="session")
def trained(prefect_api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    root = Workspace.create(folder / "first").root
    edit_params(root, epochs=2, drops={"settle_seconds": 0}, serve={"prefect_port": 0, "mlflow_port": 0})
    write_graphs(folder / "normal.csv", 400)
    assert main(["run", str(folder / "normal.csv"), "--workspace", str(root)]) == 0
    return root.rename(folder / "backup")  # so nothing can lean on the path that it was trained at


@pytest.fixture
def root(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "my workspace", symlinks=True)


@pytest.fixture
def lgkde(root, capsys):
    """Run a command on the workspace in this process, which spares its imports, and check its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main([*map(str, arguments), "--workspace", str(root)])
        output, messages = capsys.readouterr()
        assert returned == status, messages
        return subprocess.CompletedProcess(arguments, returned, output, messages)

    return run


@pytest.fixture
def status(lgkde):
    return lambda: json.loads(lgkde("status", "--json").stdout)


@pytest.fixture
def webhook(root):
    """A receiver that keeps the `events` it accepts, and answers with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.events.append(event)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((local_servers.HOST, 0), Handler) as server:
        server.events, server.status = [], 200
        edit_params(root, webhook={"url": f"http://{local_servers.HOST}:{server.server_port}/secret-token"})
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
