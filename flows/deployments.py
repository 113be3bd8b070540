"""The flows' Prefect deployments: for a team's own work pool, or for the standing workers of `lgkde serve`."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from lgkde.errors import InputError

from .workspace import Workspace

FLOW_NAMES = {"drops": "lgkde-drops", "retrain": "lgkde-train"}  # by the section of params.yaml that schedules each


def deploy_to_pool(workspace: Workspace, work_pool: str) -> list[str]:
    """Create or update a deployment of each flow, on the schedules of params.yaml, and return their names."""
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(work_pool)
        except ObjectNotFound:
            raise InputError(
                f"Prefect has no work pool {work_pool!r}: make it with `prefect work-pool create`"
            ) from None
    from .backfill import backfill
    from .score import score_drops
    from .train import train

    name = f"{workspace.params.registry.name}-{work_pool}"
    plans: Any = {train: schedules(workspace, "retrain"), score_drops: schedules(workspace, "drops"), backfill: []}
    deployments = [
        flow.to_deployment(
            name,
            schedules=plan,
            parameters={"root": str(workspace.root)},
            entrypoint_type=EntrypointType.MODULE_PATH,  # the workers import the installed package
            # The run in progress holds the job's lock, and a later run does whatever a cancelled one would have.
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            job_variables={"env": {"PREFECT_LOGGING_EXTRA_LOGGERS": "lgkde"}},
        )
        for flow, plan in plans.items()
    ]
    for deployment in deployments:
        deployment.apply(work_pool_name=work_pool)
    return [f"{deployment.flow_name}/{name}" for deployment in deployments]


def deploy_to_standing_worker(client: SyncPrefectClient, workspace: Workspace, job: str) -> UUID:
    """Create or update a job's deployment. It has no work pool, since `service.worker` asks for its runs."""
    flow = client.create_flow_from_name(FLOW_NAMES[job])
    return client.create_deployment(
        flow, workspace.params.registry.name, schedules=schedules(workspace, job), paused=False
    )


def schedules(workspace: Workspace, job: str) -> list[DeploymentScheduleCreate]:
    setting = getattr(workspace.params, job).schedule
    if setting is None:
        return []
    try:
        if isinstance(setting, str):
            return [DeploymentScheduleCreate(schedule=CronSchedule(cron=setting, timezone="UTC"))]
        return [DeploymentScheduleCreate(schedule=IntervalSchedule(interval=timedelta(seconds=setting)))]
    except (ValidationError, OverflowError):
        raise InputError(f"{job}.schedule must be seconds, a cron line or null, got {setting!r}") from None
