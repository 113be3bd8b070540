"""`lgkde serve`: keep Prefect, MLflow and the two schedules running until a signal comes."""

import json
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from uuid import UUID

import httpx

from ..tools import registry
from ..workspace import Workspace
from . import local_servers
from .child import Child
from .local_servers import HOST

RESTART_SECONDS = 5  # the least time between two starts of one process

log = logging.getLogger("lgkde")


class Supervised:
    """A child process that is started again when it dies."""

    def __init__(self, name: str, start: Callable[[], Child]) -> None:
        self.name, self._start = name, start
        self.child, self._started = start(), time.monotonic()

    def revive(self) -> bool:
        if self.child.alive or time.monotonic() < self._started + RESTART_SECONDS:
            return False
        log.warning("The %s process ended with status %s; starting another", self.name, self.child.process.returncode)
        self.child.stop()
        self.child, self._started = self._start(), time.monotonic()
        return True

    def stop(self) -> None:
        self.child.stop()


def serve(workspace: Workspace, announce: Callable[[dict[str, Any]], None]) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP. `announce` is given the addresses, once all is running."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as `nohup` leaves it
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt), workspace.lock("serve", wait_seconds=2), ExitStack() as stack:
        supervised: list[Supervised] = []

        def keep(name: str, start: Callable[[], Child]) -> Child:
            supervised.append(Supervised(name, start))
            stack.callback(supervised[-1].stop)
            return supervised[-1].child

        workspace.ledger.set_fact("serve", {})
        stack.callback(workspace.ledger.set_fact, "serve", {})
        team_api = local_servers.team_prefect_api(workspace)
        from ..deployments import FLOW_NAMES, schedules

        for job in FLOW_NAMES:
            schedules(workspace, job)  # refuses a bad one before any server starts
        about = _start_servers(workspace, team_api, keep)
        env = {"PREFECT_API_URL": about["prefect_api"], "LGKDE_OVERRIDES": json.dumps(workspace.overrides, default=str)}
        for job in FLOW_NAMES:
            deployment = _deploy(workspace, about["prefect_api"], job, stack)
            keep(job, partial(Child, f"{__package__}.worker", str(workspace.root), job, str(deployment), env=env))

        def note_processes() -> None:
            processes = {one.name: one.child.process.pid for one in supervised}
            workspace.ledger.set_fact("serve", about | {"pid": os.getpid(), "processes": processes})

        note_processes()
        announce(about)
        while True:
            time.sleep(0.5)
            if [one for one in supervised if one.revive()]:
                note_processes()
    log.info("Stopped")


def problems(workspace: Workspace) -> list[str]:
    """Say what is wrong with the workspace's `serve`: nothing, if it is healthy."""
    import psutil

    about = workspace.serving()
    if not about:
        return ["`lgkde serve` is not running, or is still starting"]
    silent = [f"{url} does not answer" for url in about["health"] if not local_servers.healthy(url)]
    return silent + [
        f"the {name} process is down" for name, pid in about["processes"].items() if not psutil.pid_exists(pid)
    ]


def _interrupt(number: int, frame: object) -> None:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # stopping is bounded, and a second signal must not cut it short
    raise KeyboardInterrupt


def _start_servers(workspace: Workspace, team_api: str | None, keep: Callable[..., Child]) -> dict[str, Any]:
    """Start whichever of the two servers the team has not, and return the addresses."""
    ports, store = workspace.params.serve, registry.tracking_uri(workspace)
    about: dict[str, Any] = {"prefect_api": team_api, "prefect": team_api, "mlflow": "the team's tracking address"}
    started = {}
    with workspace.lock("prefect-start", local_servers.START_SECONDS):
        if not team_api:
            port = local_servers.free_port(ports.prefect_port)
            about |= {"prefect": f"http://{HOST}:{port}", "prefect_api": f"http://{HOST}:{port}/api"}
            started[f"{about['prefect_api']}/health"] = keep(
                "Prefect", partial(local_servers.start_prefect, workspace, port)
            )
        if store == registry.own_store(workspace):
            if not workspace.mlflow_db.exists():
                registry.client(workspace)
            port = local_servers.free_port(ports.mlflow_port)
            about["mlflow"] = f"http://{HOST}:{port}"
            started[f"{about['mlflow']}/health"] = keep(
                "MLflow", partial(local_servers.start_mlflow, workspace, port, store)
            )
        elif store.startswith("http"):
            about["mlflow"] = str(httpx.URL(store).copy_with(userinfo=b""))
        for url, child in started.items():
            local_servers.wait_until_healthy(child, url)
    return about | {"health": list(started)}


def _deploy(workspace: Workspace, api: str, job: str, stack: ExitStack) -> UUID:
    """Create or update a job's deployment. It is paused on the way out, so no runs pile up while we are away."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from ..deployments import deploy_to_standing_worker

    with temporary_settings({PREFECT_API_URL: api}):
        client = stack.enter_context(get_client(sync_client=True))
    deployment = deploy_to_standing_worker(client, workspace, job)

    def pause() -> None:
        with suppress(httpx.HTTPError):
            client.pause_deployment(deployment)

    stack.callback(pause)
    return deployment
