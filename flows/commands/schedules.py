"""The commands that run the flows on their schedules: `serve` with `health`, and `deploy`."""

from lgkde.errors import InputError

from ..service import local_servers, supervisor
from ..workspace import Workspace


def serve(workspace: Workspace) -> None:
    def announce(about: dict[str, str]) -> None:
        print(f"Prefect: {about['prefect']}\nMLflow: {about['mlflow']}")
        _print_schedules(workspace)

    supervisor.serve(workspace, announce)


def health(workspace: Workspace) -> int:
    problems = supervisor.problems(workspace)
    print("\n".join(problems) or "healthy")
    return 1 if problems else 0


def deploy(workspace: Workspace, work_pool: str) -> None:
    if not local_servers.team_prefect_api(workspace):
        raise InputError("set PREFECT_API_URL, or a Prefect profile, to the API that has the work pool")
    from ..deployments import deploy_to_pool

    for name in deploy_to_pool(workspace, work_pool):
        print(f"Deployed {name}")
    _print_schedules(workspace)


def _print_schedules(workspace: Workspace) -> None:
    print(f"Drops: {workspace.data / 'drops'}, scored {_when(workspace.params.drops.schedule)}")
    print(f"Retraining: {_when(workspace.params.retrain.schedule)}", flush=True)


def _when(schedule: float | str | None) -> str:
    if isinstance(schedule, str):
        return f'on the cron schedule "{schedule}" (UTC)'
    return f"every {schedule:g} seconds" if schedule else "on request"
