"""Find or start the Prefect and MLflow servers. Ours listen on loopback, and keep their files in the workspace."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from lgkde.errors import InputError

from ..workspace import Workspace
from .child import Child

HOST = "127.0.0.1"
START_SECONDS = 180


def configure(workspace: Workspace) -> None:
    """Keep Prefect's files in the workspace, while still reading the user's profile. Call before importing it."""
    if "PREFECT_HOME" not in os.environ:
        os.environ["PREFECT_HOME"] = str(workspace.state / "prefect")
        if (profiles := Path("~/.prefect/profiles.toml").expanduser()).is_file():
            os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles))
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if HOST not in exempt and exempt != "*":
        os.environ["no_proxy"] = f"{exempt},{HOST}".lstrip(",")


def team_prefect_api(workspace: Workspace) -> str | None:
    """Return the API that Prefect's own settings name, if any."""
    configure(workspace)
    from prefect import get_client
    from prefect.settings import get_current_settings

    url = get_current_settings().api.url
    if url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(f"Prefect's settings name the API {url}, which does not answer: {error}")
    return url


@contextmanager
def prefect_session(workspace: Workspace, meanwhile: Callable[[], object]) -> Iterator[None]:
    """Run flows against the team's API, or that of `lgkde serve`, or a server that lasts as long as the block.

    `meanwhile` is called while that server starts.
    """
    url, served = team_prefect_api(workspace), workspace.serving().get("prefect_api")
    if not url and served and healthy(f"{served}/health"):
        url = served
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with ExitStack() as stack:
        if not url:
            port = free_port()
            url = f"http://{HOST}:{port}/api"
            with workspace.lock("prefect-start", START_SECONDS):  # two servers must not create the tables at once
                server = start_prefect(workspace, port, temporary=True)
                stack.callback(server.stop)
                meanwhile()
                wait_until_healthy(server, f"{url}/health")
            stack.callback(APILogWorker.drain_all)
            stack.callback(EventsWorker.drain_all)
        with temporary_settings({PREFECT_API_URL: url}):
            yield


def start_prefect(workspace: Workspace, port: int, temporary: bool = False) -> Child:
    home, address = workspace.state / "prefect", f"http://{HOST}:{port}"
    home.mkdir(exist_ok=True)
    env = {
        "PREFECT_HOME": str(home),
        "PREFECT_UI_API_URL": f"{address}/api",
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"{address},http://localhost:{port}",  # its default is any web page
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        "PREFECT__SERVER_FINAL": "1",
    }
    if temporary:  # as Prefect starts its own, which would outlive a killed command
        env |= {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_UI_ENABLED": "false"}
    app = ("--factory", "prefect.server.api.server:create_app", "--log-level", "warning")
    log_file = workspace.state / ("prefect-temporary.log" if temporary else "prefect.log")
    return Child("uvicorn", *app, "--host", HOST, "--port", str(port), env=env, log_file=log_file)


def start_mlflow(workspace: Workspace, port: int, store: str) -> Child:
    return Child(
        *("mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1", "--backend-store-uri", store),
        *("--no-serve-artifacts", "--default-artifact-root", (workspace.root / "mlruns").as_uri()),
        "--uvicorn-opts=--no-access-log",
        env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},  # several processes, for features that we do not use
        log_file=workspace.state / "mlflow.log",
    )


def free_port(preferred: int = 0) -> int:
    try:
        listener = socket.create_server((HOST, preferred))
    except OSError:
        listener = socket.create_server((HOST, 0))
    with listener:
        return listener.getsockname()[1]


def healthy(url: str) -> bool:
    try:
        return httpx.get(url, timeout=5, trust_env=False, verify=False).is_success  # plain HTTP, on loopback
    except httpx.TransportError:
        return False


def wait_until_healthy(server: Child, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not healthy(url):
        if not server.alive or time.monotonic() > deadline:
            raise OSError(f"the server at {url} did not start: see {server.log_file}")
        time.sleep(0.1)
